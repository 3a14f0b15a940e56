import re
import subprocess
import sys
from pathlib import Path

import pytest

import fusion_kernels as fk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [
    "advisor",
    "dg",
    "export",
    "host-calls",
    "networks",
    "onnx",
    "placement",
    "predictions",
    "repeat",
    "running",
    "tuning",
]


def examples(page):
    return re.findall(r"```(python|yaml)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/plans.md"])
def test_the_first_example_runs(page, tmp_path):
    (tmp_path / "example.py").write_text(examples(page)[0][1])
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "plan.json").exists()


@pytest.mark.parametrize("page", RUNNABLE)
def test_all_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, found = {"__name__": "__main__"}, examples(f"docs/{page}.md")
    assert found
    for language, text in found:
        if language == "yaml":
            assert fk.Rules.from_yaml(text).devices
        else:
            exec(text, names)


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
