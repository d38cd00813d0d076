"""Every scenario key must change the result. The list of keys comes from the schema, so a new one cannot be missed."""

import tempfile
import typing
from pathlib import Path

import numpy as np
import pyvista as pv

import twin
from twin.ecg.leads import ELECTRODES, LEADS
from twin.scenario.fields import Section
from twin.scenario.schema import Settings, Shared
from validation import image_keys, scar_keys
from validation.common import print_table, save_electrodes, save_mesh

ONE_VALUE = {"version", "solver.model"}
COARSE, FAST, SEARCH = {"anatomy": {"resolution": 3}}, {"rhythm": {"heart_rate": 180}}, {"sites": 4, "vv_delays": [0]}


def schema_keys(section=None, prefix=""):
    """Every dotted key that holds a value. A list's items are numbered 0."""
    for model in [section] if section else [Shared, Settings]:
        for name, field in model.model_fields.items():
            inner, listed = _section_in(field.annotation)
            if inner:
                yield from schema_keys(inner, f"{prefix}{name}.{'0.' * listed}")
            else:
                yield prefix + name


def _section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation, False
    for argument in typing.get_args(annotation):
        inner, listed = _section_in(argument)
        if inner:
            return inner, listed or typing.get_origin(annotation) is tuple
    return None, False


