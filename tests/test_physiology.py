"""The default settings on the reference heart, held to the clinical criteria."""

import pytest

from validation import physiology as study
from validation import ptbxl


@pytest.fixture(scope="module")
def reference():
    return study.simulate({"anatomy": {"resolution": 2}})


def test_clinical_criteria(reference):
    assert {name: check.value for name, check in reference[1].items() if not check.met} == {}


@pytest.mark.real_data
def test_healthy_beat_looks_like_peoples(reference):
    r, amplitudes = ptbxl.likeness(ptbxl.centred(reference[0]["healthy"].ecg), ptbxl.beats("healthy"))
    assert r >= 0.9 and amplitudes.min() >= 0.65 and amplitudes.max() <= 1.35
