"""Building blocks of the scenario schema."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, SerializationInfo, model_validator
from pydantic_core import PydanticCustomError

from twin.errors import suggest

Item = TypeVar("Item")


class Section(BaseModel):
    """A mapping in a scenario. `null` stands for the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise refusal(f"unknown key. {suggest(str(key), cls.model_fields)}", str(key))
        return {key: value for key, value in given.items() if value is not None}


Keyed = TypeVar("Keyed", bound=Section)


def value_at(section: Section, key: str) -> Any:
    """The value of a dotted key."""
    return attrgetter(key)(section)


def is_set(section: Section, key: str) -> bool:
    """Whether the scenario gives a dotted key, even if only its default."""
    parent, _, name = key.rpartition(".")
    return name in (value_at(section, parent) if parent else section).model_fields_set


def changed(section: Keyed, keys: Mapping[str, Any]) -> Keyed:
    """A copy with other values for some dotted keys. They are not checked."""
    here: dict[str, Any] = {}
    below: dict[str, dict[str, Any]] = {}
    for key, value in keys.items():
        head, _, rest = key.partition(".")
        (below.setdefault(head, {}) if rest else here)[rest or head] = value
    return section.model_copy(update=here | {head: changed(getattr(section, head), below[head]) for head in below})


def refusal(message: str, key: str = "") -> PydanticCustomError:
    """A validation error, about `key` within the section being checked if one is given."""
    return PydanticCustomError("refused", "{message}", {"key": key, "message": message})


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise refusal("expected a number, not true or false.")
    return value


def shorthand(key: str) -> BeforeValidator:
    """Lets `text` stand for `{key: text}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def over(fallback: dict[str, Any], value: Any) -> Any:
    """A mapping with its missing and null keys taken from `fallback`."""
    return fallback | {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


def _word(value: Any) -> Any:
    return value.strip().lower().replace("µ", "u").replace("μ", "u") if isinstance(value, str) else value


def _relocated(name: str, info: SerializationInfo) -> str:
    return info.context(name) if info.context else name


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Number = Annotated[float, BeforeValidator(_no_booleans)]
Integer = Annotated[int, BeforeValidator(_no_booleans)]
Word = Annotated[Item, BeforeValidator(_word)]  # a choice, in any letter case
Several = Annotated[tuple[Item, ...], BeforeValidator(_as_list)]  # a list, or one item alone
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
File = Annotated[Name, PlainSerializer(_relocated)]  # a dump's context can rewrite it for another folder
LengthUnit = Word[Literal["mm", "cm", "m", "um"]]
Segment = Annotated[Integer, Field(ge=1, le=17)]
Share = Annotated[Number, Field(ge=0, le=1)]
Speed = Annotated[Number, Field(ge=0.05, le=5)]
Angle = Annotated[Number, Field(ge=-90, le=90)]
Time = Annotated[Number, Field(ge=-1000, le=1000)]
Conductivity = Annotated[Number, Field(ge=0.001, le=2)]
