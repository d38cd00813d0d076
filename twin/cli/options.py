"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from twin.errors import TwinError, located

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in scar.transmurality=0.5. Can be repeated."),
]


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


OnDevice = Annotated[Device, typer.Option(help="Where the networks run; auto is the GPU when there is one.")]


def overrides_of(settings: list[str] | None) -> dict[str, Any]:
    from twin.scenario.documents import parse

    overrides: dict[str, Any] = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        with located(f"--set {key}"):
            if not equals:
                raise TwinError("there is no value. Write KEY=VALUE.")
            overrides.pop(key.strip(), None)  # the last one counts, in its own turn
            overrides[key.strip()] = parse(value)
    return overrides
