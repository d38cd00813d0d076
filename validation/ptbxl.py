"""Median beats of the PTB-XL records, by class."""

import csv
from functools import cache

import numpy as np

from twin.ecg.clinical import representative_beat
from twin.ecg.leads import INDEPENDENT
from twin.ecg.measures import correlations, measure
from twin.io.recordings import read_recording
from validation.common import data

TIMES = np.arange(-120, 420)  # ms from the middle of the QRS
QRS = slice(120 - 50, 120 + 50)


def centred(ecg, shift=0):
    """The beat on TIMES, around the centre of its QRS's energy."""
    found = measure(ecg)
    window = np.arange(int(found.qrs_onset), int(found.qrs_offset))
    middle = np.average(window, weights=(ecg[INDEPENDENT][:, window] ** 2).sum(axis=0))
    return np.array([np.interp(TIMES + middle + shift, np.arange(len(lead)), lead) for lead in ecg])


@cache
def beats(kind):
    """(record, 12, time)"""
    with data("ptbxl/labels.csv").open() as file:
        names = [row["record"] for row in csv.DictReader(file) if row["class"] == kind]
    records = (read_recording(data(f"ptbxl/{name}.hea")) for name in names)
    return np.array([centred(representative_beat(record.leads, record.step).ecg) for record in records])


def likeness(beat, people):
    """For a centred beat: the mean QRS r with the people's median beat, at the best lag common to all leads, and each
    lead's peak-to-peak amplitude over their median amplitude."""
    median = np.median(people, axis=0)[INDEPENDENT, QRS]
    r = max(correlations(np.roll(beat, lag, axis=1)[INDEPENDENT, QRS], median).mean() for lag in range(-8, 9))
    return r, np.ptp(beat[:, QRS], axis=1) / np.median(np.ptp(people[:, :, QRS], axis=2), axis=0)
