"""A known ECG, and writers that save it in each clinical format. Every file names its patient."""

import base64
import binascii
import struct
import zlib

import numpy as np
import openpyxl
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset

from twin.ecg.leads import LEADS, twelve_leads

PATIENT, IDENTIFIER = "Roe", "MRN4711"
CODES = dict(zip(LEADS, [1, 2, 61, 62, 63, 64, 3, 4, 5, 6, 7, 8], strict=True))
# I, II and V1-V6 from a dipole that points left, down and back.
_VIEWS = [
    [1, 0, 0],
    [0.5, 0.87, 0],
    [-0.4, 0, -0.9],
    [0.1, 0, -1.4],
    [0.6, 0.2, -1],
    [1.1, 0.3, -0.6],
    [1.2, 0.2, -0.1],
]
_WAVES = [  # centre and width in ms, and the dipole in mV
    (180, 22, [0.08, 0.1, 0]),
    (315, 7, [-0.12, 0, -0.2]),
    (340, 11, [1.0, 0.7, 0.35]),
    (365, 9, [-0.15, 0.1, 0.45]),
    (590, 42, [0.25, 0.18, -0.15]),
]


def strip(rate=500, seconds=10):
    """(12, time) mV in steps of 5 µV: sinus rhythm at 70 a minute."""
    phase = np.arange(round(rate * seconds)) * 1000 / rate % 858
    dipole = sum(np.outer(size, np.exp(-(((phase - at) / width) ** 2) / 2)) for at, width, size in _WAVES)
    return np.round(200 * twelve_leads(np.array([*_VIEWS, [1.0, 0.15, 0.25]]) @ dipole)) / 200


ECG = dict(zip(LEADS, strip(), strict=True))
BEAT = {name: values[:429] for name, values in ECG.items()}


def columns(rhythm=True):
    """(leads, first sample) for each column of a 3x4 page."""
    page = [({n: ECG[n][1250 * k : 1250 * (k + 1)] for n in LEADS[3 * k : 3 * k + 3]}, 1250 * k) for k in range(4)]
    return page + [({"II": ECG["II"]}, 0)] * rhythm


def counts(values, microvolts=5):
    return np.round(1000 * np.asarray(values) / microvolts).astype("<i2")


def muse(path, leads=ECG):
    def lead(name, size, unit):
        raw = counts(leads[name]).tobytes()
        return (
            f"<LeadData><LeadAmplitudeUnitsPerBit>{size}</LeadAmplitudeUnitsPerBit><LeadID>{name}</LeadID>"
            f"<LeadAmplitudeUnits>{unit}</LeadAmplitudeUnits><LeadDataCRC32>{zlib.crc32(raw)}</LeadDataCRC32>"
            f"<WaveFormData>{base64.b64encode(raw).decode()}</WaveFormData></LeadData>"
        )

    data = "".join(lead(name, *((0.005, "MILLIVOLTS") if name == "V2" else (5, "MICROVOLTS"))) for name in leads)
    path.write_text(
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE RestingECG SYSTEM "restecg.dtd">\n<RestingECG>'
        f"<PatientDemographics><PatientID>{IDENTIFIER}</PatientID><PatientLastName>{PATIENT}é</PatientLastName>"
        "</PatientDemographics><RestingECGMeasurements><VentricularRate>70</VentricularRate><RAxis>35</RAxis>"
        "<QRSDuration>88</QRSDuration><QTInterval>390</QTInterval></RestingECGMeasurements>"
        "<Waveform><WaveformType>Rhythm</WaveformType><SampleBase>500</SampleBase><HighPassFilter>5</HighPassFilter>"
        f"<LowPassFilter>150</LowPassFilter>{data}</Waveform></RestingECG>",
        "latin-1",
    )


