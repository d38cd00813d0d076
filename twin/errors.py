"""The one kind of error that bad input raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class TwinError(Exception):
    """Bad input. The message says where it is, what is wrong and what to do."""


@contextmanager
def located(*places: object) -> Iterator[None]:
    """Put a file, case or key in front of any TwinError raised inside, and treat a failed file access as one."""
    prefix = "".join(f"{place}: " for place in places if place)
    try:
        yield
    except TwinError as error:
        raise TwinError(f"{prefix}{error}") from error.__cause__
    except OSError as error:
        raise TwinError(f"{prefix}{error.strerror or error}. Check the path, its permissions and the disk.") from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1, cutoff=0.7)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices) or 'none'}."
