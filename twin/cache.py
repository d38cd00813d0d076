"""A disk cache keyed by the content of a stage's inputs and by the code, so that no entry can be stale.

Entries are plain arrays: reading one runs no code. TWIN_CACHE moves the folder, or turns the cache `off`.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from enum import EnumType
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import platformdirs
from pydantic import BaseModel

import twin_models
import twin_solvers

MAX_BYTES = 2 * 10**9
Value = TypeVar("Value")


def cached(kind: type[Value], inputs: object, build: Callable[[], Value]) -> Value:
    """`build()`, or what it gave before for equal inputs. `kind` is a dataclass of arrays, tuples and plain values."""
    setting = os.environ.get("TWIN_CACHE")
    if setting == "off":
        return build()
    folder = Path(setting or platformdirs.user_cache_path("cardiac-twin") / "twins")
    path = folder / f"{fingerprint((_code_version(), kind.__name__, inputs))}.twin.npz"
    # The cache only saves time, so a damaged or missing entry is rebuilt, and a failure to store one is let pass.
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as arrays:
        value = _unpack(kind, arrays, "")
        os.utime(path)
        return value
    value = build()
    with contextlib.suppress(OSError):
        _store(path, _pack(value, ""))
    return value


def fingerprint(value: object) -> str:
    """A hash of arrays, dataclasses, scenario sections and plain values. Where a file lies does not count."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(repr(part.tolist()).encode() if part.dtype.hasobject else part.tobytes())
        elif dataclasses.is_dataclass(part):
            add([getattr(part, field.name) for field in dataclasses.fields(part) if field.compare])
        elif isinstance(part, dict):
            add(list(part.items()))
        elif isinstance(part, list | tuple):
            digest.update(f"[{len(part)}".encode())
            for item in part:
                add(item)
        else:
            digest.update(f"{part.model_dump_json() if isinstance(part, BaseModel) else part!r},".encode())

    add(value)
    return digest.hexdigest()


@cache
def _code_version() -> str:
    packages = [Path(file).parent for file in (__file__, twin_solvers.__file__, twin_models.__file__)]
    return hashlib.sha256(
        b"".join(path.read_bytes() for root in packages for path in sorted(root.rglob("*.py")))
    ).hexdigest()


def _pack(value: Any, name: str) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        parts = [_pack(getattr(value, field.name), f"{name}.{field.name}") for field in dataclasses.fields(value)]
    elif isinstance(value, tuple):
        parts = [_pack(len(value), name), *(_pack(item, f"{name}.{index}") for index, item in enumerate(value))]
    else:
        return {name: value} if isinstance(value, np.ndarray) else {f"{name}.json": np.array(json.dumps(value))}
    return {key: array for part in parts for key, array in part.items()}


def _unpack(kind: Any, arrays: Any, name: str) -> Any:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{key: _unpack(hint, arrays, f"{name}.{key}") for key, hint in get_type_hints(kind).items()})
    if name in arrays:
        return arrays[name]
    value = json.loads(arrays[f"{name}.json"].item())
    if get_origin(kind) is tuple:
        return tuple(_unpack(get_args(kind)[0], arrays, f"{name}.{index}") for index in range(value))
    return kind(value) if isinstance(kind, EnumType) else value


def _store(path: Path, arrays: dict[str, Any]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds patients' anatomy
    aside = path.with_name(f"{os.urandom(6).hex()}.partial.twin.npz")
    try:
        np.savez(aside, **arrays)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
    kept = 0
    for entry in sorted(path.parent.glob("*.twin.npz"), key=lambda entry: -entry.stat().st_mtime):
        kept += entry.stat().st_size
        if kept > MAX_BYTES:
            entry.unlink()
