import json
import os
from pathlib import Path

import numpy as np
import pytest
from running import assert_matches_numpy, normal

import fusion_kernels as fk


def normalise(x, scale):
    y = np.abs(x) * scale + 1
    return y / y.sum(-1, keepdims=True)


@pytest.fixture
def plan():
    plan = fk.Plan(fk.trace(normalise, normal(8, 40), 2.0), "cpu")
    return plan.fuse("absolute_1", "multiply_1").fuse("sum_1", "divide_1").with_options(strict=True)


def test_a_file_of_version_1_opens_whole(plan):
    assert fk.Plan.load(Path(__file__).with_name("version_1.json"), plan.graph) == plan
    assert plan.to_json() == Path(__file__).with_name("version_1.json").read_text()


def test_a_lower_precision_is_stored_only_when_set(plan):
    lowered = plan.with_options(precision="tf32")
    assert json.loads(lowered.to_json())["version"] == 2
    assert fk.Plan.from_json(lowered.to_json(), plan.graph) == lowered != plan
    assert lowered.with_options(precision=None).to_json() == plan.to_json()
    assert "precision" not in plan.with_options(specialise=False).to_json()


@pytest.mark.parametrize("shape", [(1, 1), (300, 1001), (0, 3)])
def test_a_plan_applies_at_other_sizes(plan, shape, tmp_path):
    plan.save(tmp_path / "plan.json")
    x = normal(*shape)
    loaded = fk.Plan.load(tmp_path / "plan.json", fk.trace(normalise, x, 0.5))
    assert loaded.groups == plan.groups
    assert_matches_numpy(loaded.compile(), normalise, x, 3.0)


def test_a_changed_function_is_named_and_the_rest_can_be_kept(plan):
    def edited(x, scale):
        y = np.abs(x) * scale + 1
        return y / y.max(-1, keepdims=True)

    graph = fk.trace(edited, normal(8, 40), 2.0)
    with pytest.raises(fk.PlanError, match=r"sum_1 is gone.*max_1 is new.*partial=True"):
        fk.Plan.from_json(plan.to_json(), graph)
    kept = fk.Plan.from_json(plan.to_json(), graph, partial=True)
    assert [group.nodes for group in kept.groups if len(group.nodes) > 1] == [("absolute_1", "multiply_1")]


def test_a_missing_device_is_named_and_can_be_remapped(plan):
    text = plan.to_json().replace("cpu:0", "gpu:7")
    with pytest.raises(fk.PlanError, match=r"gpu:7.*devices="):
        fk.Plan.from_json(text, plan.graph)
    assert fk.Plan.from_json(text, plan.graph, devices={"gpu": "cpu"}) == plan


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_by_windows_editors_open(plan, encoding):
    assert fk.Plan.from_json(plan.to_json().replace("\n", "\r\n").encode(encoding), plan.graph) == plan


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "not a plan"),
        ({"groups": {}}, '"groups" must be a list'),
        ({"groups": [{"nodes": ["add_9"]}]}, "add_9"),
        ({"groups": [{"nodes": ["add_1"]}, {"nodes": ["add_1"]}]}, "twice"),
        ({"groups": [{"nodes": ["add_1"], "devise": "cpu"}]}, "devise"),
        ({"groups": [{"nodes": ["absolute_1", "add_1"]}]}, "wait for each other"),
        ({"options": {"strict": 1}}, "strict"),
        ({"options": {"precision": ["tf32"]}}, "precision"),
    ],
)
def test_a_damaged_plan_names_its_fault(plan, change, message):
    with pytest.raises(fk.PlanError, match=message):
        fk.Plan.from_json(json.dumps(json.loads(plan.to_json()) | change), plan.graph)


@pytest.mark.parametrize("text", [b"", b"{", b"\x89PNG\xff\xfe", b"[" * 100_000, b"[]"], ids=range(5))
def test_what_is_not_a_plan_is_refused(plan, text):
    with pytest.raises(fk.PlanError):
        fk.Plan.from_json(text, plan.graph)


def test_paths_that_cannot_be_used_are_named(plan, tmp_path):
    with pytest.raises(fk.PlanError, match="nowhere"):
        plan.save(tmp_path / "nowhere" / "plan.json")
    with pytest.raises(fk.PlanError, match="absent"):
        fk.Plan.load(tmp_path / "absent.json", plan.graph)


def test_saving_keeps_a_files_mode_and_writes_through_a_pipe(plan, tmp_path):
    private, pipe = tmp_path / "private.json", tmp_path / "pipe"
    private.touch(0o600)
    plan.save(private)
    assert private.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        plan.save(pipe)
        assert reader.read() == plan.to_json()
    assert pipe.is_fifo() and sorted(tmp_path.iterdir()) == [pipe, private]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plan: plan.save(None), "named by a path"),
        (lambda plan: fk.Plan.load(plan.graph, "plan.json"), "named by a path"),
        (lambda plan: fk.Plan.load(12345, plan.graph), "named by a path"),
        (lambda plan: fk.Plan.from_json(Path("plan.json"), plan.graph), "Plan.load takes a path"),
        (lambda plan: fk.Plan.from_json(plan.to_json(), plan.graph, devices="cpu"), "is a mapping"),
    ],
)
def test_arguments_of_the_wrong_kind_are_explained(plan, call, message):
    with pytest.raises(fk.PlanError, match=message):
        call(plan)
