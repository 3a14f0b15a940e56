import argparse
import json
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer.bench import command
from fusion_explorer.bench.case import Case
from fusion_explorer.bench.contender import Unavailable, find_gpu
from fusion_explorer.bench.libraries import load
from fusion_explorer.bench.peers import PEERS, split
from fusion_explorer.bench.report import Report
from fusion_explorer.bench.results import Roof, Row
from fusion_explorer.bench.suite import run_case
from fusion_explorer.bench.timing import Timing
from fusion_kernels.workloads import GALLERY

ROOF = Roof(bandwidth_bytes_per_s=1e9, peak_flops_per_s=1e10)
INSTALLED = [peer for peer in PEERS if find_spec(split(peer)[0]) and peer != "cupy" and "graphs" not in peer]


@pytest.fixture
def cpu():
    return next(device for device in fk.devices() if device.kind == "cpu")


def parse(*options):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return parser.parse_args(options)


def test_a_run_checks_and_times_every_case_in_every_installed_peer(tmp_path):
    path = tmp_path / "bench.json"
    options = ["--device", "cpu", "--sizes", "small", "--budget", "0.01", "--json", path]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fusion_explorer.bench", *options],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyopencl" in imported and not imported & {"bokeh", "holoviews", "panel"}

    document = json.loads(path.read_text())
    assert [row["case"] for row in document["rows"]] == list(GALLERY)
    for row in document["rows"]:
        assert row["failures"] == {}
        assert list(row["timings"]) == ["ours", *INSTALLED]
        assert all(len(timing["samples_s"]) >= 3 for timing in row["timings"].values())
        assert row["case"] in done.stdout
    assert set(document["skipped"]) == set(PEERS) - set(INSTALLED)
    for peer, reason in document["skipped"].items():
        assert reason.startswith(("not installed", "it runs only on GPUs"))
        assert f"{peer:<20}skipped: {reason}" in done.stdout
    assert "overall (8 of 8)" in done.stdout


def test_it_runs_with_no_peers(capsys):
    options = parse("--cases", "in_place_pair", "--sizes", "small", "--budget", "0.01", "--peers")
    assert command.run(options) == 0
    output = capsys.readouterr().out
    assert "in_place_pair" in output and "geometric mean" not in output


@pytest.mark.parametrize(("option", "listed"), [("--cases", "black_scholes"), ("--device", "cpu:0")])
def test_an_unknown_name_lists_the_choices(option, listed, capsys):
    assert command.run(parse(option, "no_such_thing")) == 2
    assert listed in capsys.readouterr().err


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf", "soon"])
def test_a_budget_is_a_positive_number(budget):
    with pytest.raises(SystemExit):
        parse("--budget", budget)


@pytest.mark.parametrize(("name", "passes"), [("in_place_pair", 4), ("adam", 7), ("black_scholes", 5)])
def test_compulsory_bytes_count_each_read_and_write_once(name, passes):
    assert Case.of(GALLERY[name], "small").compulsory_bytes == passes * 4 * 2**16


def test_the_check_sees_one_bad_element_and_a_wider_type():
    case = Case.of(GALLERY["in_place_pair"], "default")
    c, a = case.expected
    assert case.mismatch([c, a]) is None
    assert "1 outputs" in case.mismatch([c])
    assert "float64" in case.mismatch([c.astype(np.float64), a])
    assert "output 1" in case.mismatch([c, case.arguments[0]])
    for bad in (c[-1] * 1.001, np.nan, np.inf):
        assert "output 0" in case.mismatch([np.append(c[:-1], np.float32(bad)), a])


def test_a_wrong_or_failing_peer_is_reported_and_not_timed(cpu):
    libraries = {name: load(name, cpu) for name in ("numpy", "numexpr")}
    changed = replace(GALLERY["in_place_pair"], function=lambda a, b: np.add(a, b, out=a) / b)
    unknown = replace(GALLERY["in_place_pair"], name="unported")
    for workload, reason in ((changed, "wrong result"), (unknown, "KeyError")):
        row = run_case(Case.of(workload, "small"), libraries, lambda: ROOF, budget_s=0.01)
        assert list(row.timings) == ["numpy"]
        assert f"numexpr: {reason}" in Report(cpu, ROOF, dict.fromkeys(libraries), {}).line(row)


