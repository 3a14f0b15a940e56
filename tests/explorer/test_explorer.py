"""The explorer's methods, with a real worker and no browser."""

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.views.precision import PrecisionSwitch
from fusion_kernels.workloads import GALLERY

X = np.linspace(0, 1, 4096, dtype=np.float32)


def chain(x, offset=1.0):
    return np.sqrt(np.exp(x) + offset)


@pytest.fixture
def ui():
    return Explorer(chain, X, offset=2.0)


def sizes(plan):
    return [len(group.nodes) for group in plan.groups]


def test_opens_unfused_and_measures_unasked(ui):
    report = ui.wait()
    assert ui.plan == fk.Plan(ui.graph)
    assert report.timing is ui.baseline
    assert [launch.nodes for launch in report.launches] == [(name,) for name in ui.graph.kernels]
    assert report.check.ok


def test_gestures_make_a_history(ui):
    assert ui.select("exp_*", "add_1") == ()
    ui.fuse()
    assert sizes(ui.plan) == [2, 1]
    ui.place("cpu:1")
    assert [group.device.id for group in ui.plan.groups] == ["cpu:1", ui.plan.device.id]
    report = ui.wait()
    assert report.check.ok
    assert "add_1" in [transfer.node for transfer in report.timing.transfers]

    ui.unfuse()
    assert [group.device.id for group in ui.plan.groups] == ["cpu:1", "cpu:1", ui.plan.device.id]
    ui.undo()
    assert ui.session.report.timing is report.timing, "known at once"
    for _ in range(5):
        ui.undo()
    assert ui.plan == fk.Plan(ui.graph)
    ui.redo()
    ui.split("add_1")
    assert sizes(ui.plan) == [1, 1, 1]
    assert not ui.session.can_redo


def test_plan_is_live_both_ways(ui):
    seen = []
    ui.param.watch(lambda event: seen.append(sizes(event.new)), "plan")
    ui.plan = ui.plan.fuse("*")
    assert len(ui.wait().timing.launches) == 1
    ui.undo()
    assert seen == [[3], [1, 1, 1]]

    ui.plan = fk.Plan(fk.trace(chain, X[:100], offset=2.0)).fuse("*")
    assert ui.plan.graph is ui.graph
    assert sizes(ui.plan) == [3]


def test_refused_gestures_change_nothing(ui):
    before = ui.plan
    with pytest.raises(fk.PlanError, match="Nothing is selected"):
        ui.fuse()
    with pytest.raises(fk.PlanError, match="matches 'nonsense'"):
        ui.select("nonsense")
    assert [refusal.rule for refusal in ui.select("exp_1", "sqrt_1")] == ["cycle"]
    with pytest.raises(fk.FusionError):
        ui.fuse()
    with pytest.raises(fk.DeviceError):
        ui.place("no such device")
    for wrong in ("plan.json", None, fk.Plan(fk.trace(lambda x: -x, X))):
        with pytest.raises(fk.PlanError):
            ui.plan = wrong
    assert ui.plan is before
    assert not ui.session.can_undo


def test_only_the_last_of_quick_edits_is_shown(ui):
    ui.wait()
    shown = []
    ui.session.param.watch(lambda event: shown.append(len(event.new.launches)), "timing")
    with ui.session.lock:
        ui.fuse("exp_1", "add_1")
        assert ui.session.stale
        ui.fuse("*")
    ui.wait()
    assert set(shown) == {1}, "a second, faster timing of it may follow the first"
    assert not ui.session.stale


def test_remeasure_replaces_both_timings_and_the_roofs(ui):
    ui.auto()
    timing, baseline, roofs = ui.wait().timing, ui.baseline, ui.session.roofs
    ui.remeasure()
    assert ui.wait().timing is not timing
    assert ui.baseline is not baseline
    assert len(ui.baseline.launches) == 3
    assert ui.session.roofs.keys() == roofs.keys()
    assert ui.session.roofs != roofs, "measured, not read from the disk"


def test_script_rebuilds_the_plan(ui, capsys):
    ui.fuse("exp_1", "add_1")
    ui.place("sqrt_1", "cpu:1")
    assert "fk.trace(chain, X, offset=2.0)" in ui.script
    assert "plan.fuse(" in ui.script
    for plan in (ui.plan, ui.plan.with_options(strict=True)):
        ui.plan = plan
        names = {"chain": chain, "X": X}
        exec(ui.script, names)
        assert names["plan"].to_json() == plan.to_json()
        assert "matches NumPy: True" in capsys.readouterr().out


def test_the_precision_switch_follows_the_history():
    ui = Explorer(np.matmul, X.reshape(64, 64), X.reshape(64, 64))
    switch = PrecisionSwitch(ui.session).__panel__()
    assert switch.visible == ui.plan.device.has_tensor_cores
    ui.set_precision("tf32")
    assert switch.visible and switch.value == ["tf32"]
    assert 'with_options(precision="tf32")' in ui.script
    assert ui.wait().check.ok
    switch.value = []
    assert ui.plan.options.precision == "exact"
    ui.undo()
    assert switch.value == ["tf32"]
    with pytest.raises(fk.PlanError, match="'exact' or 'tf32'"):
        ui.set_precision("bf16")


def test_script_for_inputs_without_names():
    ui = Explorer(chain, X + 1)
    ui.auto()
    ui.close()
    names = {}
    exec(ui.script, names)
    np.testing.assert_allclose(names["build"](fk.trace(chain, X))(X), chain(X), rtol=1e-5)
    with pytest.raises(fk.Error, match="closed"):
        ui.undo()


def test_gallery_keeps_each_workloads_plan():
    ui = Explorer()
    ui.open("in_place_pair")
    ui.fuse("*")
    ui.open("jacobi")
    assert ui.plan == fk.Plan(ui.graph)
    ui.open("in_place_pair")
    assert len(ui.plan.groups) == 1
    with pytest.raises(fk.Error, match=next(iter(GALLERY))):
        ui.open("nonsense")
    ui.close()


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x + 1, X[:0]),
        (lambda x: None, X),
        (lambda x: np.roll(x, 1), X),
        (lambda x: x.sum(), X.astype(float)),
    ],
    ids=["empty", "no kernels", "no arithmetic", "float64"],
)
def test_odd_graphs_are_drawn_and_checked(function, x):
    ui = Explorer(function, x)
    ui.fill_window().get_root()
    assert ui.wait().check.ok
    ui.close()


def test_what_cannot_be_explored():
    with pytest.raises(fk.Error, match=r"Explorer\(f, x, w\)"):
        Explorer(X)
    with pytest.raises(fk.Error, match="without arguments"):
        Explorer(fk.trace(chain, X), X)
