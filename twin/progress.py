"""How long work reports what it is doing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the current stage, its steps done and its steps in all (0: unknown)


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
