import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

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


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, *scripts = (text for _, text in examples("docs/tutorial.md"))
    (tmp_path / "activation.py").write_text(model)
    monkeypatch.setitem(sys.modules, "activation", SimpleNamespace(**runpy.run_path("activation.py")))
    for text in scripts:
        exec(text, {})
    assert (tmp_path / "plan.json").exists()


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


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text())
    assert set(listed) == {page.name for page in PAGES} - {"README.md"}


def test_the_architecture_names_every_folder():
    text = (ROOT / "docs/architecture.md").read_text().partition("## The graph")[0]
    folders = {path.parent.name for top in ("kernels", "explorer") for path in (ROOT / top).rglob("*.py")}
    assert {name for name in folders if not re.search(rf"[`/]{name}[`/]", text)} == set()


def cells(page, column):
    """One column of a page's tables, by the text of the first."""
    lines = re.findall(r"^\| (.+) \|$", (ROOT / page).read_text(), re.MULTILINE)
    rows = [line.split(" | ") for line in lines]
    return {re.sub(r"\[(.+?)\]\(.+?\)", r"\1", row[0]): row[column] for row in rows if len(row) > column}


def constant(place):
    """`place` is a file without its ending, a colon, and a name."""
    path = place.replace("kernels/", "fusion_kernels/").replace("explorer/", "fusion_explorer/")
    return pkgutil.resolve_name(path.replace("/", "."))


def test_the_formats_have_the_versions_of_the_code():
    stated = cells("docs/formats.md", 2)
    places = {
        "Plan": "kernels/planning/files:VERSION",
        "Rules": "kernels/planning/rules:VERSION",
        "Exploration": "explorer/keeping/exploration:VERSION",
        "Baseline": "explorer/commands/baselines:_VERSION",
        "Manifest": "kernels/api/exporting/manifest:VERSION",
        "Tuning store": "kernels/api/tuning/store:_VERSION",
    }
    assert {name: int(stated[name]) for name in places} == {n: constant(at) for n, at in places.items()}


def test_the_limits_are_those_of_the_code():
    units = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "MB": 10**6, "GB": 10**9}
    values, places = cells("docs/limits.md", 1), cells("docs/limits.md", 2)
    stated, actual = {}, {}
    for name in places.keys() - {"Most"}:
        number, unit = re.match(r"([\d,]+) ?(\w+B)?", values[name]).groups("")
        stated[name] = int(number.replace(",", "")) * units[unit]
        place, _, key = places[name].strip("`").partition("[")
        actual[name] = constant(place)[key.strip('"]')] if key else constant(place)
    assert stated and stated == actual
