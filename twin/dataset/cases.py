"""The variables and notes of one case."""

from typing import Any

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.lead_fields import LeadField
from twin.dataset.layout import in_file_order, segment_means
from twin.physiology.activation import Activation
from twin.physiology.synchrony import synchrony
from twin.simulation import Outcome
from twin.variables import ECG_MEASURES
from twin_solvers.arrays import finite_or_nan

_LATE_POTENTIALS = 40  # ms


def case_values(heart: Heart, body: LeadField, outcome: Outcome) -> dict[str, Any]:
    """Maps and measures are the last beat's."""
    last, tree = outcome.beats[-1], outcome.tree
    times, muscle = finite_or_nan(last.times), outcome.muscle * np.isfinite(last.times)
    by_node = {
        "activation_time": times,
        "repolarization_time": outcome.repolarization,
        "apd": outcome.repolarization - times,
    }
    return (
        {name: in_file_order(heart, values) for name, values in by_node.items()}
        | {f"segment_{name}": segment_means(heart.node_segments, values, muscle) for name, values in by_node.items()}
        | {name: getattr(outcome.measures[-1], name) for name in ECG_MEASURES}
        | synchrony(heart, last.times, outcome.muscle)
        | (_train_values(heart, outcome) if len(outcome.beats) > 1 else {})
        | {
            "muscle": in_file_order(heart, muscle).astype(np.float16),  # only to weigh the differences
            "qrs_onset": last.start + outcome.measures[-1].qrs_onset,
            "ecg": outcome.ecg.astype(np.float32),
            "electrode_position": body.electrodes,
            "torso_outline": body.outline.astype(np.float32),
            "purkinje_position": tree.points.astype(np.float32),
            "purkinje_parent": tree.layout.parents.astype(np.float32),
            "purkinje_time": finite_or_nan(last.tree_times).astype(np.float32),
        }
        | ({"vm": in_file_order(heart, outcome.vm)} if outcome.vm is not None else {})
        | (_pacing_values(heart, last) if last.pacing else {})
    )


def _pacing_values(heart: Heart, beat: Activation) -> dict[str, np.ndarray]:
    return {
        "pacing_position": heart.volume.points[[stimulus.node for stimulus in beat.pacing]],
        "pacing_time": np.array([stimulus.time for stimulus in beat.pacing], float),
        "pacing_captured": np.array([stimulus.captured for stimulus in beat.pacing], float),
    }


def _train_values(heart: Heart, outcome: Outcome) -> dict[str, np.ndarray]:
    beats = outcome.beats
    return {
        "beat_time": np.array([beat.start for beat in beats]),
        "beat_captured": np.array([beat.captured for beat in beats], float),
        "beat_activation_time": np.array([in_file_order(heart, finite_or_nan(beat.times)) for beat in beats]),
        "beat_apd": np.array(
            [np.median(beat.apd[np.isfinite(beat.times)]) if beat.captured else np.nan for beat in beats]
        ),
        "beat_qrs_duration": np.array([measures.qrs_duration for measures in outcome.measures]),
    }


def remarks(case: str, outcome: Outcome) -> list[str]:
    beats, last, measures = outcome.beats, outcome.beats[-1], outcome.measures[-1]
    remarks = [
        f"beat {i} did not capture: the tissue was refractory." for i, beat in enumerate(beats) if not beat.captured
    ]
    if last.captured:
        remarks += [
            f"{stimulus.name} captured nothing, because the tissue was already excited. Pace it earlier, with `at` or "
            "rhythm.av_delay."
            for stimulus in last.pacing
            if not stimulus.captured
        ]
        late = last.times[np.isfinite(last.times) & (outcome.muscle > 0)].max(initial=0) - measures.qrs_offset
        if late > _LATE_POTENTIALS:
            remarks.append(f"activation goes on {late:.0f} ms after the measured QRS, which also makes QT unreliable.")
    return [f"{case}: {remark}" for remark in remarks]
