"""Plans of graphs that launch users' kernels: their choices, their files, and the automatic one."""

import json
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from captured_programs import SOURCE, N, buffer, bump_and_pick, kernels, numbers, scale_and_shift, users_queue

import fusion_kernels as fk

PAIR = ("bump_1", "pick_1")


@pytest.fixture
def assuming():
    plan = fk.Plan(bump_and_pick(numbers())).assume_independent("*").fuse("*")
    return plan.with_temporaries("x").with_options(specialise=False)


def test_temporaries_start_as_the_graphs_and_are_replaced():
    plan = fk.Plan(scale_and_shift()[0])
    assert plan.temporaries == {"tmp"}
    assert plan.with_temporaries("y").temporaries == {"y"}
    assert plan.with_temporaries("*").temporaries == {"tmp", "y"}
    assert plan.with_temporaries() != plan == plan.with_temporaries(["t*"])
    for wrong, message in (("x", "never written"), ("z*", "writes tmp, y"), (3, "by a string")):
        with pytest.raises(fk.PlanError, match=message):
            plan.with_temporaries(wrong)


def test_an_assumption_allows_a_fusion_and_cannot_be_taken_from_under_it():
    plan = fk.Plan(bump_and_pick(numbers()))
    assert [refusal.rule for refusal in plan.check("*")] == ["unproven"]
    assumed = plan.assume_independent("pick_1", "bump_1")
    assert assumed.assumptions == (PAIR,)
    assert assumed != plan == assumed.without_assumptions("pick_1") == assumed.without_assumptions()
    with pytest.raises(fk.FusionError, match="unproven"):
        assumed.fuse("*").without_assumptions()
    with pytest.raises(fk.PlanError, match="two or more"):
        plan.assume_independent("pick_1")


def test_a_plan_defaults_to_the_recorded_device(monkeypatch):
    graph = scale_and_shift()[0]
    monkeypatch.setenv("FUSION_EXPLORER_DEVICE", "cpu:1")
    assert fk.Plan(graph).device == graph.device != fk.Plan(fk.trace(np.exp, np.ones(3))).device


def test_a_plan_is_pickled_with_its_choices(assuming):
    assert pickle.loads(pickle.dumps(assuming)).to_json() == assuming.to_json()


def test_a_file_of_version_2_opens_whole_and_at_another_size(assuming):
    path = Path(__file__).with_name("version_2.json")
    assert fk.Plan.load(path, assuming.graph) == assuming
    assert fk.Plan.load(path, bump_and_pick(numbers(77))).to_json() == path.read_text()


def test_version_1_is_written_unless_a_choice_needs_more():
    plain, marked = (fk.Plan(scale_and_shift(temporary=each)[0]) for each in (False, True))
    plans = [plain, plain.with_options(specialise=False), marked, marked.with_temporaries()]
    assert [json.loads(plan.to_json())["version"] for plan in plans] == [1, 2, 2, 2]
    assert [fk.Plan.from_json(plan.to_json(), plan.graph) for plan in plans] == plans
    assert fk.Plan.from_json(plain.to_json(), marked.graph).temporaries == {"tmp"}


def test_an_assumption_does_not_outlive_its_source(assuming):
    edited = bump_and_pick(numbers(), SOURCE.replace("x[index[I]]", "x[index[I] / 2]"))
    with pytest.raises(fk.PlanError, match=r"bump_1 and pick_1 changed.*partial=True"):
        fk.Plan.from_json(assuming.to_json(), edited)
    kept = fk.Plan.from_json(assuming.to_json(), edited, partial=True)
    assert (kept.assumptions, len(kept.groups), kept.temporaries) == ((), 2, {"x"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temporaries": ["index"]}, "index among its temporaries"),
        ({"temporaries": [1]}, "list of names"),
        ({"assumptions": []}, "unproven"),
        ({"assumptions": [{"independent": ["bump_1"], "sources": []}]}, "not two of its kernels"),
        ({"assumptions": [{"independent": PAIR, "sources": [1, 2]}]}, "a digest for each"),
        ({"version": 1}, "unknown key"),
    ],
)
def test_a_damaged_plan_names_its_fault(assuming, change, message):
    with pytest.raises(fk.PlanError, match=message):
        fk.Plan.from_json(json.dumps(json.loads(assuming.to_json()) | change), assuming.graph)


def test_auto_plan_joins_a_chain_of_eight():
    stages = [buffer(numbers()) for _ in range(9)]
    with fk.capture() as recording:
        for first, second in pairwise(stages):
            kernels()["scale"](users_queue(), (N,), None, first, second, np.int32(3))
    assert len(fk.auto_plan(recording.graph(temporaries=stages[1:-1])).groups) == 1


def test_auto_plan_does_not_compute_a_convolution_again_for_every_row_of_a_product():
    source = """
    __kernel void convolve(__global const int *x, __global int *tmp) {
        int i = get_global_id(0), sum = 0;
        for (int k = 0; k < 25; k++) sum += x[i + k] * (k + 1);
        tmp[i] = sum;
    }
    __kernel void product(__global const int *tmp, __global const int *w, __global int *y) {
        int row = get_global_id(0), sum = 0;
        for (int k = 0; k < 1024; k++) sum += tmp[k] * w[row * 1024 + k];
        y[row] = sum;
    }"""
    x, tmp, w, y = (buffer(numbers(n)) for n in (N + 24, N, 256 * N, 256))
    with fk.capture() as recording:
        kernels(source)["convolve"](users_queue(), (N,), None, x, tmp)
        kernels(source)["product"](users_queue(), (256,), None, tmp, w, y)
        kernels()["bump"](users_queue(), (256,), None, y)
    plan = fk.Plan(recording.graph(temporaries=[tmp]))
    assert plan.check("*") == ()
    assert [group.nodes for group in fk.auto_plan(plan).groups] == [("convolve_1",), ("product_1", "bump_1")]
