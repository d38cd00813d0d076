import shutil

import numpy as np
import pytest

import twin
from tests.conftest import COARSE
from twin.ecg.leads import LEADS
from twin.report import bullseye, paper

NAME = "</script><img src=x onerror=\"document.title='run'\"> & [b]"


def test_paper_is_25_mm_a_second_and_10_mm_a_millivolt():
    sheet = paper.lay_out([paper.Trace("a", np.array([0.0, 400]), np.tile([0.0, 4.0], (12, 1)))])
    start, end = (np.array(point.split(","), float) for point in sheet.lines[0][1].split())
    assert (end - start).tolist() == [10, -40] and end[1] > 0


def test_bullseye_follows_the_aha_layout():
    at = {sector.segment: sector for sector in bullseye.sectors(np.arange(17.0), 0, 16, "Viridis")}
    assert at[1].y < -80 and at[4].y > 80 and at[14].x < -30 and at[16].x > 30 and at[2].x < 0 and at[2].y < 0


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_report_works_offline_in_a_browser(tmp_path, result):
    from playwright.sync_api import sync_playwright

    np.savetxt(
        tmp_path / "ecg.csv",
        np.pad(result.ecg[0], ((0, 0), (99, 0))).T,
        delimiter=",",
        header=",".join(LEADS),
        comments="",
    )
    cases = {NAME: {"scar": {"territory": "lateral"}, "solver": {"vm_step": 20}}, "b": {}}
    recording = {"file": tmp_path / "ecg.csv", "rate": 1000, "unit": "mV", "case": "b"}
    found = twin.run(COARSE | {"cases": cases, "clinical_ecg": recording}, tmp_path)
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(offline=True)
        problems, requests = [], []
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("#scar-measures tbody th") == NAME
        page.uncheck("#scar-ecg [value=case-1]")
        page.check("#scar-vm [value=section]")
        assert [page.locator(f"#scar-ecg polyline.case-{i}:visible").count() for i in (0, 1)] == [12, 0]
        assert [page.locator(f"#scar-vm .{kind}:visible").count() for kind in ("outside", "section")] == [0, 4]
        page.locator("#case-0").scroll_into_view_if_needed()
        page.wait_for_selector("#case-0 canvas")
        shown = "document.querySelector('#case-0 .scene').data"
        assert page.evaluate(f"{shown}[0].cmax") == pytest.approx(
            found.activation_time[0, found.surface > 0].max().item(), abs=0.01
        )
        page.select_option("#case-0 [name=field]", "vm")
        assert page.inner_text("#case-0 output") == "20 ms"
        page.select_option("#case-0 [name=field]", "tissue")
        assert page.evaluate(f"{shown}.map(trace => trace.name)")[:3] == ["Healthy", "Border zone", "Core"]
        assert page.inner_text("#case-0 h2") == NAME and page.title() != "run"
        assert [page.locator(f"#case-{i} polyline").count() for i in (0, 1)] == [12, 24]
        assert float(page.inner_text("#case-1 .agreement tbody tr:nth-child(2) td:last-child")) >= 0.98
        assert page.inner_text("#measures td >> nth=0") == f"{found.qrs_duration[0]:.0f}"
    assert not problems and all(url.startswith(("file:", "data:", "blob:")) for url in requests)
