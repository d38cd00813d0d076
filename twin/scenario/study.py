"""From a scenario to its validated cases."""

import itertools
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from twin.errors import TwinError, located, suggest
from twin.scenario import documents
from twin.scenario.fields import Section
from twin.scenario.schema import Recording, Scar, Settings, Shared

MAX_CASES = 5000
UNNAMED = "default"

Source = str | os.PathLike[str] | Mapping[str, Any]
Model = TypeVar("Model", bound=Section)


@dataclass(frozen=True)
class Case:
    name: str
    family: str  # its name under `cases`, before any sweep
    settings: Settings
    swept: dict[str, Any]

    def is_among(self, names: tuple[str, ...]) -> bool:
        """An empty list stands for all cases."""
        return not names or self.name in names or self.family in names

    @property
    def place(self) -> str:
        """How errors refer to it."""
        return "" if self.name == UNNAMED else f"case '{self.name}'"


@dataclass(frozen=True)
class Study:
    origin: str  # the scenario file, for messages
    folder: Path  # what its paths are relative to
    shared: Shared
    cases: tuple[Case, ...]

    @property
    def reference(self) -> int:
        return next(i for i, case in enumerate(self.cases) if self.shared.reference in (None, case.name, case.family))

    @property
    def vm_step(self) -> float | None:
        """ms between the samples of Vm, in the cases that store it."""
        return next(filter(None, (case.settings.solver.vm_step for case in self.cases)), None)

    def path(self, name: str) -> Path:
        path = self._place(name)
        if not path.exists() and not any(path.with_name(path.name + end).exists() for end in (".pts", ".bpts", ".hea")):
            raise TwinError("no such file. Paths are relative to the scenario file.")
        return path

    def _place(self, name: str) -> Path:
        return self.folder / os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (never raises)

    def shows(self, recording: Recording) -> list[bool]:
        """For each case, whether the recording belongs beside it."""
        return [recording.case in (None, case.name, case.family) for case in self.cases]

    def home_of(self, recording: Recording) -> int:
        """The one case in which a recording is fitted."""
        return self.shows(recording).index(True) if recording.case else self.reference

    def resolved(self, *, brief: bool = False, relocate: Callable[[str], str] | None = None) -> dict[str, Any]:
        """A scenario with every sweep expanded, which gives the same cases. `relocate` rewrites its file names.

        Unless it is `brief`, every default is spelled out.
        """
        options: dict[str, Any] = {"mode": "json", "exclude_none": True, "exclude_unset": brief, "context": relocate}
        cases = {case.name: case.settings.model_dump(**options) for case in self.cases}
        shared = self.shared.model_dump(**options)
        for recording, given in zip(shared.get("clinical_ecg", ()), self.shared.clinical_ecg, strict=True):
            if given.case:
                recording["case"] = self.cases[self.shows(given).index(True)].name
        if search := self.shared.search:
            shared["search"]["cases"] = [case.name for case in self.cases if case.is_among(search.cases)]
        return shared | {"reference": self.cases[self.reference].name, "cases": cases}

    def written(self, folder: Path | None = None) -> str:
        """As YAML, with what all cases share at the top. Its paths are as they were given, or else from a folder."""

        def from_folder(name: str) -> str:
            assert folder is not None
            path, start = self._place(name).resolve(), folder.resolve()
            return (Path(os.path.relpath(path, start)) if path.anchor == start.anchor else path).as_posix()

        document = self.resolved(brief=True, relocate=from_folder if folder else None)
        reference, cases = document.pop("reference"), document.pop("cases")
        common, rest = documents.factored(list(cases.values()))
        named = {"reference": reference, "cases": dict(zip(cases, rest, strict=True))}
        return documents.written(document | common | ({} if list(cases) == [UNNAMED] else named))


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read and validate a scenario file or mapping. `overrides` maps dotted keys to values."""
    path = None if isinstance(source, Mapping) else Path(source)
    origin = str(path or "scenario")
    with located(origin):
        document = _mapping(documents.read(path) if path else documents.plain(source), "the scenario")
        for key, value in documents.plain(overrides or {}).items():
            document = documents.assign(document, key, value)
        known = [*Shared.model_fields, *Settings.model_fields, "sweep", "cases"]
        for key in document.keys() - set(known):
            raise TwinError(f"{key}: unknown key. {suggest(key, known)}")
        shared = _validate(Shared, {key: document.pop(key, None) for key in Shared.model_fields})
        cases = tuple(_expand(document))
        _check_references(shared, cases)
    return Study(origin, path.parent if path else Path(), shared, cases)


def _expand(document: dict[str, Any]) -> Iterator[Case]:
    overrides = _mapping(document.pop("cases", None), "cases")
    families = []
    for family, override in (overrides or {UNNAMED: {}}).items():
        prefix = f"cases.{family}" if overrides else ""
        override = _mapping(override, prefix)
        merged = documents.merge(document, override)
        sweep = {
            key: values for key, values in _mapping(merged.pop("sweep", None), "sweep").items() if values is not None
        }
        for key in [*override, *sweep]:
            if key.split(".")[0] in Shared.model_fields:
                where = "sweep" if key in sweep else prefix
                raise TwinError(f"{where}.{key}: all cases share this. Set it at the top, or use another scenario.")
        for key, values in sweep.items():
            if not isinstance(values, list) or not values:
                raise TwinError(f"sweep.{key}: expected a list of values, as in scar.transmurality: [0.5, 1.0].")
            if key not in (override.get("sweep") or {}) and _sets(override, key.split(".")):
                raise TwinError(f"{prefix}.{key}: the sweep sets this too. Remove one, or give the case `sweep: null`.")
        families.append((family, prefix, override, merged, sweep))
    if sum(math.prod(map(len, sweep.values())) for *_, sweep in families) > MAX_CASES:
        raise TwinError(f"sweep: it makes over {MAX_CASES} cases. Split it into several scenarios.")
    for family, prefix, override, merged, sweep in families:
        for values in itertools.product(*sweep.values()):
            swept, data = dict(zip(sweep, values, strict=True)), merged
            for key, value in swept.items():
                with located("sweep"):
                    data = documents.assign(data, key, value)
            name = ", ".join([family] * bool(overrides) + [f"{key}={label(value)}" for key, value in swept.items()])
            yield Case(name or UNNAMED, family, _validate(Settings, data, prefix, override, swept), swept)


def label(value: Any) -> str:
    """A swept value as text."""
    return value if isinstance(value, str) else json.dumps(value, default=str).replace('"', "")


def _check_references(shared: Shared, cases: tuple[Case, ...]) -> None:
    if len({case.name for case in cases}) < len(cases):
        raise TwinError("sweep: a value is repeated, so two cases have one name. Keep one.")
    names = dict.fromkeys([case.family for case in cases] + [case.name for case in cases])
    mentions = [("reference", shared.reference)] + [("clinical_ecg.case", r.case) for r in shared.clinical_ecg]
    mentions += [("search.cases", name) for name in (shared.search.cases if shared.search else ())]
    for key, name in mentions:
        if name is not None and name not in names:
            raise TwinError(f"{key}: there is no case '{name}'. {suggest(name, list(names)[:20])}")
    if len({case.settings.solver.vm_step for case in cases} - {None}) > 1:
        raise TwinError("solver.vm_step: the cases that store Vm share one time axis. Give them one step.")
    scars = [case.settings.scar for case in cases]
    if any(scar.model_dump() != Scar().model_dump() for scar in scars) and not any(scar.sources for scar in scars):
        raise TwinError(
            "scar: no case says where it is. Give territory, segments, centre and radius, tags, lge or predicted."
        )


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise TwinError(f"{key} must be a mapping of keys to values, not {label(value)[:40]!r}.")
    return value or {}


def _validate(
    model: type[Model], data: Any, prefix: str = "", override: Any = None, swept: Mapping[str, Any] | None = None
) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in (*first["loc"], first.get("ctx", {}).get("key", "")) if part != ""]
        key = ".".join(path)
        if any(f"{name}.".startswith(f"{key}.") for name in swept or {}):
            key = f"sweep.{key}"
        elif prefix and _mentions(override, path):
            key = f"{prefix}.{key}"
        raise TwinError(f"{key}: {_explain(first)}") from error


def _sets(override: Any, path: list[str]) -> bool:
    if not path:
        return True
    if isinstance(override, list):
        override = {str(index): item for index, item in enumerate(override)}
    return isinstance(override, dict) and path[0] in override and _sets(override[path[0]], path[1:])


def _mentions(override: Any, path: list[str]) -> bool:
    if not path or not isinstance(override, dict) or path[0].isdecimal():
        return True
    return path[0] in override and _mentions(override[path[0]], path[1:])


def _explain(error: Any) -> str:
    if error["type"] == "refused":
        return error["msg"]
    if error["type"] == "missing":
        return "this is required. Add it."
    wanted = "expected a mapping of keys to values" if error["type"] == "model_type" else error["msg"]
    wanted = wanted.replace("Input should be", "expected").replace(", unable to parse string as a number", " alone")
    units = " (units are mm, ms and m/s)" if error["type"].startswith(("float", "greater", "less")) else ""
    return f"{wanted}; got {label(error['input'])[:40]!r}. Change it{units}."
