"""Writes docs/keys.md and docs/variables.md from the code. Run `python -m docs.generate` after changing either."""

import json
from pathlib import Path

from pydantic.json_schema import models_json_schema

from twin.scenario.schema import Settings, Shared
from twin.variables import MOTION, VARIABLES

_SECTIONS = models_json_schema([(Shared, "validation"), (Settings, "validation")])[1]["$defs"]


def _leaves(field):
    for option in field.get("anyOf", [field]):
        if "items" in option or "prefixItems" in option:
            yield from _leaves(option.get("items") or option["prefixItems"][0])
        elif option.get("type") != "null":
            yield option


def _allowed(field):
    leaf = next(_leaves(field))
    if "$ref" in leaf:
        return f"[{leaf['$ref'].split('/')[-1]}](#{leaf['$ref'].split('/')[-1].lower()})"
    if "enum" in leaf or "const" in leaf:
        return ", ".join(f"`{choice}`" for choice in leaf.get("enum", [leaf.get("const")]))
    low, high = (leaf.get(a, leaf.get(b)) for a, b in (("minimum", "ge"), ("maximum", "le")))
    low = leaf.get("exclusiveMinimum", leaf.get("gt", low))
    return leaf["type"].replace("string", "text") if low is None else f"{low:g} to {high:g}"


def _table(name, seen):
    section = _SECTIONS[name]
    lines = [f"## {name}", "", section["description"], "", "| Key | Values | Default | Meaning |", "|---|---|---|---|"]
    below = []
    for key, field in section["properties"].items():
        inner = next(_leaves(field)).get("$ref", "").split("/")[-1]
        default = field.get("default")
        shown = "" if default in (None, []) or (inner and inner != "Fascicle") else json.dumps(default).replace('"', "")
        listed = " (list)" * any(option.get("type") == "array" for option in field.get("anyOf", [field]))
        meaning = " ".join(field.get("description", "").split())
        lines.append(f"| `{key}` | {_allowed(field)}{listed} | {shown} | {meaning} |")
        if inner and inner not in seen:
            seen.add(inner)
            below += _table(inner, seen)
    return [*lines, "", *below]


def _variables(variables):
    rows = [
        f"| `{name}` | {', '.join(v.dimensions.split())} | {v.unit} | {v.meaning} |" for name, v in variables.items()
    ]
    return ["| Variable | Dimensions | Unit | Meaning |", "|---|---|---|---|", *rows, ""]


def pages():
    seen = set()
    intro = "Units are mm, ms, m/s and degrees unless stated. [Scenarios](scenarios.md) explains `cases` and `sweep`."
    about = (
        "Those for pacing, trains, Vm, the search and clinical ECGs are present only when a scenario uses them. "
        "`twin.nc` holds those of the anatomy, the scar and the scan."
    )
    simulated = _variables({name: v for name, v in VARIABLES.items() if name not in MOTION})
    scanned = [
        "## From a scan",
        "",
        "With `anatomy.cine`, `labels`, `contours` or `echo`. `slice_view` is each slice's view.",
        "",
    ]
    return {
        "keys.md": "\n".join(["# Scenario keys", "", intro, "", *_table("Shared", seen), *_table("Settings", seen)]),
        "variables.md": "\n".join(["# Result variables", "", about, "", *simulated, *scanned, *_variables(MOTION)]),
    }


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text, "utf-8")
