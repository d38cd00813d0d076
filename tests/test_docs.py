import re
from pathlib import Path

import pytest

import twin
from docs import generate
from twin.scenario import documents
from twin.scenario.study import load

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


def test_generated_pages_are_current():
    for name, text in generate.pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run python -m docs.generate"


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text[:30])
def test_scenarios_run_or_if_they_name_files_load(text):
    scenario = documents.parse(text)
    if re.search(r"\.(vtu|csv|nii)|cine:|contours:|echo:", text):
        assert load(scenario).cases
    else:
        assert twin.run(scenario, overrides={"anatomy.resolution": 3}).qrs_duration.notnull().all()


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code[:30])
def test_python_examples_print_something(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


def test_links_lead_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\(([^#)]+)", page.read_text("utf-8"))]
    assert links and all((page.parent / target).exists() for page, target in links)
