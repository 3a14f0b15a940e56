"""Named plans, the baseline, comparisons, the transcript, and other sizes."""

import numpy as np
import onnx
import onnx.parser
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.results.records import Record, comparable
from fusion_explorer.state.comparing import Difference, rows
from fusion_kernels.workloads import GALLERY

X = np.linspace(0, 1, 4096, dtype=np.float32).reshape(32, 128)


def gate(x):
    return np.exp(x) + 1


def chain(x):
    return np.sqrt(gate(x)) * x


@pytest.fixture
def ui():
    return Explorer(chain, X)


def test_each_step_has_a_title_and_a_gain(ui):
    for edit in (ui.wait, lambda: ui.fuse("gate/*"), ui.auto, lambda: ui.set_queues(2), ui.unfuse):
        edit()
        ui.wait()
    found = list(rows(ui.session))
    assert [row.title for row in found] == [
        "Unfused",
        "Fuse 2 nodes up to gate/add_1",
        "Automatic plan",
        "Set queues=2",
        "Split 1 kernel into 4",
    ]
    assert [row.gain is not None for row in found] == [False, True, True, True, True]
    ui.go_to(1)
    assert len(ui.plan.groups) == 3 and ui.session.can_redo


def test_a_named_plan_outlives_its_step(ui):
    ui.fuse("*")
    ui.name_plan(" whole ")
    whole = ui.plan
    ui.undo()
    ui.fuse("gate/*")
    with pytest.raises(fk.PlanError, match="Another plan is named 'whole'"):
        ui.name_plan("whole")
    assert [(row.which, row.name) for row in rows(ui.session)] == [(0, None), (1, None), ("whole", "whole")]
    ui.go_to("whole")
    assert ui.plan == whole
    for wrong in ("nothing", 9, -1, True, None):
        with pytest.raises(fk.PlanError, match="The steps are 0 to 2, and the names: 'whole'"):
            ui.go_to(wrong)


def test_the_baseline_can_be_any_plan(ui):
    ui.fuse("gate/*")
    ui.pin_baseline()
    ui.fuse("*")
    ui.wait()
    assert len(ui.baseline.launches) == 3
    ui.unpin_baseline()
    ui.wait()
    assert len(ui.baseline.launches) == 4


def test_any_two_plans_are_compared_even_if_never_timed(ui):
    with ui.session.lock:
        ui.fuse("gate/*")
        ui.fuse("sqrt_1", "multiply_1")
        ui.fuse("*")
    found = ui.compare(1, 2)
    gone, made = found.own_steps()
    assert {step.nodes for step in gone} == {("sqrt_1",), ("multiply_1",)}
    assert [step.nodes for step in made] == [("sqrt_1", "multiply_1")]
    assert found.before.is_right and found.after.is_right
    assert "1 kernel in both" in found._repr_html_()
    assert len(ui.plan.groups) == 1


def record(time_s, series="a", is_right=True):
    return Record(series, (), (), (time_s,) * 3, (), is_right)


def test_a_comparison_claims_no_more_than_it_knows():
    def outcome(before, after):
        found = Difference(("", ""), before, after)
        return found.outcome, found.speed_up

    assert outcome(record(2), record(1)) == ("faster", 2)
    assert outcome(record(1), record(4)) == ("slower", 0.25)
    assert outcome(record(1.02), record(1)) == ("same", 1)
    assert outcome(record(2), record(1, is_right=False))[0] == "wrong"
    assert comparable([record(2, "yesterday")], [record(1, "today")]) is None


def test_the_transcript_replays(ui):
    ui.select("sqrt_1")
    ui.select("gate/exp_1", "gate/add_1")
    ui.fuse()
    ui.place(fk.devices()[1])
    ui.name_plan('a "b"\n')
    with pytest.raises(fk.Error):
        ui.fuse("*")
    ui.unfuse()
    ui.undo()
    ui.auto()
    ui.colour_by("bound")
    placed = f'ui.place("{fk.devices()[1].id}")'
    assert ui.transcript.splitlines()[:3] == ['ui.select("gate/*")', "ui.fuse()", placed]
    assert "split" not in ui.transcript and 'fuse("*")' not in ui.transcript
    again = Explorer(ui.graph)
    exec(ui.transcript, {"ui": again})
    assert again.plan == ui.plan
    assert again.session.history.named == ui.session.history.named
    assert again.transcript == ui.transcript


def test_other_sizes_keep_the_plans_and_not_their_timings(ui):
    ui.fuse("gate/*")
    ui.name_plan("gate")
    ui.wait()
    ui.fuse("*")
    ui.resize({128: 200})
    assert ui.graph["x"].shape == (32, 200)
    np.testing.assert_array_equal(ui.graph.examples[0][:, 128:], X[:, :72])
    assert ui.wait().check.ok and len(ui.plan.groups) == 1
    step = list(rows(ui.session))[1]
    assert step.name == "gate" and step.is_earlier and step.record.inputs == ("x float32[32, 128]",)
    assert ui.transcript.endswith("ui.resize({128: 200})\n")

    before = ui.plan
    for sizes, message in (
        ({7: 8}, "No input"),
        ({32: 0}, "whole number"),
        ({32: 10**12}, "limit"),
        ("large", "mapping"),
    ):
        with pytest.raises(fk.ArgumentError, match=message):
            ui.resize(sizes)
    assert ui.plan is before
    with pytest.raises(fk.ArgumentError, match="sizes are fixed"):
        Explorer(ui.graph).resize({32: 8})


def test_workloads_and_models_are_resized(tmp_path):
    ui = Explorer(GALLERY["in_place_pair"])
    ui.resize("small")
    assert ui.graph[ui.graph.inputs[0]].shape == GALLERY["in_place_pair"].shapes["small"]
    assert ".graph('small')" in ui.script

    text = '<ir_version: 10, opset_import: ["" : 21]> f (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "f.onnx")
    ui = Explorer(tmp_path / "f.onnx", sizes={"n": 2})
    ui.resize({"n": 6})
    assert ui.graph["x"].shape == (6, 4)