def sierra(path, leads=ECG):
    pulse = np.repeat([0, 1, 0], [350, 100, 50])
    raw = counts([np.concatenate([values, pulse]) for values in leads.values()]).tobytes()
    path.write_text(
        '<?xml version="1.0" encoding="utf-16"?><restingecgdata xmlns="http://www3.medical.philips.com"><documentinfo>'
        "<documenttype>PhilipsECG</documenttype><documentversion>1.04</documentversion></documentinfo><patient>"
        f"<generalpatientdata><patientid>{IDENTIFIER}</patientid><name><lastname>{PATIENT}</lastname></name>"
        "</generalpatientdata></patient><interpretations><interpretation><globalmeasurements><heartrate>70</heartrate>"
        "<qrsdur>88</qrsdur><qtint>390</qtint><qrsfrontaxis>35</qrsfrontaxis></globalmeasurements></interpretation>"
        f'</interpretations><waveforms><parsedwaveforms dataencoding="Base64" numberofleads="{len(leads)}" '
        f'leadlabels="{" ".join(leads)}" durationperchannel="11000" samplespersecond="500" resolution="5" '
        f'hipass="0.05" lowpass="150">{base64.b64encode(raw).decode()}</parsedwaveforms></waveforms></restingecgdata>',
        "utf-16",
    )


def aecg(path, leads=ECG, groups=None, code="RHYTHM"):
    def group(leads, first):
        parts = [
            f'<code code="TIME_ABSOLUTE"/><value><head value="202001011200{first / 500:06.3f}"/>'
            '<increment value="0.002" unit="s"/></value>'
        ] + [
            f'<code code="MDC_ECG_LEAD_{name.upper()}"/><value><origin value="-0.05" unit="mV"/>'
            f'<scale value="5" unit="uV"/><digits>{" ".join(map(str, counts(values) + 10))}</digits></value>'
            for name, values in leads.items()
        ]
        sequences = "".join(f"<component><sequence>{part}</sequence></component>" for part in parts)
        return f"<component><sequenceSet>{sequences}</sequenceSet></component>"

    filters = "".join(
        '<controlVariable><controlVariable><component><controlVariable><code code="MDC_ECG_CTL_VBL_ATTR_FILTER_CUTOFF'
        f'_FREQ"/><value value="{hz}" unit="Hz"/></controlVariable></component></controlVariable></controlVariable>'
        for hz in (150, 0.05)
    )
    measures = "".join(
        f'<component><annotation><code code="MDC_ECG_{name}"/><value value="{value}" unit="{unit}"/></annotation>'
        "</component>"
        for name, value, unit in [
            ("HEART_RATE", 70, "bpm"),
            ("TIME_PD_QRS", 88, "ms"),
            ("TIME_PD_QT", 0.39, "s"),
            ("ANGLE_QRS_FRONT", 35, "deg"),
        ]
    )
    path.write_text(
        f'<!-- <b> --><AnnotatedECG xmlns="urn:hl7-org:v3"><id extension="{IDENTIFIER}"/><name>{PATIENT}</name>'
        f'<component><series><code code="{code}"/>{filters}{"".join(group(*g) for g in groups or [(leads, 0)])}'
        f"<subjectOf><annotationSet>{measures}</annotationSet></subjectOf></series></component></AnnotatedECG>"
    )


