import dataclasses
import pickle

import numpy as np
import pytest
from running import assert_matches_numpy, normal

import fusion_kernels as fk
from fusion_kernels.planning.groups import Group
from fusion_kernels.planning.legality import group_refusals


def activation(x):
    return np.tanh(x) * x


def block(x, w):
    return np.exp(activation(x * w)) + 1


@pytest.fixture
def plan():
    return fk.Plan(fk.trace(block, normal(8, 40), normal(40)))


def groups(plan):
    return [group.nodes for group in plan.groups]


def test_a_new_plan_has_one_kernel_for_each_operation(plan):
    assert groups(plan) == [(name,) for name in plan.graph.kernels]
    assert [launch.nodes for launch in plan.compile().launches] == groups(plan)


def test_edits_return_new_plans_and_split_undoes_fuse(plan):
    fused = plan.fuse("multiply_1", "activation/*")
    assert groups(fused)[0] == ("multiply_1", "activation/tanh_1", "activation/multiply_1")
    assert len(plan.groups) == 5
    assert fused != plan == fused.split("multiply_1")


def test_fusing_a_member_takes_its_whole_group(plan):
    assert len(plan.fuse("exp_1", "add_1").fuse("activation/multiply_1", "exp_1").groups[-1].nodes) == 3


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("exp_2", "Did you mean exp_1"),
        ("nothing/*", "No kernel"),
        ("x", "not a kernel"),
        (3, "string"),
        ([], "No nodes"),
    ],
)
def test_a_pattern_that_matches_nothing_is_an_error(plan, pattern, message):
    with pytest.raises(fk.PlanError, match=message):
        plan.fuse(pattern)


def test_a_gap_is_refused_with_the_selection_that_fills_it(plan):
    (refusal,) = plan.check("multiply_1", "exp_1")
    assert (refusal.rule, refusal.nodes) == ("cycle", ("activation/tanh_1", "activation/multiply_1"))
    assert len(plan.fuse(refusal.nearest).groups) == 2
    with pytest.raises(fk.FusionError) as caught:
        plan.fuse("multiply_1", "exp_1")
    assert pickle.loads(pickle.dumps(caught.value)).refusals == (refusal,)


def test_a_cycle_through_another_group_is_refused():
    plan = fk.Plan(fk.trace(lambda a, b: (np.exp(a + 1), np.sin(b * 2)), normal(4), normal(4, seed=1)))
    assert [r.rule for r in plan.fuse("add_1", "sin_1").check("multiply_1", "exp_1")] == ["cycle"]


def test_every_refusal_is_reported(plan):
    other = next(device for device in fk.devices() if device != plan.device)
    assert [r.rule for r in plan.place("exp_1", other).check("multiply_1", "exp_1")] == ["cycle", "device"]


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (lambda x: x - x.sum(0) - x.max(1, keepdims=True), "different-rows"),
        (lambda x: np.exp(x.sum(1)).max(), "nested-reduction"),
    ],
)
def test_reductions_that_share_no_rows_are_refused(function, rule):
    x = normal(20, 20)
    plan = fk.Plan(fk.trace(function, x))
    (refusal,) = plan.check("*")
    assert (refusal.rule, set(refusal.nodes)) == (rule, {"sum_1", "max_1"})
    assert_matches_numpy(plan.fuse(refusal.nearest).compile(), function, x)
    assert_matches_numpy(fk.auto_plan(plan).compile(), function, x)


def test_a_kernel_that_would_explode_is_refused():
    def function(x):
        for level in range(16):
            x = x[: -(2**level)] * x[2**level :]
        return x

    plan = fk.Plan(fk.trace(function, normal(2**16 + 5)))
    assert [refusal.rule for refusal in plan.check("*")] == ["size"]


def test_too_many_arguments_are_refused_and_auto_plan_stays_under_the_limit():
    count = fk.devices()[0].max_argument_bytes // 8 + 12
    plan = fk.Plan(fk.trace(sum, [normal(4, seed=seed) for seed in range(count)]), "cpu")
    assert [refusal.rule for refusal in plan.check("*")] == ["arguments"]
    assert fk.auto_plan(plan).compile().verify().ok


def test_float64_is_refused_on_a_device_without_it():
    plan = fk.Plan(fk.trace(np.exp, normal(4, dtype=np.float64)))
    group = Group(plan.graph.kernels, dataclasses.replace(plan.device, has_float64=False))
    assert [refusal.rule for refusal in group_refusals(plan.graph, group, plan.options)] == ["float64"]


@pytest.mark.parametrize("options", [{"stricter": True}, {"strict": "yes"}, {"target": "tpu"}])
def test_bad_options_are_errors(plan, options):
    with pytest.raises(fk.PlanError, match=next(iter(options))):
        plan.with_options(**options)


def test_auto_plan_fuses_a_chain_and_keeps_placements(plan):
    other = next(device for device in fk.devices() if device != plan.device)
    assert len(fk.auto_plan(plan.graph).groups) == 1
    assert [group.device for group in fk.auto_plan(plan.place("add_1", other)).groups] == [plan.device, other]


def test_auto_plan_does_not_repeat_costly_work_for_every_row():
    graph = fk.trace(lambda m, v: m * np.exp(np.sin(v) ** np.tanh(v)), normal(4096, 1024), normal(1024))
    assert groups(fk.auto_plan(fk.Plan(graph, "cpu")))[-1] == ("multiply_1",)
