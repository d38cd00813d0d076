"""Clinical ECGs in HL7's annotated ECG XML.

The series are walked here, since ecgdatakit's parser keeps only the first set of leads and needs a rhythm strip.
"""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from twin.io.channels import Channel, Given, machine_measures, pass_band, to_signals
from twin.io.datakit import MAX_BYTES
from twin.io.signals import MILLIVOLTS, Signals, check_bytes, damaged, refusing, unit_name

_MILLISECONDS = {"s": 1000.0, "ms": 1.0, "us": 0.001}
_MEASURES = {
    "MDC_ECG_HEART_RATE": "heart_rate",
    "MDC_ECG_TIME_PD_QRS": "qrs_duration",
    "MDC_ECG_TIME_PD_QT": "qt_interval",
    "MDC_ECG_ANGLE_QRS_FRONT": "qrs_axis",
}


def read_aecg(path: Path, given: Given) -> Signals:
    from ecgdatakit.parsing.helpers.xml import parse_xml_root

    check_bytes(path, MAX_BYTES)
    with refusing(damaged("HL7 aECG")):
        root = parse_xml_root(path.read_bytes())
        series = [*root.iterfind("component/series"), *root.iterfind("component/series/derivation/derivedSeries")]
        beats = [item for item in series if _code(item) == "REPRESENTATIVE_BEAT"]
        strips = [item for item in series if item not in beats and item.tag == "series"]
        strip, beat = (_channels(items[0]) if items else [] for items in (strips, beats))
        filters = [*strips, *beats][0].iterfind("controlVariable/controlVariable/component/controlVariable")
        band = pass_band(*(_number(item, "value") for item in filters if _code(item).endswith("CUTOFF_FREQ")))
        stated = _measures(strips[:1] + beats[:1])
    found = to_signals(path, given, strip, beat)
    notes = (f"It holds {len(strips)} recordings, and the first was read.",) if len(strips) > 1 else ()
    return replace(found, band=band, stated=stated, notes=(*found.notes, *notes))


def _attribute(element: Element, child: str, name: str) -> str:
    found = element.find(child)
    return "" if found is None else found.get(name, "")


def _code(element: Element) -> str:
    return _attribute(element, "code", "code").upper()


def _number(element: Element, child: str) -> float:
    """A quantity; in ms if it is a time."""
    value, unit = (_attribute(element, child, name) for name in ("value", "unit"))
    return float(value or "nan") * _MILLISECONDS.get(unit, 1)


def _channels(series: Element) -> list[Channel]:
    channels = []
    for group in series.iterfind("component/sequenceSet"):
        sequences = group.findall("component/sequence")
        clock = next(item for item in sequences if _code(item).startswith("TIME_"))
        rate, start = 1000 / _number(clock, "value/increment"), _start(clock)
        for item in sequences:
            if item is not clock:
                unit, zero_unit = (unit_name(_attribute(item, f"value/{part}", "unit")) for part in ("scale", "origin"))
                zero = np.nan_to_num(_number(item, "value/origin"))
                zero *= MILLIVOLTS[zero_unit] / MILLIVOLTS[unit] if {unit, zero_unit} <= MILLIVOLTS.keys() else 1
                digits = np.array(item.findtext("value/digits", "").split(), float)
                label = _code(item).rpartition("_LEAD_")[2]  # makers put their own name in place of MDC
                channels.append(Channel(label, zero + digits * _number(item, "value/scale"), rate, unit, start))
    return channels


def _start(clock: Element) -> float:
    """ms, from any origin."""
    stamp = _attribute(clock, "value/head", "value")
    if _code(clock) != "TIME_ABSOLUTE":
        return float(np.nan_to_num(_number(clock, "value/head")))
    if len(stamp) < 14:  # anonymised, or a date alone
        return 0.0
    time = datetime.fromisoformat(f"{stamp[:8]}T{stamp[8:]}").replace(tzinfo=None)
    return 1000 * (time - datetime(2000, 1, 1)).total_seconds()


def _measures(series: list[Element]) -> dict[str, float]:
    """Those of a whole series, not of its single beats or leads."""
    found = {}
    for item in series:
        top = item.findall("subjectOf/annotationSet/component/annotation")
        inner = top if _code(item) == "REPRESENTATIVE_BEAT" else []
        for note in [*(part for whole in inner for part in whole.iterfind("component/annotation")), *top]:
            name = _MEASURES.get(_code(note).removesuffix("_GL"))
            if name and not any("_LEAD_" in _code(bound) for bound in note.iterfind("support//boundary")):
                found[name] = _number(note, "value")
    return machine_measures(**found)
