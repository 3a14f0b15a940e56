"""The exploration's file, and the exports."""

import csv
import json
import random
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.keeping.exploration import dump, parse
from fusion_explorer.state.comparing import rows

X = np.linspace(0, 1, 4096, dtype=np.float32)
VERSION_1 = Path(__file__).with_name("version_1.exploration")
TEXT = "=<img src=x>$a$&"


def chain(x):
    return np.sqrt(np.exp(x) + 1)


def marked(x):
    with fk.scope(TEXT):
        return np.sqrt(np.exp(x) + 1)


def test_version_1_opens_whole():
    ui = Explorer(chain, X)
    ui.load(VERSION_1)
    found = list(rows(ui.session))
    assert [(len(row.plan.groups), row.name) for row in found] == [(3, None), (2, "half"), (1, None)]
    assert (len(ui.plan.groups), ui.selection, ui.session.reference.title) == (2, ("sqrt_1",), "half")
    assert found[2].is_earlier and found[2].gain is not None
    assert ui.wait().timing.samples_s != ui.session.records(ui.plan)[1].samples_s, "it is timed again"
    stored, saved = (json.loads(text)["timings"] for text in (VERSION_1.read_bytes(), dump(ui.session)))
    assert all(timing in saved for timing in stored)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_loading_keeps_what_was_here(encoding, tmp_path):
    ui = Explorer(chain, X)
    ui.fuse("add_1", "sqrt_1")
    ui.name_plan("half")
    mine = ui.plan
    ui.save(tmp_path / "mine")
    ui.load(json.dumps(json.loads(VERSION_1.read_text()), indent=1).replace("\n", "\r\n").encode(encoding))
    assert len(ui.session.history.entries) == 5
    assert ui.session.history.named["Earlier half"] == mine != ui.session.history.named["half"]
    assert parse(tmp_path / "mine", ui.graph).history.plan == mine


def test_an_exploration_of_something_else_changes_nothing():
    ui = Explorer(lambda x: np.sin(np.exp(x) + 1), X)
    history, elsewhere = ui.session.history, VERSION_1.read_bytes().replace(b'"cpu:0"', b'"gpu:7"')
    with pytest.raises(fk.PlanError, match=r"(?s)does not apply.*partial=True"):
        ui.load(VERSION_1)
    with pytest.raises(fk.MissingDevicesError, match="gpu:7"):
        ui.load(elsewhere, partial=True)
    with pytest.raises(fk.Error, match="format version 2, and this release reads up to 1"):
        ui.load(VERSION_1.read_bytes().replace(b'"version":1', b'"version":2', 1))
    assert ui.session.history is history
    ui.load(elsewhere, {"gpu": "cpu"}, partial=True)
    assert [group.nodes for group in ui.plan.groups] == [("exp_1", "add_1"), ("sin_1",)]


def places(value):
    for key in (
        value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


def test_a_damaged_file_is_refused_or_can_be_shown():
    ui, rng, refused = Explorer(chain, X), random.Random(0), 0
    for _ in range(400):
        document = json.loads(VERSION_1.read_text())
        holder, key = rng.choice(list(places(document)))
        holder[key] = rng.choice([None, -1, 0, 10**400, float("nan"), "", "x", [], [[]], {}, True])
        try:
            found = parse(json.dumps(document).encode(), ui.graph)
        except fk.Error:
            refused += 1
        else:
            assert found.history.plan.graph is ui.graph
            assert all(record.median_s > 0 for own in found.records.values() for record in own)
    assert 200 < refused < 400


def test_exports_name_the_device_and_keep_text_as_text(tmp_path):
    ui = Explorer(marked, X)
    ui.fuse("*exp_1", "*add_1")
    ui.name_plan(TEXT)
    ui.place("*sqrt_1", "cpu:1")
    device, timing = ui.plan.device, ui.wait().timing
    for name, figure in [("r.html", None), ("k.CSV", None), ("t.json", None)] + [
        (f"{figure}.svg", figure) for figure in ("graph", "roofline", "timeline")
    ]:
        ui.export(tmp_path / name, figure)
        text = (tmp_path / name).read_text()
        assert device.name in text and device.driver in text
        if figure:
            assert (TEXT in "".join(ElementTree.fromstring(text).itertext())) == (figure == "graph")

    report = (tmp_path / "r.html").read_text()
    assert "<img src=x>" not in report and "&lt;img src=x&gt;" in report
    assert "<script" not in report and "src='http" not in report and "It matches NumPy" in report

    with open(tmp_path / "k.CSV", newline="") as file:
        launches = [row for row in csv.DictReader(file) if row["kind"] == "launch"]
    assert [float(row["time_s"]) for row in launches] == [launch.median_s for launch in timing.launches]
    assert all(row["name"].startswith(f"'{TEXT}") for row in launches)

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    measured = [one for one in events if one["ph"] == "X" and names[one["pid"]].startswith("measured")]
    expected_us = [(span.end_s - span.start_s) * 1e6 for span in timing.timeline]
    assert [one["dur"] for one in measured] == pytest.approx(expected_us, abs=3e-3)

    for arguments in (["r.pdf"], ["r.html", "graph"], ["r.svg", "table"], ["no/folder.csv"]):
        with pytest.raises(fk.Error):
            ui.export(tmp_path / arguments[0], *arguments[1:])


@pytest.mark.parametrize("function", [lambda x: None, lambda x: np.roll(x, 1)])
def test_odd_graphs_have_reports(function, tmp_path):
    Explorer(function, X).export(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("data:image/svg+xml") == 3


def test_spans_of_a_trace_stay_apart_in_whole_nanoseconds(tmp_path):
    ui = Explorer(lambda x: np.sqrt(np.exp(x) + 1) * x, np.ones(1 << 18, np.float32))
    try:
        ui.wait()
        ui.export(tmp_path / "t.json")
    finally:
        ui.close()
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    spans = sorted((e["tid"], round(e["ts"] * 1e3), round(e["dur"] * 1e3)) for e in events if e["ph"] == "X")
    neighbours = [(a, b) for a, b in pairwise(spans) if a[0] == b[0]]
    assert len(neighbours) == 6 and all(a[1] + a[2] < b[1] for a, b in neighbours)
