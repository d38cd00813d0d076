"""Cardiac digital twins: a scenario in, activation maps and 12-lead ECGs out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from twin.errors import TwinError

if TYPE_CHECKING:
    from twin.comparison import compare
    from twin.io.results import open_result, open_twin
    from twin.measuring import measure_ecg
    from twin.networks import evaluate, segment, train_echo, train_scar, train_segmenter
    from twin.pipeline import build, check, run

__all__ = [
    "TwinError",
    "build",
    "check",
    "compare",
    "evaluate",
    "measure_ecg",
    "open_result",
    "open_twin",
    "run",
    "segment",
    "train_echo",
    "train_scar",
    "train_segmenter",
]

# Imported on first use, so that `twin --help` stays quick.
_MODULES = {
    "run": "pipeline",
    "build": "pipeline",
    "check": "pipeline",
    "compare": "comparison",
    "open_result": "io.results",
    "open_twin": "io.results",
    "measure_ecg": "measuring",
    "segment": "networks",
    "train_segmenter": "networks",
    "train_scar": "networks",
    "train_echo": "networks",
    "evaluate": "networks",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'twin' has no attribute '{name}'")
    return getattr(import_module(f"twin.{_MODULES[name]}"), name)
