"""The variables and notes about recorded ECGs."""

from enum import IntEnum

import numpy as np
import xarray as xr

from twin.ecg.alignment import Agreement, agreement
from twin.ecg.leads import INDEPENDENT, LEADS
from twin.ecg.measures import angle_between
from twin.inputs import Inputs
from twin.scenario.study import Study
from twin.simulation import Outcome
from twin.variables import ECG_MEASURES, recording_name
from twin_solvers.arrays import Ints


class Quality(IntEnum):
    NOT_FITTED = 0
    POOR = 1
    FAIR = 2
    GOOD = 3


# The least mean r over the QRS and over the beat, and the most relative error (%) and error of QRS duration (ms).
_STANDARDS = {Quality.GOOD: (0.95, 0.93, 30, 15), Quality.FAIR: (0.9, 0.85, 45, 25)}
_ENOUGH_LEADS = 5  # of I, II and V1-V6


def recorded_values(study: Study, inputs: Inputs) -> tuple[dict[str, np.ndarray], Ints]:
    beats = inputs.recordings
    times = np.arange(min(beat.times[0] for beat in beats), max(beat.times[-1] for beat in beats) + 1)
    ecg = np.full((len(beats), len(LEADS), len(times)), np.nan, np.float32)
    for index, beat in enumerate(beats):
        ecg[index][:, beat.times - times[0]] = beat.ecg
    measures = {f"clinical_{name}": np.array([getattr(beat.measures, name) for beat in beats]) for name in ECG_MEASURES}
    measures["clinical_qrs_area"][[not signals.calibrated for signals in inputs.signals]] = np.nan
    return measures | {
        "clinical_heart_rate": np.array([beat.heart_rate for beat in beats]),
        "clinical_ecg": ecg,
        "clinical_case": np.array([study.shows(recording) for recording in study.shared.clinical_ecg], np.int8),
    }, times


def compared(inputs: Inputs, members: list[Outcome]) -> dict[str, np.ndarray]:
    """One case's last beat against every recording."""
    if not inputs.recordings:
        return {}
    found = [_agreements(inputs, outcome) for outcome in members]
    values = {f"clinical_{name}": np.array([getattr(each, name) for each in found[0]]) for name in vars(found[0][0])}
    values["clinical_lag"] += round(members[0].beats[-1].start)
    for name in ("qrs_duration", "qt_interval", "qrs_axis"):
        theirs = np.array([getattr(beat.measures, name) for beat in inputs.recordings])
        ours = getattr(members[0].measures[-1], name)
        values[f"{name}_error"] = angle_between(ours, theirs) if name == "qrs_axis" else ours - theirs
    if len(members) > 1:
        values["member_qrs_correlation"] = mean_over_leads([[each.qrs_correlation for each in row] for row in found])
    return values


def _agreements(inputs: Inputs, outcome: Outcome) -> list[Agreement]:
    ecg, pairs = outcome.ecg[:, round(outcome.beats[-1].start) :], zip(inputs.recordings, inputs.signals, strict=True)
    return [agreement(ecg, outcome.measures[-1], beat, signals.calibrated) for beat, signals in pairs]


def mean_over_leads(values: object) -> np.ndarray:
    """Over those of I, II and V1-V6 that were recorded, from (..., 12)."""
    chosen = xr.DataArray(np.asarray(values)[..., INDEPENDENT])
    return chosen.mean(chosen.dims[-1:]).values


def verdicts(study: Study, values: dict[str, np.ndarray]) -> tuple[Ints, list[str]]:
    """Each recording's Quality, and a note for each that was not fitted well."""
    qualities, notes = np.zeros(len(study.shared.clinical_ecg), np.int8), []
    for index, keys in enumerate(study.shared.clinical_ecg):
        if not keys.calibrate:
            continue
        at = study.home_of(keys), index
        qrs, beat = (float(mean_over_leads(values[f"clinical_{part}_correlation"][at])) for part in ("qrs", "beat"))
        error, mistimed = values["clinical_relative_error"][at], abs(values["qrs_duration_error"][at])
        met = (q for q, (a, b, c, d) in _STANDARDS.items() if qrs >= a and beat >= b and error <= c and mistimed <= d)
        quality, name = next(met, Quality.POOR), recording_name(keys.file, keys.beat)
        recorded = np.isfinite(values["clinical_ecg"][index]).any(axis=1)
        fitted = [LEADS[lead] for lead in INDEPENDENT if recorded[lead] and LEADS[lead] not in keys.leave_out]
        qualities[index] = min(quality, Quality.GOOD if len(fitted) >= _ENOUGH_LEADS else Quality.FAIR)
        if len(fitted) < _ENOUGH_LEADS:
            notes.append(f"{name}: the fit rests on {', '.join(fitted)} alone, which is too few leads to call it good.")
        if quality != Quality.GOOD:
            advice = "Do not rely on this twin. Check the electrodes, the anatomy and the scar."
            notes.append(
                f"{name}: the fit is {quality.name.lower()}, with r {qrs:.2f} over the QRS and "
                f"{beat:.2f} over the beat, a {error:.0f}% error, and a QRS duration {mistimed:.0f} ms off. "
                f"{advice * (quality == Quality.POOR)}".rstrip()
            )
    return qualities, notes
