"""The ECG against an analytic dipole layer, ECGSIM's transfer matrix and its own brute-force form."""

import numpy as np
from scipy.spatial.distance import cdist

from twin.ecg.leads import INDEPENDENT, independent_leads, twelve_leads
from twin.ecg.measures import correlations
from twin.inputs import read_inputs
from twin.progress import silent
from twin.scenario.study import load
from twin.simulation import Simulator, record
from twin_solvers import cells
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.lead_field import lead_weights
from twin_solvers.reaction_eikonal import Beat
from twin_solvers.smoothing import Smoother
from twin_solvers.stiffness import EdgeGraph, Stiffness
from validation import ecgsim
from validation.common import THREE_CASES, box, oxford, print_table, rms

INTRACELLULAR, TORSO = 0.1, 0.22  # S/m
TABLE = cells.action_potentials(cells.MitchellSchaeffer())


def isotropic(points, tets):
    return Stiffness.assemble(EdgeGraph.of(points, tets), np.tile(INTRACELLULAR * np.eye(3), (len(tets), 1, 1)))


def uniform_tissue_voltages(points, tets, activation, lead_field, samples):
    """(lead, sample) mV from isotropic muscle, by the solver's usual path."""
    stiffness = isotropic(points, tets)
    smoother, weights = Smoother(stiffness, 0, INTRACELLULAR), lead_weights(stiffness, lead_field)
    return Beat(activation, np.full(len(points), 690.0), TABLE, smoother).lead_voltages(weights, weights, samples)


def dipole_layer():
    """A plane wave halfway along a bar is a uniform layer, whose potential is σᵢ ΔV Ω / (4πσ)."""
    points, tets = box((41, 21, 21), 0.5)
    speed, half_width = 0.6, 5.0
    activation = EikonalSolver(points, tets, speed**2 * np.eye(3)).solve(np.flatnonzero(points[:, 0] == -10))
    electrodes = np.array([[30.0, 0, 0], [100, 0, 0], [-30, 0, 0], [40, 30, -20], [-60, 10, 50]])
    sample = 34
    front = -10 + speed * (sample * cells.SAMPLE - 1.0)  # the upstroke is half done about 1 ms after the stimulus
    ours = uniform_tissue_voltages(points, tets, activation, unbounded(points, electrodes), 60)[:, sample]
    height, solid_angle = electrodes[:, 0] - front, 0
    for i in (-1, 1):
        for j in (-1, 1):
            y, z = i * half_width - electrodes[:, 1], j * half_width - electrodes[:, 2]
            solid_angle += i * j * np.arctan(y * z / (height * np.sqrt(y**2 + z**2 + height**2)))
    plateau = (1 + np.sqrt(1 - 4 * 0.3 / 6)) / 2  # where the inward and outward currents balance
    exact = INTRACELLULAR * 115 * plateau * solid_angle / (4 * np.pi * TORSO)
    return [(str(e.tolist()), a, b, 100 * (a / b - 1)) for e, a, b in zip(electrodes, ours, exact, strict=True)]


def against_ecgsim(lead_field):
    """r over the QRS in I, II and V1-V6. `lead_field` maps the heart's points and tetrahedra to (node, 8).

    Both sides get the same source: our action potential at their activation times, linear between their 257 nodes.
    Inside the muscle it is continued harmonically; it is cheaper, and equal, to continue the lead field instead.
    """
    points, tets, shares = ecgsim.heart()
    onsets = ecgsim.activation_times()
    v = TABLE.sample(onsets, np.full(len(onsets), 300.0), np.arange(0, onsets.max() + 10, cells.SAMPLE))
    laplace, on_surface = LaplaceSolver(points, tets), shares.sum(axis=1) > 0
    field = np.stack([laplace.solve(np.where(on_surface, lead, np.nan)) for lead in lead_field(points, tets).T], axis=1)
    ours = lead_weights(isotropic(points, tets), field).T @ shares @ v
    return correlations(record(ours, 150), record(ecgsim.transfer_matrix() @ v, 150))[INDEPENDENT]


def unbounded(points, electrodes):
    """(node, electrode) lead field of a uniform medium without end."""
    return 1 / (4 * np.pi * TORSO * cdist(points, electrodes))


def unbounded_lead_field(points, tets):
    return independent_leads(unbounded(points, ecgsim.surface("thorax").points[ecgsim.electrode_nodes()]))


def beats(scenario):
    study = load(scenario)
    simulator = Simulator(read_inputs(study, silent))
    for case in study.cases:
        outcome, conductor = simulator.simulate(case), simulator.conductor(case.settings)
        yield (
            case,
            outcome,
            conductor.beat(outcome.beats[0].times, outcome.beats[0].apd, case.settings.solver),
            conductor,
        )


def fast_against_direct(scenario):
    """The fast path against integrating every cell, smoothing Vm and then applying the lead weights."""
    rows = []
    for case, outcome, beat, conductor in beats(scenario):
        samples = 2 * outcome.ecg.shape[1] - 1
        tau_close = np.interp(beat.apd, beat.cells.apd, beat.cells.tau_close)
        v = cells.integrate(cells.MitchellSchaeffer(), beat.activation, tau_close, samples).T
        times = cells.SAMPLE * np.arange(samples)
        v += beat.coupling(times).astype(np.float32) * (beat.smoother.smooth(v) - v)
        direct = record(conductor.weights.T @ (cells.REST_MV + cells.SPAN_MV * v), case.settings.solver.lowpass)
        error = outcome.ecg - direct
        worst_lead = (np.abs(error).max(axis=1) / np.ptp(direct, axis=1)).max()
        late = np.abs(cells.recovery_times(v, times) - outcome.repolarization)[np.isfinite(beat.activation)]
        rows.append((case.name, 100 * rms(error) / rms(direct), 100 * worst_lead, rms(np.nan_to_num(late))))
    return rows


def injury_current(scenario):
    """The largest ST level in µV, 40 ms after the last activation; and the same if the dead core still conducted."""
    cases = {"healthy": {}} | {name: {"scar": {"territory": name}} for name in ("anterior", "inferior", "lateral")}
    rows, intact = [], None
    for case, outcome, beat, conductor in beats(scenario | {"cases": cases}):
        intact = conductor.weights if intact is None else intact
        time = int(np.max(beat.activation[np.isfinite(beat.activation)])) + 40
        leaky = twelve_leads(intact.T @ beat.vm(np.array([float(time)])))
        rows.append((case.name, 1000 * np.abs(outcome.ecg[:, time]).max(), 1000 * np.abs(leaky).max()))
    return rows


def main():
    print_table(
        "Dipole layer (target: within 2%)", ("Electrode (mm)", "Ours (mV)", "Exact (mV)", "Error (%)"), dipole_layer()
    )
    r = against_ecgsim(unbounded_lead_field)
    print_table(
        "ECGSIM's QRS: r (target: mean 0.90)", ("Mean", "I", "II", "V1", "V2", "V3", "V4", "V5", "V6"), [(r.mean(), *r)]
    )
    header = ("Case", "Rms error (%)", "Largest error (% of the lead's range)", "Repolarisation rms (ms)")
    print_table(
        "Fast path against direct, Oxford heart (target: 1%)", header, fast_against_direct(oxford(cases=THREE_CASES))
    )
    header = ("Case", "Largest ST level (µV)", "If the core conducted (µV)")
    print_table("Injury current, Oxford heart", header, injury_current(oxford()))


if __name__ == "__main__":
    main()
