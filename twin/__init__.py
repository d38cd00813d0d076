"""Cardiac digital twins: a scenario in, activation maps and 12-lead ECGs out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from twin.errors import TwinError

if TYPE_CHECKING:
    from twin.comparison import compare
    from twin.io.results import open_result
    from twin.measuring import measure_ecg
    from twin.pipeline import check, run

__all__ = ["TwinError", "check", "compare", "measure_ecg", "open_result", "run"]

# Imported on first use, so that `twin --help` stays quick.
_MODULES = {
    "run": "pipeline",
    "check": "pipeline",
    "compare": "comparison",
    "open_result": "io.results",
    "measure_ecg": "measuring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'twin' has no attribute '{name}'")
    return getattr(import_module(f"twin.{_MODULES[name]}"), name)
