"""Clinical ECG criteria (AHA 2009, Strauss 2011, the Universal Definition of infarction, Durrer 1970).

Each criterion is a value with the range that it must lie in.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twin.ecg.leads import LEADS
from twin.ecg.measures import Measures, angle_between

AV_BLOCK, LBBB = {"block": ["av_node"]}, {"block": ["left_bundle"]}
DISTAL = {"block": [{"site": "left_bundle", "level": "distal"}]}
EARLY = {"av_delay": 130}
CASES = {
    "healthy": {},
    "lbbb": {"conduction": LBBB},
    "rbbb": {"conduction": {"block": ["right_bundle"]}},
    "lafb": {"conduction": {"block": ["left_anterior_fascicle"]}},
    "rv_apex": {"conduction": AV_BLOCK, "pacing": [{"site": "rv_apex"}]},
    "biventricular": {"conduction": LBBB, "pacing": [{"site": "biventricular"}], "rhythm": EARLY},
    "left_bundle": {"conduction": LBBB, "pacing": [{"site": "left_bundle"}], "rhythm": EARLY},
    "distal": {"conduction": DISTAL},
    "distal_left_bundle": {"conduction": DISTAL, "pacing": [{"site": "left_bundle"}], "rhythm": EARLY},
    "anterior": {"scar": {"territory": "anterior"}},
    "inferior": {"scar": {"territory": "inferior"}},
}
_VISIBLE = 0.02  # mV


class Criterion(NamedTuple):
    value: float
    low: float = -np.inf
    high: float = np.inf

    @property
    def met(self):
        return bool(self.low <= self.value <= self.high)


@dataclass
class Beat:
    ecg: np.ndarray  # (12, time)
    measures: Measures
    times: np.ndarray  # (node,) activation

    def qrs(self, lead):
        return self.ecg[LEADS.index(lead), round(self.measures.qrs_onset) : round(self.measures.qrs_offset) + 1]

    def balance(self, lead):
        """1 for a pure R wave, −1 for a pure QS, 0 at the transition."""
        qrs = self.qrs(lead)
        return (qrs.max() + qrs.min()) / np.ptp(qrs)

    def t_wave(self, lead):
        wave = self.ecg[LEADS.index(lead), round(self.measures.qrs_offset) + 60 :]
        return wave.max() + wave.min()

    def before_peak(self, lead, sign):
        """The size of the opposite wave before the main one: q before R (sign 1), or r before S (sign −1)."""
        qrs = sign * self.qrs(lead)
        return max(-qrs[: qrs.argmax() + 1].min(), 0)

    def q_wave(self, lead):
        """How far the Q wave is toward being pathological: 1 at 30 ms (20 in V2-V3) and 0.1 mV."""
        qrs = self.qrs(lead)
        rising = np.flatnonzero(qrs > _VISIBLE)
        q = qrs[: rising[0] if len(rising) else None]
        return min(np.sum(q < -_VISIBLE / 2) / (20 if lead in ("V2", "V3") else 30), -q.min(initial=0) / 0.1)

    def s_duration(self, lead):
        qrs = self.qrs(lead)
        return np.sum(qrs[qrs[: len(qrs) // 2].argmax() :] < 0)

    def notch(self, lead):
        """The largest reversal in mid-QRS (after 40 ms, before the last quarter), as a share of the main wave."""
        qrs = self.qrs(lead) * np.sign(self.balance(lead))
        dips = np.minimum(np.maximum.accumulate(qrs), np.maximum.accumulate(qrs[::-1])[::-1]) - qrs
        return dips[40 : int(0.75 * len(qrs))].max(initial=0) / qrs.max()


def evaluate(beats, surface, in_rv, apicobasal):
    """Every criterion for the beats of CASES, on a heart with these node fields."""
    healthy, lbbb, rbbb, paced = (beats[name] for name in ("healthy", "lbbb", "rbbb", "rv_apex"))
    qrs = {name: beat.measures.qrs_duration for name, beat in beats.items()}
    times, epicardium = healthy.times, np.flatnonzero(surface == 1)
    latest = np.argsort(times)[-len(times) // 200 :]

    def contiguous(name, leads):
        sizes = [beats[name].q_wave(lead) for lead in leads]
        return max(map(min, sizes, sizes[1:]))

    return {
        "Healthy: QRS (ms)": Criterion(qrs["healthy"], 75, 110),
        "Healthy: axis (°)": Criterion(healthy.measures.qrs_axis, -30, 90),
        "Healthy: QT (ms)": Criterion(healthy.measures.qt_interval, 350, 440),
        "Healthy: r before S in V1 (mV)": Criterion(healthy.before_peak("V1", -1), 0.03),
        "Healthy: S dominates V1-V2": Criterion(max(map(healthy.balance, ("V1", "V2"))), high=0),
        "Healthy: R dominates V4-V6": Criterion(min(map(healthy.balance, ("V4", "V5", "V6"))), 0),
        "Healthy: least T in I, II, V3-V6 (mV)": Criterion(min(map(healthy.t_wave, ("I", "II", *LEADS[8:]))), 0.05),
        "Healthy: T in aVR (mV)": Criterion(healthy.t_wave("aVR"), high=-0.05),
        "Durrer: RV starts after LV (ms)": Criterion(times[surface == 3].min() - times[surface == 2].min(), 5, 10),
        "Durrer: RV epicardium breaks through first, by (ms)": Criterion(
            times[epicardium[~in_rv[epicardium]]].min() - times[epicardium[in_rv[epicardium]]].min(), 0
        ),
        "Durrer: the latest muscle is basal": Criterion(apicobasal[latest].mean(), 0.7),
        "LBBB: QRS (ms)": Criterion(qrs["lbbb"], 130),
        "LBBB: transseptal time (ms)": Criterion(lbbb.times[surface == 2].min() - lbbb.times.min(), 30),
        "LBBB: S dominates V1-V2": Criterion(max(map(lbbb.balance, ("V1", "V2"))), high=-0.3),
        "LBBB: R dominates I, aVL, V5, V6": Criterion(min(map(lbbb.balance, ("I", "aVL", "V5", "V6"))), 0),
        "LBBB: q in I, V5, V6 (mV)": Criterion(max(lbbb.before_peak(x, 1) for x in ("I", "V5", "V6")), high=0.05),
        "LBBB: R peak in V5-V6 (ms)": Criterion(min(lbbb.qrs(lead).argmax() for lead in ("V5", "V6")), 60),
        "LBBB: second-largest mid-QRS notch": Criterion(
            sorted(map(lbbb.notch, ("I", "aVL", "V1", "V2", "V5", "V6")))[-2], 0.03
        ),
        "LBBB: discordant T in V1, I and V6 (mV)": Criterion(
            min(lbbb.t_wave("V1"), -lbbb.t_wave("I"), -lbbb.t_wave("V6")), 0
        ),
        "RBBB: QRS (ms)": Criterion(qrs["rbbb"], 120),
        "RBBB: late R' over early r in V1-V2 (mV)": Criterion(
            min(rbbb.qrs(lead)[55:].max(initial=0) - rbbb.qrs(lead)[:35].max() for lead in ("V1", "V2")), 0
        ),
        "RBBB: s between them in V1 (mV)": Criterion(rbbb.qrs("V1")[15:75].min(), high=0),
        "RBBB: S in I and V6 (ms)": Criterion(min(map(rbbb.s_duration, ("I", "V6"))), 40),
        "RV apex: QRS (ms)": Criterion(qrs["rv_apex"], 120),
        "RV apex: S dominates V1, and R lead I": Criterion(min(-paced.balance("V1"), paced.balance("I")), 0),
        "RV apex: axis (°)": Criterion(paced.measures.qrs_axis, -120, 0),
        "LAFB: axis shift (°)": Criterion(
            angle_between(beats["lafb"].measures.qrs_axis, healthy.measures.qrs_axis), high=-30
        ),
        "Biventricular narrows LBBB by (ms)": Criterion(qrs["lbbb"] - qrs["biventricular"], 20),
        "Left-bundle pacing narrows it by (ms)": Criterion(qrs["lbbb"] - qrs["left_bundle"], 20),
        "and a distal LBBB by (ms)": Criterion(qrs["distal"] - qrs["distal_left_bundle"], high=15),
        "Anterior infarct: Q in two of V1-V4": Criterion(contiguous("anterior", LEADS[6:10]), 1),
        "Inferior infarct: Q in two of II, aVF, III": Criterion(contiguous("inferior", ("II", "aVF", "III")), 1),
    }
