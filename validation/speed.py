"""Benchmarks. fim-python, the peer, comes with the `peers` extra. Run on an idle machine."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import twin
from twin.anatomy.heart import build_heart
from twin.anatomy.lead_fields import lead_field
from twin.anatomy.sources import load_source
from twin.io.electrodes import read_electrodes
from twin.scenario.schema import Anatomy, Speeds, Torso
from twin.scenario.study import load
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.mesh import number_edges
from twin_solvers.stiffness import fibre_tensors
from validation.common import THREE_CASES, data, oxford, print_table, save_mesh
from validation.eikonal import SPEEDS

FURTHER = 60  # cases
SWEEPS = {
    "pacing site": {
        "conduction": {"block": ["av_node"]},
        "pacing": [{"site": {"apicobasal": 0.6, "rotational": 0, "transmural": 0}}],
        "sweep": {"pacing.0.site.rotational": np.linspace(0, 0.6, FURTHER).tolist()},
    },
    "scar": {"scar": {"territory": "anterior"}, "sweep": {"scar.transmurality": np.linspace(0.3, 1, FURTHER).tolist()}},
}


def seconds(work, repeats=3):
    """The median."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def command(*arguments, repeats=3):
    """Seconds and peak MB of a `twin` command."""
    program, peaks = [str(Path(sys.executable).with_name("twin")), *map(str, arguments)], []

    def run():
        process = subprocess.Popen(program, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, program
        peaks.append(usage.ru_maxrss / 1024)

    return seconds(run, repeats), max(peaks)


def run_command(scenario, folder, *options, repeats=3):
    (folder / "scenario.yaml").write_text(json.dumps(scenario))
    return command("run", folder / "scenario.yaml", "-o", folder / "out", *options, repeats=repeats)


def yardstick(points, tets):
    edges = number_edges(tets, len(points))[0]
    graph = csr_array((np.linalg.norm(np.diff(points[edges], axis=1)[:, 0], axis=1), edges.T), shape=(len(points),) * 2)
    graph = graph + graph.T
    return seconds(lambda: dijkstra(graph, indices=0), 21)


def eikonal(heart):
    import fimpy

    points, tets, usual = heart.volume.points, heart.volume.tets, Speeds()
    source = np.array([heart.coordinates.apicobasal.argmin()])

    def side_by_side(speeds):
        tensors = fibre_tensors(heart.fibres.fibre, heart.fibres.sheet, np.array(speeds) ** 2, np.ones(len(tets)))
        ours, theirs = EikonalSolver(points, tets, tensors), fimpy.create_fim_solver(points, tets, tensors)
        # In turns, so that a slow spell of the machine falls on both.
        turns = [
            (seconds(lambda: ours.solve(source), 51), seconds(lambda: theirs.comp_fim(source, np.zeros(1)), 1))
            for _ in range(3)
        ]
        solve, peer = np.median(turns, axis=0).tolist()
        set_up = seconds(lambda: EikonalSolver(points, tets, tensors), 21)
        peer_set_up = seconds(lambda: fimpy.create_fim_solver(points, tets, tensors))
        return "/".join(map(str, speeds)), 1000 * solve, peer, peer / solve, (peer + peer_set_up) / (solve + set_up)

    return [
        side_by_side(speeds)
        for speeds in ((usual.fibre, usual.sheet, usual.normal), SPEEDS.tolist(), (0.65, 0.51, 0.48))
    ]


def main(folder):
    # A child's peak memory counts its parent's, so the commands run before this process has grown.
    scenario = oxford(cases=THREE_CASES, clinical_ecg=str(data("oxford-dti004/ecg.csv")))
    os.environ["TWIN_CACHE"] = str(folder / "cache")
    run_command(scenario, folder, repeats=1)  # compiles the kernels
    cached = run_command(scenario, folder, "--no-report")[0]
    searched = run_command(oxford(search={"sites": 200}, conduction={"block": ["left_bundle"]}), folder, "--no-report")[
        0
    ]
    further = {
        name: (run_command(scenario | {"cases": THREE_CASES | {"more": sweep}}, folder, "--no-report")[0] - cached)
        / FURTHER
        for name, sweep in SWEEPS.items()
    }
    os.environ["TWIN_CACHE"] = "off"
    base, memory = run_command(scenario, folder, "--no-report")
    rows = [
        ("twin --help (s; target 0.3)", command("--help")[0]),
        ("twin run, 3 cases, no report (s; target 5)", base),
        ("its peak memory (MB; target 1000)", memory),
        ("twin run, 3 cases, with the report (s)", run_command(scenario, folder)[0]),
        ("twin run, 3 cases, no report, twin cached (s)", cached),
        ("twin run, search of 200 sites and 4 delays, twin cached (s; target 20)", searched),
        ("twin demo, with the report (s)", command("demo", "-o", folder / "out")[0]),
        ("twin.run in a warm process (s)", seconds(lambda: twin.run(scenario))),
    ]
    heart = build_heart(load(oxford()))
    unit = yardstick(heart.volume.points, heart.volume.tets)
    electrodes = read_electrodes(data("oxford-dti004/electrodes.csv"))
    rows.append(
        (
            "torso and lead fields (s; target 10)",
            seconds(lambda: lead_field(heart, Anatomy(), Torso(), electrodes, None)),
        )
    )
    rows.append(("yardstick unit (ms)", 1000 * unit))
    for name, each in further.items():
        rows += [(f"each further {name} (ms)", 1000 * each), ("in yardstick units (target 15)", each / unit)]
    print_table(f"Oxford heart, {os.cpu_count()} cores", ("Work", "Measured"), rows)

    rows = []
    for resolution in (2.3, 1.0):
        mesh = load_source(load({"anatomy": {"resolution": resolution}})).mesh
        files = {"anatomy": {"mesh": save_mesh(folder / "heart.vtu", mesh.points, mesh.tets)}, "cases": THREE_CASES}
        rows.append((len(mesh.points), run_command(files, folder, "--no-report")[0]))
    rows.append(("ratio", f"{rows[1][1] / rows[0][1]:.1f} for {rows[1][0] / rows[0][0]:.1f} times the nodes"))
    print_table("Scaling of twin run on the synthetic heart (target: 15 for 10)", ("Nodes", "Seconds"), rows)
    header = ("Speeds (m/s)", "Ours (ms)", "fim-python (s)", "Ratio (target 500)", "Ratio with set-up")
    print_table("One eikonal solve on the Oxford heart", header, eikonal(heart))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
