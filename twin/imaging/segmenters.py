"""The learned segmenter, which imports PyTorch only once there are images to label."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from twin.errors import TwinError, located, suggest
from twin_solvers.arrays import Floats, Ints

if TYPE_CHECKING:
    from twin_models.segmenter import Segmenter

DEVICES = ("auto", "cpu", "cuda")
SHIPPED_WEIGHTS = Path(str(files("twin_models") / "segmenter" / "segmenter.safetensors"))


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise TwinError(f"'{device}' is not a device. {suggest(device, DEVICES)}")


@contextmanager
def refusals(file: object) -> Iterator[None]:
    """The networks refuse a wrong file or device with a ValueError; users get it as a TwinError."""
    with located(file):
        try:
            yield
        except ValueError as error:
            raise TwinError(f"{error}.") from error


class LearnedSegmenter:
    def __init__(self, weights: Path | None = None, device: str = "auto") -> None:
        check_device(device)
        self.weights, self.device = weights or SHIPPED_WEIGHTS, device

    def segment(self, images: Floats, spacing: tuple[float, float], *, long_axis: bool = False) -> tuple[Ints, Floats]:
        return self._network.segment(images, spacing, long_axis=long_axis)

    @property
    def credits(self) -> dict[str, str]:
        """Which weights these are, and what they were trained on."""
        from twin_models.weights import credits_of

        return credits_of(self._network.provenance)

    @cached_property
    def _network(self) -> "Segmenter":
        from twin_models.segmenter import Segmenter

        with refusals(self.weights.name):
            return Segmenter.load(self.weights, self.device)