def scp(path, leads=ECG, groups=None):
    def sealed(body):
        return struct.pack("<H", binascii.crc_hqx(body, 0xFFFF)) + body

    def section(number, body):
        body += b"\0" * (len(body) % 2)
        return sealed(struct.pack("<HIBB6s", number, 16 + len(body), 20, 20, b"SCPECG" * (number == 0)) + body)

    held = [(name, values, first) for part, first in groups or [(leads, 0)] for name, values in part.items()]
    tags = {0: PATIENT.encode() + b"\0", 2: IDENTIFIER.encode() + b"\0", 27: b"\5\0", 28: b"\x96\0", 255: b""}
    steps = [np.diff(counts(values), prepend=0).astype("<i2").tobytes() for _, values, _ in held]
    bodies = {
        1: b"".join(struct.pack("<BH", tag, len(value)) + value for tag, value in tags.items()),
        3: bytes([len(held), 4]) + b"".join(struct.pack("<IIB", at + 1, at + len(x), CODES[n]) for n, x, at in held),
        6: struct.pack(f"<HHBB{len(held)}H", 5000, 2000, 1, 0, *map(len, steps)) + b"".join(steps),
        7: struct.pack("<BBHH5H3hH3HB", 1, 0, 858, 858, 130, 230, 300, 388, 690, 50, 35, 40, 0, 70, 70, 420, 1),
    }
    sections = {number: section(number, body) for number, body in bodies.items()}
    pointers, at = struct.pack("<HII", 0, 66, 7), 73
    for number, content in sections.items():
        pointers, at = pointers + struct.pack("<HII", number, len(content), at), at + len(content)
    path.write_bytes(sealed(struct.pack("<I", at - 1) + section(0, pointers) + b"".join(sections.values())))


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def dicom(path, leads=ECG, groups=None, beat=BEAT, syntax=pydicom.uid.ExplicitVRLittleEndian):
    def channel(name):
        size, unit = (0.0025, "mV") if name == "V2" else (2.5, "uV")
        source = (f"2:{CODES[name]}", "Ableitung") if name != "I" else ("local", "Lead I (Einthoven)")
        return item(
            ChannelSourceSequence=[item(CodeValue=source[0], CodeMeaning=source[1])],
            ChannelSensitivity=size,
            ChannelSensitivityCorrectionFactor=2,
            ChannelSensitivityUnitsSequence=[item(CodeValue=unit)],
            FilterLowFrequency=0.05,
            FilterHighFrequency=150,
        )

    def group(leads, first, label="RHYTHM"):
        samples = counts(list(leads.values())).T.astype("<i2" if syntax.is_little_endian else ">i2")
        made = item(
            MultiplexGroupTimeOffset=2 * first,
            MultiplexGroupLabel=label,
            NumberOfWaveformChannels=len(leads),
            NumberOfWaveformSamples=len(samples),
            SamplingFrequency=500,
            ChannelDefinitionSequence=list(map(channel, leads)),
            WaveformBitsAllocated=16,
            WaveformSampleInterpretation="SS",
        )
        made.add_new("WaveformPaddingValue", "OW", b"\0\0")
        made.add_new("WaveformData", "OW", samples.tobytes())
        return made

    measures = {"Ventricular Heart Rate": 70, "QRS Duration": 88, "QT Interval": 390, "QTc Interval": 1, "QRS Axis": 35}
    dataset = item(
        SOPClassUID=pydicom.uid.TwelveLeadECGWaveformStorage,
        SOPInstanceUID="1.2.3",
        PatientName=PATIENT,
        PatientID=IDENTIFIER,
        WaveformAnnotationSequence=[
            item(ConceptNameCodeSequence=[item(CodeMeaning=name)], NumericValue=x) for name, x in measures.items()
        ],
        WaveformSequence=([group(beat, 0, "MEDIAN BEAT")] if beat else [])
        + [group(*g) for g in groups or [(leads, 0)]],
    )
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    dataset.save_as(path, enforce_file_format=True)


def edf(path, leads=ECG, seconds=10, declared=None):
    def fields(width, values):
        return "".join(str(value).ljust(width) for value in values)

    count, small = len(leads), [name == "V2" for name in leads]
    header = (
        fields(8, [0])
        + fields(80, [f"{IDENTIFIER} F X {PATIENT}", ""])
        + fields(8, ["01.01.20", "12.00.00", 256 * (count + 1)])
        + fields(44, [""])
        + fields(8, [declared or seconds, 1])
        + fields(4, [count])
        + fields(16, [f"ECG {name}" for name in leads])
        + fields(80, [""] * count)
        + fields(8, ["µV" if is_small else "mV" for is_small in small])
        + fields(8, [sign * (10000 if is_small else 10) for sign in (-1, 1) for is_small in small])
        + fields(8, [-2000] * count + [2000] * count)
        + fields(80, ["HP:0.05Hz LP:150Hz N:50Hz"] * count)
        + fields(8, [len(values) // seconds for values in leads.values()])
        + fields(32, [""] * count)
    )
    records = np.hstack([counts(values).reshape(seconds, -1) for values in leads.values()])
    path.write_bytes(header.encode("latin-1") + records.tobytes())


def rows(leads=ECG):
    body = np.column_stack([2 * np.arange(len(leads["II"])), *leads.values()]).tolist()
    return [[f"{PATIENT} {IDENTIFIER}"], [], ["time (ms)", *(f"{name} (mV)" for name in leads)], *body]


def csv(path, leads=ECG):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows(leads)))


def workbook(path, *sheets):
    book = openpyxl.Workbook(write_only=True)
    for number, table in enumerate(sheets):
        sheet = book.create_sheet(f"{PATIENT} {number}")
        for row in table:
            sheet.append(list(row))
    book.save(path)


def xlsx(path, leads=ECG):
    workbook(path, rows(leads))
