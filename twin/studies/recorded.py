"""Cases under the conditions in which the patient's ECG was recorded."""

from dataclasses import replace

import numpy as np

from twin.inputs import Inputs
from twin.scenario.fields import changed, is_set, value_at
from twin.scenario.study import Case, Study

_LIMITS = {"rhythm.heart_rate": (30, 250), "solver.highpass": (0, 2), "solver.lowpass": (10, 1000)}
_USABLE_BAND = 0.4  # share of the sampling rate that a recorder can keep


def as_recorded(study: Study, inputs: Inputs) -> Study:
    """Each case takes the heart rate and filters of its own recording, else of the first, unless it sets them."""
    keys = study.shared.clinical_ecg
    if not keys:
        return study
    order = sorted(range(len(keys)), key=lambda index: (not keys[index].calibrate, keys[index].beat == "ectopic"))
    homes = [each.case or (study.cases[study.reference].family if each.calibrate else None) for each in keys]

    def adopted(case: Case) -> Case:
        index = next((i for i in order if homes[i] in (case.name, case.family)), order[0])
        signals, taken = inputs.signals[index], {}
        lowpass = min(signals.band[1] or case.settings.solver.lowpass, _USABLE_BAND * 1000 / signals.step)
        for key, value in zip(_LIMITS, (inputs.recordings[index].heart_rate, signals.band[0], lowpass), strict=True):
            if value and np.isfinite(value) and not is_set(case.settings, key):
                taken[key] = round(float(np.clip(value, *_LIMITS[key])), 2)
        taken = {key: value for key, value in taken.items() if value != value_at(case.settings, key)}
        return replace(case, settings=changed(case.settings, taken))

    return replace(study, cases=tuple(map(adopted, study.cases)))