def test_ratios_and_shares_of_the_roof(cpu):
    def row(case, flops, **medians_s):
        timings = {name: Timing((0.8 * s, s, 1.2 * s), calls=1) for name, s in medians_s.items()}
        return Row(case, "large", 900_000, flops, ROOF, timings, {})

    rows = [row("copy", 0, ours=1e-3, a=8e-3, b=9e-3), row("burn", 10**8, ours=2e-2, a=8e-2, b=1e-2)]
    report = Report(cpu, ROOF, dict.fromkeys(["ours", "a", "b"]), {})
    assert report.line(rows[0]).split()[2:5] == ["1.00", "ms", "+-10%"]
    assert report.line(rows[0]).split()[-4:] == ["8.00x", "a", "90%", "memory"]
    assert report.line(rows[1]).split()[-4:-2] == ["0.50x", "b"]
    summary = " ".join(report.summary(rows).split())
    assert "overall (2 of 2) 5.66x 2.12x - 2.00x" in summary
    assert "Large memory-bound cases: 90% of the roof" in summary


def race_rows():
    def row(case, size, flops, **medians_s):
        timings = {name: Timing((s, s), calls=1) for name, s in medians_s.items()}
        return Row(case, size, 1000, flops, ROOF, timings, {})

    return [
        row("copy", "small", 0, ours=1, torch=8, jax=9, numba=0.5),
        row("copy", "large", 0, ours=1, torch=2, jax=1, numba=0.95),
        row("burn", "large", 10**6, ours=1, torch=8, jax=27, numba=27),
    ]


def test_both_ratios_are_given_by_class_and_losses_are_listed(cpu):
    rows = race_rows()
    report = Report(cpu, ROOF, dict.fromkeys(["ours", "torch", "jax", "numba"]), {})
    assert report.line(rows[0]).split()[-6:-2] == ["8.00x", "torch", "0.50x", "numba"]
    table, lost = report.summary(rows).split("Under 0.9x:")
    means = {line.split(" (")[0]: line.split()[-2:] for line in table.splitlines() if " (" in line}
    assert means == {
        "small, call-bound": ["8.00x", "0.50x"],
        "large, memory-bound": ["1.00x", "0.95x"],
        "large, compute-bound": ["8.00x", "8.00x"],
        "overall": ["4.00x", "1.56x"],
    }
    assert lost.split("\n\n")[0].strip() == "copy small: 0.50x against numba (8.00x against default settings)"
    assert "No case is under 0.9x" in report.summary(rows[1:])


def test_the_chart_has_a_panel_for_each_device(cpu, tmp_path):
    rows, chart = race_rows(), tmp_path / "race.svg"
    runs = [("Left", rows[:1]), ("Right", rows[2:]), ("Left", rows[1:])]
    paths = [tmp_path / f"{i}.json" for i in range(len(runs))]
    for path, (name, part) in zip(paths, runs, strict=True):
        path.write_text(Report(replace(cpu, name=name), ROOF, {}, {}).to_json(part))
    assert command.run(parse("--chart", str(chart), "--from", *map(str, paths))) == 0
    texts = [text.strip() for text in ElementTree.parse(chart).getroot().itertext()]
    assert [texts.count(text) for text in ("Left", "Right", "0.50x numba", "8.00x torch")] == [1, 1, 1, 2]
    assert "geometric mean 1.56x; 4.00x against default settings" in texts


@pytest.mark.parametrize("text", ["", "[]", '{"device": {"name": "x"}, "rows": []}'])
def test_a_chart_names_the_file_that_it_cannot_draw(text, tmp_path, capsys):
    (tmp_path / "bad.json").write_text(text)
    assert command.run(parse("--chart", str(tmp_path / "a.svg"), "--from", str(tmp_path / "bad.json"))) == 2
    assert "bad.json" in capsys.readouterr().err


def test_peers_run_on_the_same_gpu_or_not_at_all(cpu):
    gpu = replace(cpu, id="gpu:0", name="NVIDIA H100", target="nvidia")
    assert find_gpu(["NVIDIA T4", "NVIDIA H100"], gpu) == 1
    with pytest.raises(Unavailable, match="does not see"):
        find_gpu(["NVIDIA T4"], replace(gpu, name="Intel Arc", target="gpu"))
    with pytest.raises(Unavailable, match="only on CPUs"):
        load("numexpr", gpu)
