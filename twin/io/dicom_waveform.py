"""Clinical ECGs as DICOM waveforms."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io.channels import Channel, Given, machine_measures, pass_band, to_signals
from twin.io.signals import Signals, check_bytes, damaged, lead_name, refusing

_MAX_BYTES, _MAX_DEFLATED = 200 * 10**6, 500 * 10**3  # deflating can shrink a file a thousandfold
_WAVEFORM_CLASSES = "1.2.840.10008.5.1.4.1.1.9."
_MEDIAN = re.compile("median|repres|averag|beat|templ", re.IGNORECASE)
_MEASURES = {
    "heart_rate": r"(ventricular|heart|vent\.?) ?(heart )?rate",
    "qrs_duration": r"qrs duration( global)?",
    "qt_interval": r"qt (interval|duration)( global)?",
    "qrs_axis": r"(qrs|r) axis",
}


def read_dicom_waveform(path: Path, given: Given) -> Signals:
    with refusing(damaged("DICOM")):
        dataset = _dataset(path)
        strip: list[Channel] = []
        beat: list[Channel] = []
        for index, group in enumerate(dataset.WaveformSequence):
            (beat if _is_median(group) else strip).extend(_channels(dataset, index))
        group = next((group for group in dataset.WaveformSequence if not _is_median(group)), group)
        first = group.ChannelDefinitionSequence[0]
        band = pass_band(first.get("FilterLowFrequency"), first.get("FilterHighFrequency"))
        stated = _measures(dataset)
    return replace(to_signals(path, given, strip, beat), band=band, stated=stated)


def _dataset(path: Path) -> Any:
    from pydicom.filereader import dcmread, read_dataset, read_preamble
    from pydicom.uid import DeflatedExplicitVRLittleEndian

    with path.open("rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    check_bytes(path, _MAX_DEFLATED if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian else _MAX_BYTES)
    dataset = dcmread(path, stop_before_pixels=True, force=True)
    if dataset.get("WaveformSequence"):
        return dataset
    if "EncapsulatedDocument" in dataset or "Rows" in dataset:
        raise TwinError("it is a DICOM image or document, with no waveform. Export the ECG as a DICOM waveform.")
    if "StudyInstanceUID" in dataset and not dataset.SOPClassUID.startswith(_WAVEFORM_CLASSES):
        raise TwinError("it is a DICOM file with no waveform. Export the ECG as a DICOM waveform.")
    raise TwinError(damaged("DICOM"))


def _is_median(group: Any) -> bool:
    label = group.get("MultiplexGroupLabel") or ""
    short = group.NumberOfWaveformSamples < 2 * group.SamplingFrequency
    return bool(_MEDIAN.search(label)) or (short and group.get("WaveformOriginality") == "DERIVED")


def _channels(dataset: Any, index: int) -> list[Channel]:
    from pydicom.waveforms import multiplex_array

    group, channels = dataset.WaveformSequence[index], []
    if group.WaveformSampleInterpretation in ("MB", "AB"):
        raise TwinError("its samples are companded as audio. Export the ECG with linear samples.")
    counts = multiplex_array(dataset, index, as_raw=True)
    marker = np.frombuffer(group.get("WaveformPaddingValue") or b"", counts.dtype)[:1]
    padded = np.isin(counts, marker[marker != 0])  # some pad with 0, which is also a true sample
    counts = np.where(padded, np.nan, counts if dataset.original_encoding[1] else counts.byteswap())
    for values, channel in zip(counts.T, group.ChannelDefinitionSequence, strict=True):
        source = (channel.get("ChannelSourceSequence") or [{}])[0]
        labels = (source.get("CodeValue"), source.get("CodeMeaning"), channel.get("ChannelLabel"))
        label = next((label for label in labels if label and lead_name(label)), "")
        unit = (channel.get("ChannelSensitivityUnitsSequence") or [{}])[0].get("CodeValue") or ""
        gain = (channel.get("ChannelSensitivity") or 1) * (channel.get("ChannelSensitivityCorrectionFactor") or 1)
        values = gain * values + (channel.get("ChannelBaseline") or 0)
        start = (group.get("MultiplexGroupTimeOffset") or 0) + 1000 * (channel.get("ChannelOffset") or 0)
        channels.append(Channel(label, values, float(group.SamplingFrequency), unit, float(start)))
    return channels


def _measures(dataset: Any) -> dict[str, float]:
    found: dict[str, float] = {}
    for item in [*dataset.get("WaveformAnnotationSequence", []), *dataset.get("AcquisitionContextSequence", [])]:
        if not isinstance(item.get("NumericValue"), float) or not item.get("ConceptNameCodeSequence"):
            continue
        meaning = item.ConceptNameCodeSequence[0].get("CodeMeaning") or ""
        seconds = (item.get("MeasurementUnitsCodeSequence") or [{}])[0].get("CodeValue") == "s"
        for name, pattern in _MEASURES.items():
            if re.fullmatch(pattern, meaning, re.IGNORECASE):
                found.setdefault(name, item.NumericValue * (1000 if seconds else 1))
    return machine_measures(**found)
