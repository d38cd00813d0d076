import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twin import TwinError
from twin.ecg.clinical import representative_beat
from twin.ecg.leads import ELECTRODES, INDEPENDENT, LEADS, twelve_leads
from twin.ecg.measures import measure
from twin.io.ecg_table import read_ecg_table
from twin.io.electrodes import read_electrodes
from validation.common import data

POSITIONS = np.random.default_rng(0).uniform(-200, 200, (9, 3)).round(1)
NAMES = [LEADS[i] for i in INDEPENDENT]


def drawn_beat(axis=60.0):
    """Straight lines: QRS from 100 to 190 ms, and a T wave that ends at 480 ms."""
    shape = np.interp(np.arange(800), [100, 145, 190, 330, 410, 480], [0, 1.5, 0, 0, 0.4, 0])
    gains = [np.cos(np.radians(axis)), np.cos(np.radians(axis - 60)), -0.5, -0.3, 0.2, 0.8, 1, 0.7]
    return twelve_leads(np.outer(gains, shape))


BEAT = drawn_beat()[INDEPENDENT].round(3)


def table(header, rows, separator=",", decimal="."):
    lines = [[cell if isinstance(cell, str) else f"{cell:.6g}".replace(".", decimal) for cell in row] for row in rows]
    return "\n".join(separator.join(line) for line in [header] * bool(header) + lines) + "\n"


def electrode_table(header=("name", "x", "y", "z"), names=ELECTRODES, scale=1, **style):
    return table(header, [(name, *xyz * scale) for name, xyz in zip(names, POSITIONS, strict=False)], **style)


def ecg_table(unit="mV", scale=1, **style):
    return table(
        ["time (ms)", *(f"{name} ({unit})" for name in NAMES)], zip(range(800), *BEAT * scale, strict=True), **style
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        electrode_table(),
        electrode_table(header=None, separator=" "),
        electrode_table(separator=";", decimal=","),
        electrode_table(header=("Electrode", "X [cm]", "Y [cm]", "Z [cm]"), scale=0.1, separator="\t"),
        electrode_table(scale=0.001),
        electrode_table(names=["r", "l", "f", "c1", "c2", "c3", "c4", "c5", "c6"]),
        "\ufeffPatient 7, visit 2\n,,,\n" + electrode_table().replace("\n", "\r\n\r\n") + "RL,1,2,3",
        table(
            ["z", "name", "node", "y", "x"],
            [(z, n, 7, y, x) for n, (x, y, z) in zip(ELECTRODES, POSITIONS, strict=True)],
        ),
    ],
)
def test_electrode_tables_as_people_save_them(saved, text):
    np.testing.assert_allclose(read_electrodes(saved(text)), POSITIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (electrode_table(names=ELECTRODES[:-1]), "no row for V6"),
        (electrode_table() + "V1,1,2,3", "line 11: V1 is listed twice"),
        (electrode_table().replace(f"{POSITIONS[4, 1]:g}", "nan"), "line 6, column 3"),
        (electrode_table(decimal=","), "decimal commas"),
        ("", "empty"),
    ],
)
def test_bad_electrode_tables(saved, text, message):
    with pytest.raises(TwinError, match=message):
        read_electrodes(saved(text))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (ecg_table(), {}),
        ("Resting ECG\n\n" + ecg_table("µV", 1000, separator=";", decimal=","), {}),
        (ecg_table(separator=" ").upper(), {}),
        (table([f"Lead {name}" for name in NAMES], BEAT.T), {"rate": 1000, "unit": "mv"}),
        (table(["t", *NAMES], [["s", *["mV"] * 8], *zip(np.arange(800) / 1000, *BEAT, strict=True)]), {}),
        (table(None, [(name, *row) for name, row in zip(NAMES, BEAT, strict=True)]), {"rate": 1000, "unit": "mv"}),
        (table(None, BEAT * 1000), {"rate": 1000, "unit": "uv", "leads": NAMES}),
        (table(None, BEAT.T), {"rate": 1000, "unit": "mv", "leads": NAMES}),
        (ecg_table().replace("\n", "\nms" + ",-" * 8 + "\n", 1).replace("(mV)", "\uff08mV\uff09"), {}),
        (table(None, zip(range(800), *BEAT, strict=True)), {"rate": 1000, "unit": "mV", "leads": ["skip", *NAMES]}),
    ],
    ids=range(10),
)
def test_ecg_tables_as_people_save_them(saved, text, keys):
    signals = read_ecg_table(saved(text), **keys)
    assert signals.step == pytest.approx(1)
    np.testing.assert_allclose([signals.leads[name] for name in NAMES], BEAT, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (table(None, BEAT), {}, "`leads`"),
        (table(NAMES, BEAT.T), {"unit": "mv"}, "`rate`"),
        (table(NAMES, BEAT.T), {"rate": 500}, "`unit`"),
        (ecg_table("mV", 1000), {}, "Check the unit"),
        (ecg_table(), {"rate": 500}, "1000 samples a second"),
        (ecg_table().replace("\n300,", "\n#"), {}, "even steps"),
        (ecg_table()[:-10], {}, "line 801"),
    ],
    ids=range(7),
)
def test_what_an_ecg_table_leaves_open_is_asked_for(saved, text, keys, message):
    with pytest.raises(TwinError, match=message):
        read_ecg_table(saved(text), **keys)


@pytest.mark.parametrize(
    ("reader", "text"),
    [(read_electrodes, electrode_table()), (read_ecg_table, ecg_table()[:3000])],
    ids=["electrodes", "ecg"],
)
@given(place=st.integers(0, 250), cut=st.integers(0, 40), junk=st.text(',;"\n\t -.e1V(', max_size=6))
def test_damaged_tables_are_read_or_refused(saved, reader, text, place, cut, junk):
    try:
        assert reader(saved(text[:place] + junk + text[place + cut :])) is not None
    except TwinError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize("axis", [-60, 45, 150])
def test_measures_of_a_drawn_beat(axis):
    found = measure(drawn_beat(axis))
    assert found.qrs_duration == pytest.approx(90, abs=8)
    assert found.qt_interval == pytest.approx(380, abs=8)
    assert found.qrs_axis == pytest.approx(axis, abs=0.1)


def test_noisy_strip_at_another_rate_gives_its_beat():
    strip = np.tile(drawn_beat(), 12)[:, ::2] + 0.3 + np.random.default_rng(0).normal(0, 0.02, (12, 4800))
    beat = representative_beat({name: strip[LEADS.index(name)] for name in ("II", "III", "V5")}, 2.0)
    assert beat.beats >= 10 and np.isnan(beat.ecg[LEADS.index("V1")]).all()
    assert beat.measures.qrs_duration == pytest.approx(90, abs=8)
    assert beat.measures.qrs_axis == pytest.approx(60, abs=3)


@pytest.mark.real_data
def test_oxford_ecg_reads_the_same_as_its_authors_saved_it():
    tidy = read_ecg_table(data("oxford-dti004/ecg.csv"))
    raw = read_ecg_table(data("oxford-dti004/ecg_as_published.csv"), rate=1000, unit="uv", leads=NAMES)
    np.testing.assert_allclose(list(raw.leads.values()), list(tidy.leads.values()), atol=1e-5)
    found = representative_beat(tidy.leads, tidy.step).measures
    # From the first lead to move until the last has settled, which is wider than the QRS looks in any one lead.
    assert (found.qrs_onset, found.qrs_offset) == pytest.approx((100, 190), abs=15)
