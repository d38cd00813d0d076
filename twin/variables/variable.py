"""What is said of each variable."""

from typing import NamedTuple


class Variable(NamedTuple):
    dimensions: str
    unit: str
    meaning: str