def trials(folder):
    """For each key, a scenario and another value for the key."""
    plain = twin.run(COARSE)
    points, tets = plain.points.values, plain.tets.values
    cell_segments = plain.aha_segment.values[tets[:, 0]].astype(int)
    rim = plain.apicobasal.values[tets].min(axis=1) > 0.85
    regions = 1 + (plain.transventricular.values[tets[:, 0]] > 0) + 2 * rim
    labels = (
        np.where((plain.surface > 0) & (plain.apicobasal > 0.85), 10, 0) * (plain.surface < 4) + plain.surface.values
    )
    fibre, sheet = plain.fibre.values, plain.sheet.values
    cell_data = {
        "region": regions,
        "taller": np.where(rim, regions - 2, regions),
        "aha": cell_segments,
        "turned": cell_segments[::-1],
    }
    cell_data |= {"a": fibre, "b": sheet, "c": np.cross(fibre, sheet)}
    point_data = {"label": labels, "whole": plain.surface.values}
    mesh = save_mesh(folder / "heart.vtu", points, tets, point_data, cell_data)
    other = save_mesh(folder / "other.vtu", points * 1.02, tets, cell_data={"fibre": sheet})
    electrodes = [
        save_electrodes(folder / f"{i}.csv", ELECTRODES, plain.electrode_position.values[0] + i) for i in (0, 5)
    ]
    beat = np.pad(plain.ecg.values[0], ((0, 0), (100, 0))).T
    for name, gain in (("ecg.csv", 1), ("large.csv", 2)):
        np.savetxt(folder / name, gain * beat, delimiter=",")

    def anatomy(**keys):
        return {"anatomy": {"mesh": mesh, **keys}}

    tags = anatomy(tags={"field": "region", "lv": [1], "rv": [2]})
    surfaces = anatomy(surfaces={"field": "label", "epicardium": [1], "lv_endocardium": [2], "rv_endocardium": [3]})
    fibres = anatomy(fibres={"field": "a"}) | {"conduction": {"speed": {"sheet": 0.5, "normal": 0.2}}}
    recording = {"file": str(folder / "ecg.csv"), "rate": 1000, "unit": "mV", "leads": list(LEADS)}
    clinical, two = COARSE | {"clinical_ecg": [recording]}, {"cases": {"a": {}, "b": {"repolarization": {"apd": 250}}}}
    scar, tagged = (
        COARSE | {"scar": {"territory": "anterior"}},
        anatomy() | {"scar": {"tags": {"field": "aha", "core": [7]}}},
    )
    found = {
        "anatomy.mesh": (anatomy(), other),
        "anatomy.units": (anatomy(), "cm"),
        "anatomy.resolution": (COARSE, 2.8),
        "anatomy.tags.field": (tags, "taller"),
        "anatomy.tags.lv": (tags, [1, 3]),
        "anatomy.tags.rv": (tags, [2, 4]),
        "anatomy.surfaces.field": (surfaces, "whole"),
        "anatomy.surfaces.epicardium": (surfaces, [1, 11]),
        "anatomy.surfaces.lv_endocardium": (surfaces, [2, 12]),
        "anatomy.surfaces.rv_endocardium": (surfaces, [3, 13]),
        "anatomy.fibres.source": ({"anatomy": {"mesh": other}}, "rule"),
        "anatomy.fibres.file": (anatomy(), other),
        "anatomy.fibres.field": (fibres, "b"),
        "anatomy.fibres.sheet_field": (fibres, "c"),
        "anatomy.fibres.helix": (COARSE, [40, -50]),
        "anatomy.fibres.sheet": (fibres, [0, 0]),
        "electrodes.file": (COARSE | {"electrodes": electrodes[0]}, electrodes[1]),
        "electrodes.units": (COARSE | {"electrodes": electrodes[0]}, "cm"),
        "clinical_ecg.0.file": (clinical, str(folder / "large.csv")),
        "clinical_ecg.0.case": (clinical | two, "b"),
        "clinical_ecg.0.rate": (clinical, 800),
        "clinical_ecg.0.unit": (clinical, "uV"),
        "clinical_ecg.0.leads": (clinical, [*LEADS[:10], "V6", "V5"]),
        "reference": (COARSE | two, "b"),
        "pacing.0.at": (COARSE | {"pacing": [{"site": "lv_lateral"}]}, -20),
        "pacing.0.radius": (COARSE | {"pacing": [{"site": "lv_lateral"}]}, 8),
        "scar.territory": (scar, "lateral"),
        "scar.segments": (COARSE | {"scar": {"segments": [1]}}, [1, 7]),
        "scar.radius": (COARSE | {"scar": {"centre": "lv_lateral", "radius": 15}}, 20),
        "scar.tags.field": (tagged, "turned"),
        "scar.tags.core": (tagged, [8]),
        "scar.tags.border_zone": (tagged, [13]),
        "scar.transmurality": (scar, 0.7),
        "scar.preset": (scar, "paper"),
        "scar.core_speed": (scar, 0.2),
        "scar.endocardium_survives": (scar, False),
        "solver.duration": (COARSE, 800),
        "solver.vm_step": (COARSE, 50),
    }
    found |= _body_trials(folder, plain, electrodes[0]) | _pacing_trials(folder, plain)
    found |= _fit_trials(folder, plain, recording) | image_keys.trials(folder) | scar_keys.trials(folder)
    tables = (
        "conduction.purkinje.lv_delays",
        "conduction.purkinje.rv_delays",
        "repolarization.lv_apd",
        "repolarization.rv_apd",
    )
    found |= dict.fromkeys(tables, (COARSE, [[-8, 0], [0, 8]])) | {"solver.highpass": (COARSE, 0.5)}
    at, segment = {"apicobasal": 0.5, "rotational": 0.3}, {"segment": 11}
    sites = {"name": ({"name": "lv_lateral"}, "lv_apex")}
    sites |= {
        "segment": (segment, 7),
        "surface": (segment, "epicardium"),
        "ventricle": (at | {"rotational": 0.9}, "rv"),
    }
    sites |= {"apicobasal": (at, 0.7), "rotational": (at, 0.5), "transmural": (at, 0)}
    lv = points[(plain.aha_segment > 0).values]
    sites["xyz"] = ({"xyz": lv[0].tolist()}, lv[-1].tolist())
    for key, (site, value) in sites.items():
        found[f"pacing.0.site.{key}"] = (COARSE | {"pacing": [{"site": site, "at": -30}]}, value)
        found[f"scar.centre.{key}"] = (COARSE | {"scar": {"centre": site, "radius": 15}}, value)
        found[f"search.rv_site.{key}"] = (COARSE | {"search": SEARCH | {"rv_site": site}}, value)
    for key in set(schema_keys()) - found.keys() - ONE_VALUE:  # the rest are numbers with defaults
        value = Settings()
        for part in key.split("."):
            value = getattr(value, part)
        scenario = scar if key.startswith("scar") else COARSE | FAST if "restitution" in key else COARSE
        found[key] = (scenario, 0.7 * value if value else 15)
    return found


