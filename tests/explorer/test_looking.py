"""What is worked out beside the results: verdicts on large graphs, gains, bounds and live timings."""

import gc
import time

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.background.worker import Worker
from fusion_explorer.charts.edges import shapes, widths
from fusion_explorer.charts.notes import with_contents
from fusion_explorer.charts.palette import DeviceColours
from fusion_explorer.drawing.layout import lay_out
from fusion_explorer.magic import as_function
from fusion_explorer.results.bounds import limit
from fusion_explorer.state.session import Session
from fusion_explorer.views.table import table

X = np.linspace(0, 1, 4096, dtype=np.float32).reshape(16, 256)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def long_run(x):
    for _ in range(260):
        x = np.negative(x)
    return x


def test_a_long_run_folds_and_is_judged_aside():
    ui = Explorer(long_run, X)
    session = ui.session
    assert [len(names) for names in session.boxes.values()] == [50, 50, 50, 50, 50, 10]
    ui.expand("nodes 51-100")
    assert len(session.boxes) == 55

    names = ui.graph.kernels
    for selection, rules in (
        (names[:3] + names[4:6], ["cycle"]),
        (names[:150] + names[151:], ["cycle"]),
        (names, []),
    ):
        with session.lock:
            session.select(selection)
            assert session.verdict.is_pending and not session.verdict.can_fuse
        until(lambda: not session.verdict.is_pending)
        assert [refusal.rule for refusal in session.verdict.refusals] == rules


def test_a_folded_box_says_what_it_holds_and_find_opens_it():
    ui = Explorer(long_run, X)
    session, names = ui.session, ui.graph.kernels
    layout = lay_out(ui.graph, session.open_scopes)
    written = with_contents([], layout, ui.plan.fuse(names[:11]), names[48:100])
    assert [note[5] for note in written] == ["2 selected, 40 groups"]

    ui.find("negative")
    assert len(ui.selection) == 260 and len(session.boxes) == 6
    ui.find(names[70])
    assert session.boxes[names[70]] == (names[70],) and len(session.boxes) == 55

    ui.select("*")
    ui.wait()
    assert table(session, DeviceColours()).count("launch selected") == 260


def test_repeating_a_fusion_is_one_step_and_a_refusal_none():
    def blocks(x):
        for number in range(3):
            with fk.scope(f"block.{number}"):
                x = np.tanh(np.exp(x))
        return x

    ui = Explorer(blocks, X)
    with pytest.raises(fk.PlanError, match="no fusion to repeat"):
        ui.fuse_alike("block.0/exp_1")
    assert not ui.session.can_undo
    ui.fuse_alike("block.1/*")
    assert [len(group.nodes) for group in ui.plan.groups] == [2, 2, 2]
    assert len(ui.session.history.entries) == 2


def test_the_script_of_a_long_plan_holds_its_file():
    graph = fk.trace(long_run, X)
    plan = fk.Plan(graph)
    for first in range(0, 260, 2):
        plan = plan.fuse(graph.kernels[first : first + 2])
    ui, names = Explorer(plan), {"graph": graph}
    exec(ui.script.partition("program = ")[0], names)
    assert "from_json" in ui.script and names["plan"] == plan


def test_a_selection_is_priced():
    ui = Explorer(lambda x: np.sqrt(np.exp(x) + 1), X)
    ui.select("exp_1", "add_1")
    until(lambda: ui.session.appraisal)
    assert ui.session.appraisal.gain_s == pytest.approx(ui.plan.appraise("exp_1", "add_1").gain_s)
    ui.select("exp_1")
    assert ui.session.appraisal is None


def test_live_timing_runs_only_while_watched():
    ui = Explorer(np.exp, X)
    ui.live()
    ui.wait()
    time.sleep(1)
    assert ui.session.rounds == ()
    until(lambda: ui.session.mark_watched() or len(ui.session.rounds) > 1)
    ui.live(False)
    assert ui.session.rounds == ()


def test_what_bounds_a_kernel():
    roofs = fk.Roofs(1e9, 4e9, {"float32": 1e10, "float64": 1e9}, launch_s=1e-5)
    assert limit(5e6, 1e6, roofs, "float32") == limit(5e6, 1e6, roofs, "float16") == "memory"
    assert limit(5e6, 1e6, roofs, "float64") == "compute"
    assert limit(100, 100, roofs, "float32") == "launch"
    assert limit(None, 1e6, roofs, "float32") == ""


def test_edges_show_bytes_and_shapes():
    graph = fk.trace(lambda x: np.sqrt(np.exp(x).sum(axis=1)) + 1, X)
    layout = lay_out(graph)
    wide = {edge.source: width for edge, width in widths(layout, graph).items()}
    assert wide["x"] == wide["exp_1"] > wide["sum_1"] == wide["sqrt_1"]
    whole = "16\N{MULTIPLICATION SIGN}256"
    assert sorted(row[2:] for row in shapes(layout, graph)) == [
        ("16", False),
        ("16", True),
        (whole, False),
        (whole, True),
    ]


@pytest.mark.parametrize(
    ("cell", "inputs", "expected"),
    [
        ("y = np.exp(x)\ny * scale", 1, np.exp(X) * 2),
        ("x = x + 1\nz = x * y", 2, {"z": (X + 1) * X}),
        ("for k in range(2):\n    scale += 1\nx * scale", 2, X * 4),
    ],
)
def test_a_cell_becomes_a_function_of_its_arrays(cell, inputs, expected):
    names = {"np": np, "x": X, "y": X.copy(), "scale": 2.0, "k": X}
    function, arguments = as_function(cell, "<cell>", names)
    assert len(arguments) == inputs
    np.testing.assert_equal(function(*arguments), expected)
    assert fk.trace(function, *arguments).kernels and names["scale"] == 2.0


@pytest.mark.parametrize("cell", ["", "1 + 1", "np.ones(4) + 1"])
def test_a_cell_without_arrays_says_so(cell):
    with pytest.raises(fk.Error, match="reads no NumPy array"):
        as_function(cell, "<cell>", {"np": np})


def test_a_forgotten_explorer_frees_its_graph(monkeypatch):
    monkeypatch.undo()  # The fixture that closes sessions would keep this one.
    closed, close = [], Worker.close
    monkeypatch.setattr(Worker, "close", lambda worker, key: closed.append(key) or close(worker, key))
    session = Session(fk.Plan(fk.trace(np.exp, X)))
    session.wait()
    session.job.join()
    key = session._notes.key
    del session
    gc.collect()
    assert key in closed
