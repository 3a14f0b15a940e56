"""Explorations as editors save them, and past the limits. Damaged explorations, plans and rules."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.keeping import exploration
from fusion_explorer.keeping.exploration import MAX_BYTES, MAX_ITEMS, VERSION, parse

X = np.linspace(0, 1, 4096, dtype=np.float32)
HERE = Path(__file__).parent
STORED = (HERE / "version_1.exploration").read_text().replace("half", "hälf")
SPACED = json.dumps(json.loads(STORED), indent=1, ensure_ascii=False)
RULES = """
version: 1
devices:
  cgra: {peak: {float32: 10 TFLOP/s}, bandwidth: 400 GB/s, link: 16 GB/s}
rules:
  - "exp*": cgra
  - "*": cpu
"""


def chain(x):
    return np.sqrt(np.exp(x) + 1)


@pytest.fixture(scope="module")
def graph():
    return fk.trace(chain, X)


def changed(**fields):
    return json.dumps(json.loads(STORED) | fields).encode()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_version_has_a_file_that_opens(graph, version):
    path = HERE / f"version_{version}.exploration"
    assert json.loads(path.read_bytes())["version"] == version
    assert len(parse(path, graph).history.entries) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_as_editors_save_it(graph, encoding, ending):
    found = parse(f"\n{SPACED}\n\n".replace("\n", ending).encode(encoding), graph)
    expected = parse(STORED.encode(), graph)
    assert (found.history.entries, found.records) == (expected.history.entries, expected.records)
    assert list(found.history.named) == ["hälf"]


REFUSED = {
    "not utf-8 text at byte .* Save it as UTF-8": lambda: SPACED.encode("cp1252"),
    "not JSON.* line 1 ": lambda: b"",
    "not JSON.* line 20 ": lambda: "\n".join(SPACED.splitlines()[:20]).encode(),
    "lacks the format": lambda: json.dumps(json.loads(STORED)["plans"][0]).encode(),
    "version as '1'. Write a whole number": lambda: changed(version="1"),
    "'position' must be a whole number, and is text": lambda: changed(position="2"),
    "'title' must be text, and is missing": lambda: changed(steps=[{"plan": 0}]),
    "nested too deeply": lambda: b"[" * 1_000_000,
    "over 100 MB": lambda: bytes(MAX_BYTES + 1),
    # These hold no valid plan, so the limit comes before any plan is checked.
    "'plans' has 10,001 items, and the limit is 10,000": lambda: changed(plans=[0] * (MAX_ITEMS + 1)),
    "'steps' has 10,001 items": lambda: changed(plans=[0], steps=[0] * (MAX_ITEMS + 1)),
    "'named' has 10,001 items": lambda: changed(plans=[0], named=dict.fromkeys(range(MAX_ITEMS + 1), 0)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_cause(graph, cause):
    with pytest.raises(fk.Error, match=cause):
        parse(REFUSED[cause](), graph)


def test_a_plan_nested_to_any_depth_is_refused(graph):
    for depth in (int(1.3**power) for power in range(10, 45)):
        with pytest.raises(fk.Error):
            parse(changed(plans=["here"]).replace(b'"here"', b"[" * depth + b"]" * depth), graph)


def test_no_file_is_saved_that_has_too_many_steps_to_open(tmp_path, monkeypatch):
    monkeypatch.setattr(exploration, "MAX_ITEMS", 3)
    ui = Explorer(chain, X)
    ui.save(tmp_path / "fits")
    ui.fuse("*")
    with pytest.raises(fk.Error, match="too many steps"):
        ui.save(tmp_path / "fits")
    assert len(parse(tmp_path / "fits", ui.graph).history.entries) == 1


UPLOADS = {
    "exploration": (STORED, parse),
    "plan": (json.dumps(json.loads(STORED)["plans"][1]), fk.Plan.from_json),
    "rules": (RULES, lambda contents, graph: fk.Plan(graph).place_by(fk.Rules.from_yaml(contents))),
}


@pytest.mark.parametrize("kind", UPLOADS)
@pytest.mark.parametrize("trials", [600, pytest.param(20_000, marks=pytest.mark.thorough)])
def test_damaged_bytes_are_read_or_refused(graph, trials, kind):
    (text, read), rng, refused = UPLOADS[kind], random.Random(0), 0
    for _ in range(trials):
        contents = bytearray(text.encode(rng.choice(["utf-8", "utf-8", "utf-16"])))
        at, other = rng.randrange(len(contents)), rng.randrange(len(contents))
        pieces = b"", rng.randbytes(1), contents[other : other + 30], b"9" * 5000, b"-", b"e999", b"\\ud800"
        contents[at : at + rng.choice([0, 1, 1, 30])] = rng.choice(pieces)
        try:
            read(bytes(contents), graph)
        except fk.Error:
            refused += 1
    assert trials / 2 < refused < trials
