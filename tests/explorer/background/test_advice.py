"""Suggestions, tuning and sweeps through the explorer's methods."""

import time

import holoviews as hv
import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer, plot_sweep
from fusion_kernels.api.tuning.table import Row


def chain(x):
    return np.sqrt(np.exp(x) + 1)


@pytest.fixture
def ui():
    return Explorer(chain, np.linspace(0, 1, 1 << 16, dtype=np.float32))


def test_advice_is_worked_out_only_on_request_and_can_be_undone(ui):
    assert ui.wait().suggestions is None
    best = ui.suggest()[0]
    assert (best.kind, best.nodes) == ("fuse", ui.graph.kernels)
    ui.preview(best)
    assert ui.session.preview == (ui.graph.kernels,)
    ui.accept(best)
    assert len(ui.plan.groups) == 1 and ui.session.preview == ()
    assert all(one.kind != "fuse" for one in ui.suggest())
    ui.undo()
    assert ui.suggest()[0] is best
    with pytest.raises(fk.PlanError, match="not str"):
        ui.accept("fuse")


def test_an_edit_ends_the_tuning_and_stands(ui):
    ui.tune(600, wait=False)
    tuning = ui.session.job
    ui.fuse("exp_1", "add_1")
    tuning.join(60)
    assert not tuning.is_alive()
    assert len(ui.wait().launches) == len(ui.plan.groups) == 2


def test_stopping_applies_the_best_plan_so_far(ui):
    ui.tune(600, wait=False)
    deadline = time.monotonic() + 120
    while not ui.session.trials and time.monotonic() < deadline:
        time.sleep(0.05)
    ui.stop()
    assert ui.wait(60).check.ok
    assert ui.plan == ui.session.trials[-1].best


def test_a_bad_budget_is_explained(ui):
    with pytest.raises(fk.Error, match="budget_s is a number of seconds above 0"):
        ui.tune(-1)
    assert ui.wait().check.ok


def sweep_of(sizes, status="ok"):
    times = {"mine": (1e-6, 4e-4), "auto": (2e-6, 2e-4)}
    return fk.Sweep(
        tuple(
            Row(plan, size, "float32", "cpu", "a CPU", status, time_s if status == "ok" else None, 0.0, 1, "")
            for plan, own in times.items()
            for size, time_s in zip(sizes, own, strict=True)
        )
    )


def test_a_sweep_is_plotted_with_its_crossing():
    plot = plot_sweep(sweep_of([10, 1000]))
    assert [line.x for line in plot.traverse(specs=[hv.VLine])] == [pytest.approx(100)]
    assert [list(curve["time"]) for curve in plot.traverse(specs=[hv.Curve])] == [[1, 400], [2, 200]]
    assert hv.render(plot).children

    named = plot_sweep(sweep_of([(4, 4), (64, 64)]))
    assert hv.render(named).children and not named.traverse(specs=[hv.VLine])
    with pytest.raises(fk.ArgumentError, match="No plan of this sweep ran"):
        plot_sweep(sweep_of([10, 1000], "crashed"))
