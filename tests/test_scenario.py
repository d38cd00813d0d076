import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import refused
from twin import TwinError, examples
from twin.scenario import documents
from twin.scenario.json_schema import json_schema
from twin.scenario.schema import Speeds
from twin.scenario.study import load
from validation.keys import schema_keys


def settings(scenario, **options):
    return {case.name: case.settings for case in load(scenario, **options).cases}


def written(tmp_path, text):
    (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "s.yaml"


@pytest.mark.parametrize("text", ["", "# nothing\n", "version: 1\ncases:\n", "\ufeffversion: 1\r\n"])
def test_empty_scenario_is_one_healthy_case(tmp_path, text):
    assert settings(written(tmp_path, text)) == settings({})


def test_mappings_merge_lists_replace_and_null_resets():
    cases = settings(
        {
            "conduction": {"block": ["av_node"], "speed": {"fibre": 0.7}},
            "scar": {"centre": "lv_apex", "radius": 9, "transmurality": 0.5},
            "cases": {
                "a": {
                    "conduction": {"block": ["left_bundle"], "speed": {"sheet": 0.25}},
                    "scar": {"territory": "lateral"},
                },
                "b": {"conduction": {"speed": None}, "scar": None},
                "c": {"scar": {"centre": {"segment": 3}}},
            },
        }
    )
    a, b, c = cases.values()
    assert ([x.site for x in a.conduction.block], a.conduction.speed.fibre, a.conduction.speed.sheet) == (
        ["left_bundle"],
        0.7,
        0.25,
    )
    assert (a.scar.sources, a.scar.radius, a.scar.transmurality) == (["territory"], None, 0.5)
    assert (b.conduction.block[0].site, b.conduction.speed, b.scar.sources) == ("av_node", Speeds(), [])
    assert (c.scar.centre.name, c.scar.centre.segment, c.scar.radius) == (None, 3, 9)


def test_sweeps_multiply_and_a_case_can_opt_out():
    scenario = {"pacing": [{"site": "rv_apex"}], "sweep": {"pacing.0.at": [0, 20], "repolarization.apd": [250, 300]}}
    cases = settings(scenario | {"cases": {"a": {}, "b": {"sweep": None}}})
    assert len(cases) == 5 and cases["b"].pacing[0].at == 0
    chosen = cases["a, pacing.0.at=20, repolarization.apd=250"]
    assert (chosen.pacing[0].at, chosen.repolarization.apd) == (20, 250)


def test_overrides_reach_cases_sweeps_and_list_items_and_leave_the_mapping_alone():
    scenario = {"cases": {"a": {"pacing": [{"site": {"segment": 5}}]}}}
    before = json.dumps(scenario)
    (case,) = settings(scenario, overrides={"cases.a.pacing.0.site": "lv_apex", "sweep.solver.smoothing": [2]}).values()
    assert (case.pacing[0].site.name, case.solver.smoothing, json.dumps(scenario)) == ("lv_apex", 2, before)


def test_text_as_people_type_it(tmp_path):
    text = "scar: {territory: Anterior, transmurality: 5e-1}\nconduction: {block: Left_Bundle}\ncases: {1: , no: }"
    cases = settings(written(tmp_path, text))
    assert list(cases) == ["1", "no"]
    assert (cases["1"].scar.territory, cases["1"].scar.transmurality) == ("anterior", 0.5)
    assert cases["1"].conduction.block[0].site == "left_bundle"


def test_paper_preset_yields_to_explicit_keys():
    scar = settings({"scar": {"territory": "anterior", "preset": "paper", "border_zone": {"width": 4}}})["default"].scar
    assert (scar.core_speed, scar.border_zone.speed, scar.border_zone.width) == (0.1, 0.5, 4)
    assert (
        settings({"scar": {"territory": "anterior", "preset": "paper", "core_speed": 0.3}})["default"].scar.core_speed
        == 0.3
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("anatomi: {}", ["anatomi", "'anatomy'"]),
        ("cases: {a: {scar: {teritory: anterior}}}", ["cases.a.scar.teritory", "'territory'"]),
        ("scar: {territory: anterior}\nscar: {}", ["line 2", "scar", "repeated"]),
        ("scar: {territory: front}", ["scar.territory", "'anterior'"]),
        ("scar: {territory: anterior, segments: [1]}", ["scar", "Keep one"]),
        ("scar: {transmurality: 0.5}", ["scar", "where"]),
        ("scar: {territory: anterior, transmurality: 50}", ["scar.transmurality", "1"]),
        ("repolarization: {apd: 300 ms}", ["repolarization.apd", "300 ms"]),
        ("repolarization: {apd: .nan}", ["repolarization.apd", "finite"]),
        ("pacing: [{site: rv_apex, at: true}]", ["pacing.0.at", "number"]),
        ("pacing: [{at: 3}]", ["pacing.0.site", "required"]),
        ("pacing: [{site: {segment: 3, xyz: [1, 2, 3]}}]", ["pacing.0.site", "one of"]),
        ("cases: {a: {anatomy: {mesh: x.vtu}}}", ["cases.a.anatomy", "share"]),
        ("sweep: {anatomy.resolution: [2, 3]}", ["sweep.anatomy.resolution"]),
        ("sweep: {solver.smoothing: 3}", ["sweep.solver.smoothing", "list"]),
        ("sweep: {solver.smothing: [3]}", ["sweep.solver.smothing", "'smoothing'"]),
        ("sweep: {pacing.0.at: [3]}", ["sweep", "pacing.0"]),
        (f"sweep: {{solver.smoothing: {list(range(99))}, solver.duration: {list(range(99))}}}", ["sweep", "5000"]),
        ("sweep: {solver.smoothing: [1]}\ncases: {a: {solver: {smoothing: 2}}}", ["cases.a.solver.smoothing", "sweep"]),
        ("reference: x", ["reference", "'x'"]),
        ("version: 2", ["version"]),
        ("- a list", ["mapping"]),
        ("scar:\n\tterritory: anterior", ["line 2", "spaces"]),
        ("anatomy: {mesh: absent.vtu}", ["anatomy.mesh", "absent.vtu", "no such file"]),
        ("a: !!python/object/apply:os.getcwd []", ["line 1"]),
        ("a: " + "[" * 5000, ["nested"]),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), ["expands"]),
        ("# café".encode("cp1252"), ["UTF-8"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_name_the_file_the_key_and_the_remedy(tmp_path, text, words):
    refused(written(tmp_path, text), "s.yaml", *words)


@pytest.mark.parametrize("path", sorted(examples.FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_examples_fit_the_json_schema_and_resolve_to_themselves(path):
    jsonschema.validate(documents.read(path), json_schema())
    study = load(path)
    assert load(study.resolved()).resolved() == study.resolved()


@pytest.mark.parametrize("document", [{"scar": {"teritory": 1}}, {"cases": {"a": {"pacing": [{"site": "nowhere"}]}}}])
def test_json_schema_catches_mistakes(document):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, json_schema())


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 20) | st.floats() | st.sampled_from(["anterior", "paper", "", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "site", "at", "scar"]), inner),
    max_leaves=5,
)
KEYS = sorted({key.rsplit(".", cut)[0] for key in [*schema_keys(), "cases.a.scar", "sweep.scar"] for cut in range(3)})


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4))
def test_any_value_at_any_key_loads_or_is_refused(overrides):
    try:
        assert load({"pacing": [{"site": "rv_apex"}]}, overrides).cases
    except TwinError as error:
        assert str(error).startswith("scenario: ")
