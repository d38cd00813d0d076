"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that helps vectorisation, short of assuming that no value is NaN or infinite.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"nsz", "arcp", "contract", "reassoc"}}


def _cache_folder() -> Path:
    # Numba misses an edit to a function called from another file, so the folder is keyed on all of the source.
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = numba.config.CACHE_DIR or platformdirs.user_cache_path("cardiac-twin") / "kernels"
    return Path(root) / hashlib.sha256(source).hexdigest()[:16]


CACHE_FOLDER = _cache_folder()


def kernel(function: Function, **options: bool) -> Function:
    """Compile a serial kernel that releases the GIL, and cache it on disk."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so can skip the reference counting that dominates a tight loop."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a helper into its callers, so that their loops still vectorise."""
    return numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function)
