"""Scenarios as plain data: reading and writing YAML, merging overrides and setting dotted keys."""

import io
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from twin.errors import TwinError
from twin.scenario.schema import LGE_KEYS, SCAR_SOURCES

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 500_000, 20, 200_000
# The key that bare text stands for.
_SHORTHANDS = {"electrodes": "file", "clinical_ecg": "file", "block": "site", "convention": "name"}


def read(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise TwinError(f"it is over {MAX_BYTES // 1000} kB, too large for a scenario. Name a YAML file.")
    return parse(path.read_bytes())


def parse(text: str | bytes) -> Any:
    """YAML 1.2, in which `1e-3` is a number and `no` is text."""
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):  # the loader itself recurses
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            _check_depth(depth)
        with warnings.catch_warnings(action="ignore"):
            return plain(YAML(typ="safe", pure=True).load(text))
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        if isinstance(error, DuplicateKeyError):
            key = str(error.problem).split('"')[1]
            raise TwinError(f"{line}{key}: this key is repeated. Keep one.") from error
        raise TwinError(f"{line}{error.problem}. Check the indentation (spaces only), colons and brackets.") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise TwinError(f"not valid YAML ({str(error).splitlines()[0]}). Save it as UTF-8 text.") from error


def plain(document: Any) -> Any:
    """A copy made of dicts with text keys, lists and scalars, in which no part is shared."""
    remaining = MAX_VALUES

    def copy(value: Any, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        _check_depth(depth)
        if remaining < 0:
            raise TwinError(f"it expands to over {MAX_VALUES:,} values. Use fewer, or a sweep.")
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            copied = {str(key): copy(item, depth + 1) for key, item in value.items()}
            if len(copied) < len(value):
                raise TwinError(f"one of the keys {', '.join(copied)} is repeated. Keep one.")
            return copied
        if isinstance(value, list | tuple | range):
            return [copy(item, depth + 1) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return copy(document, 0)


def written(document: Any) -> str:
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 120  # type: ignore[assignment]
    yaml.dump(plain(document), text)
    return text.getvalue()


def factored(mappings: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What all the mappings share, and what is left of each."""
    common, rests = {}, [dict(mapping) for mapping in mappings]
    for key, first in mappings[0].items():
        values = [mapping.get(key) for mapping in mappings]
        if all(value == first for value in values):
            common[key], lefts = first, [dict[str, Any]()] * len(values)
        elif key != "scar" and all(isinstance(value, dict) for value in values):  # scars do not simply merge
            common[key], lefts = factored(cast(list[dict[str, Any]], values))
        else:
            continue
        for rest, left in zip(rests, lefts, strict=True):
            rest[key] = left
    return _without_empty(common), [_without_empty(rest) for rest in rests]


def _without_empty(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value != {}}


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TwinError(f"it is nested over {MAX_DEPTH} levels deep. No key of a scenario lies that deep.")


def merge(base: Any, override: Any, key: str = "") -> Any:
    """Mappings merge, anything else replaces, and a scar source replaces the earlier one."""
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    if key == "scar":
        base = _without_source(base, override)
    return base | {name: merge(base.get(name), value, name) for name, value in override.items()}


def _without_source(scar: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    new = [key for key in SCAR_SOURCES if override.get(key) not in (None, False)]
    if not new:
        return scar
    outdated = {*SCAR_SOURCES, "radius" if new != ["centre"] else "", "transmurality" if new == ["tags"] else ""}
    outdated |= set(LGE_KEYS if "lge" not in new else ())
    return {key: value for key, value in scar.items() if key not in outdated}


def assign(document: Any, dotted_key: str, value: Any) -> Any:
    """A copy with `value` merged in at a key such as `scar.transmurality` or `pacing.0.at`."""
    if dotted_key.count(".") > MAX_DEPTH or "" in dotted_key.split("."):
        raise TwinError(f"{dotted_key[:80]}: not a key. Write it like scar.transmurality or pacing.0.at.")
    return _assign(document, dotted_key.split("."), value, "")


def _assign(document: Any, path: list[str], value: Any, parent: str) -> Any:
    head, *rest = path
    if parent == "sweep":  # a sweep's own keys are dotted
        head, rest = ".".join(path), []
    if head.isdecimal() and parent != "cases":
        items = list(document) if isinstance(document, list) else [] if document is None else [document]
        if int(head) >= len(items):
            raise TwinError(f"{parent}.{head}: no such item; {parent} has {len(items)}, counted from 0.")
        items[int(head)] = _assign(items[int(head)], rest, value, parent) if rest else merge(items[int(head)], value)
        return items
    if isinstance(document, list):
        raise TwinError(f"{parent} is a list. Name the item, as in {parent}.0.{head}.")
    if not isinstance(document, dict):
        document = {_SHORTHANDS[parent]: document} if document and parent in _SHORTHANDS else {}
    if rest:
        value = _assign(document.get(head), rest, value, head)
    elif head not in ("site", "centre", "rv_site"):  # two ways of naming a place do not mix
        value = merge(document.get(head), value, head)
    return (_without_source(document, {head: value}) if parent == "scar" else document) | {head: value}
