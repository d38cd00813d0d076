"""The scenario's JSON Schema, for completion and checking in editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from twin.scenario.schema import Settings, Shared

_SHORTHANDS = {
    "Electrodes": "file",
    "Recording": "file",
    "Site": "name",
    "Block": "site",
    "Convention": "name",
    "LgeConvention": "name",
}
_SWEEP = {
    "description": "Dotted keys, each with a list of values. Every combination becomes a case.",
    "type": ["object", "null"],
    "additionalProperties": {"type": ["array", "null"], "minItems": 1},
}


def json_schema() -> dict[str, Any]:
    sections = models_json_schema([(Shared, "validation"), (Settings, "validation")])[1]["$defs"]
    for name, section in sections.items():
        section.pop("required", None)  # an override gives only what it changes
        section["properties"] = {key: _as_typed(value) for key, value in section["properties"].items()}
        if name in _SHORTHANDS:
            sections[name] = {"anyOf": [section["properties"][_SHORTHANDS[name]], section]}
    settings = sections["Settings"]["properties"]
    settings["sweep"] = _SWEEP
    cases = {
        "description": "Named cases. Each overrides the keys above.",
        "type": ["object", "null"],
        "additionalProperties": {"anyOf": [{"$ref": "#/$defs/Settings"}, {"type": "null"}]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "cardiac-twin scenario",
        "type": ["object", "null"],
        "properties": sections.pop("Shared")["properties"] | settings | {"cases": cases},
        "additionalProperties": False,
        "$defs": sections,
    }


def _as_typed(field: dict[str, Any]) -> dict[str, Any]:
    """Also allow null, and one item in place of a list."""
    notes = {key: field.pop(key) for key in ("title", "description", "default") if key in field}
    options = field.get("anyOf", [field])
    options += [option["items"] for option in options if "items" in option]
    return notes | {"anyOf": [option for option in options if option != {"type": "null"}] + [{"type": "null"}]}