def _body_trials(folder, plain, electrodes):
    surfaces = [folder / "heart.ply", folder / "larger.ply"]
    skins = [folder / "skin.ply", folder / "wider.ply"]
    rings = np.moveaxis(plain.torso_outline.values[0].astype(float), 2, 0)
    for surface, skin, size in zip(surfaces, skins, (1, 1.04), strict=True):
        pv.PolyData.from_regular_faces(size * plain.points.values, plain.faces.values).clean().save(surface)
        pv.StructuredGrid(*size * rings).extract_surface(algorithm="dataset_surface").triangulate().save(skin)
    shape = {
        "lv_volume": 150,
        "rv_volume": 150,
        "lv_wall": 10,
        "septum": 11,
        "rv_wall": 5,
        "apex_wall": 7,
        "sphericity": 0.7,
    }
    values = {f"anatomy.shape.{key}": value for key, value in shape.items()}
    values |= {"anatomy.axis.frontal": 50, "anatomy.axis.transverse": 30, "anatomy.axis.roll": 10}
    values |= {"torso.sex": "female", "torso.limb_electrodes": "torso"}
    values |= {"torso.heart_rotation": [0, 10, 0], "torso.heart_shift": [0, 0, 10]}
    return {key: (COARSE, value) for key, value in values.items()} | {
        "anatomy.surface": ({"anatomy": {"surface": surfaces[0], "resolution": 3}}, surfaces[1]),
        "anatomy.frame": ({"anatomy": {"mesh": folder / "heart.vtu", "frame": "lps"}}, "ras"),
        "torso.surface": (COARSE | {"electrodes": electrodes, "torso": {"surface": skins[0]}}, skins[1]),
    }


def _fit_trials(folder, plain, recording):
    normal = np.pad(plain.ecg.values[0], ((0, 0), (200, 100)))
    ectopic = np.array(
        [np.interp(np.arange(normal.shape[1]) / 1.5 + 70, np.arange(normal.shape[1]), -x) for x in normal]
    )
    np.savetxt(folder / "strip.csv", np.hstack([normal] * 3 + [ectopic] + [normal] * 3).T, delimiter=",")
    fitted = COARSE | {"clinical_ecg": [recording | {"calibrate": True}], "calibration": {"members": 1}}
    changes = {"clinical_ecg.0.locate": True, "clinical_ecg.0.leave_out": ["V2"], "calibration.members": 2}
    return {key: (fitted, value) for key, value in (changes | {"calibration.seed": 1}).items()} | {
        "clinical_ecg.0.calibrate": (COARSE | {"clinical_ecg": [recording]}, True),
        "clinical_ecg.0.beat": (
            COARSE | {"clinical_ecg": [recording | {"file": str(folder / "strip.csv")}]},
            "ectopic",
        ),
    }


def _pacing_trials(folder, plain):
    np.savetxt(folder / "veins.txt", plain.points.values[(plain.surface == 1) & (plain.aha_segment == 11)])
    block = COARSE | {"conduction": {"block": [{"site": "left_bundle"}]}}
    paced = block | {"pacing": [{"site": "biventricular"}], "rhythm": {"av_delay": 140}}
    search = block | {"search": SEARCH, "cases": {"a": {}, "b": {}}}
    changes = [
        (block, {"conduction.block.0.site": "right_bundle", "conduction.block.0.level": "distal"}),
        (block, {"conduction.block.0.delay": 10, "conduction.slowing": 0.2}),
        (block | {"pacing": [{"site": "left_bundle"}]}, {"pacing.0.selective": True}),
        (paced, {"rhythm.av_delay": 160, "rhythm.pr_interval": 130, "rhythm.vv_delay": 20}),
        (paced, {"rhythm.beats": 2, "rhythm.extrastimuli": [400]}),
        (search, {"search.cases": ["a"], "search.sites": 5, "search.veins": folder / "veins.txt"}),
        (search, {"search.vv_delays": [20]}),
        (block | {"search": SEARCH | {"sites": 12}}, {"search.rank_by": "qrs_area"}),
    ]
    return {key: (scenario, value) for scenario, values in changes for key, value in values.items()}


def effects(tried):
    """For each of some trials, the variables that its key changes. A few values that cannot apply are refused."""
    baselines, rows = {}, {}
    for key, (scenario, value) in sorted(tried.items()):
        if repr(scenario) not in baselines:
            baselines[repr(scenario)] = twin.run(scenario)
        before = baselines[repr(scenario)]
        try:
            after = twin.run(scenario, overrides={key: value})
        except twin.TwinError:
            if not key.endswith((".unit", ".units", "centre.surface", "centre.transmural")):
                raise
            rows[key] = ["(refused)"]
        else:
            rows[key] = [name for name in after.data_vars if name not in before or not after[name].equals(before[name])]
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        changed = effects(trials(Path(scratch)))
    title = f"{sum(map(bool, changed.values()))} of {len(changed)} keys change the result (synthetic heart)"
    print_table(title, ("Key", "Variables changed"), [(key, len(names)) for key, names in changed.items()])
