"""How long work reports what it is doing."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]  # the current stage, its steps done and its steps in all (0: unknown)


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def counted(items: Iterable[Item], stage: str, total: int, progress: Progress) -> Iterator[Item]:
    """Pass the items on, reporting each."""
    if total:
        progress(stage, 0, total)
    for done, item in enumerate(items, 1):
        progress(stage, done, total)
        yield item
