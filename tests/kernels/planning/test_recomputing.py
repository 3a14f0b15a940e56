import json
import random

import numpy as np
import pytest
from random_programs import copies, random_program
from running import TARGETS, assert_matches_numpy, normal, seeds

import fusion_kernels as fk

X = normal(48, 40)
SCALE = "__kernel void scale(__global float *a) { a[get_global_id(0)] *= 2; }"


def centred(x):
    y = np.abs(x) + 1
    return y - y.sum()


@pytest.fixture(scope="module")
def stored():
    return fk.Plan(fk.trace(centred, X)).fuse("absolute_1", "add_1", "sum_1")


def rules(edit):
    with pytest.raises(fk.FusionError) as caught:
        edit()
    return [refusal.rule for refusal in caught.value.refusals]


def test_a_recomputed_value_is_not_stored(stored):
    plan = stored.recompute("absolute_1", "add_1")
    assert plan.groups == stored.groups and plan != stored
    assert plan.recomputed == {"absolute_1", "add_1"}
    before, after = (sum(one.moved_bytes for one in each.compile().launches) for each in (stored, plan))
    assert before - after == X.nbytes
    assert_matches_numpy(plan.compile(), centred, X)
    assert plan.store("add_1").recomputed == {"absolute_1"}
    assert plan.store() == stored


def test_a_group_that_nobody_needs_is_not_launched():
    plan = fk.Plan(fk.trace(centred, X)).recompute("absolute_1", "add_1")
    assert [launch.name for launch in plan.compile().launches] == ["sum_1", "subtract_1"]


def test_only_the_operands_travel_to_another_device(stored):
    plan = stored.recompute("absolute_1", "add_1").place("subtract_1", fk.devices()[-1])
    program = plan.compile()
    assert "add_1" not in [transfer.node for transfer in program.transfers]
    assert_matches_numpy(program, centred, X)


def test_an_argument_is_not_overwritten_before_it_is_read_again():
    def bumped(x):
        y = x * 2
        x += 1
        return y - x.sum()

    plan = fk.Plan(fk.trace(bumped, X.copy()))
    for nodes in (["multiply_1"], ["add_1"], ["multiply_1", "add_1"]):
        assert_matches_numpy(plan.recompute(nodes).compile(), bumped, X.copy())
    donating = fk.Plan(fk.trace(centred, X)).recompute("add_1").compile(donate="x")
    np.testing.assert_allclose(donating(fk.to_device(X)).get(), centred(X), rtol=1e-5)


def test_a_multiply_add_has_the_same_bits_in_every_kernel():
    def largest(x, w):
        y = x * w + 0.1
        return y == y.max(axis=1, keepdims=True)

    w = normal(48, 40, seed=1)
    plan = fk.Plan(fk.trace(largest, X, w)).fuse("multiply_1", "add_1", "max_1").recompute("add_1")
    assert plan.compile()(X, w).sum(axis=1).tolist() == [1] * 48


def test_what_could_differ_between_kernels_is_refused(stored):
    with pytest.raises(fk.FusionError, match="sum_1 cannot be recomputed") as caught:
        stored.recompute("*")
    assert stored.recompute(caught.value.refusals[0].nearest).recomputed == {
        "absolute_1",
        "add_1",
        "subtract_1",
    }
    plan = fk.Plan(fk.trace(lambda x: (y := np.arctan(x) * 2) == y.max(), X))
    assert rules(lambda: plan.recompute("arctan_1")) == ["recompute"]
    assert plan.recompute("multiply_1").recomputed
    plan = fk.Plan(fk.trace(lambda x, i: x[i] + 1, X, np.arange(3)))
    assert rules(lambda: plan.recompute("gather_1")) == ["recompute"]


def test_a_loops_border_is_not_crossed():
    def iterated(x):
        w = np.abs(x)
        return fk.repeat(lambda u: (v := u * 0.5) + w - v.mean(), x, 3)

    plan = fk.Plan(fk.trace(iterated, X))
    assert set(rules(lambda: plan.recompute("absolute_1"))) == {"loop"}
    assert_matches_numpy(plan.recompute("*multiply_1", "*add_1").compile(), iterated, X)


def test_memory_that_a_users_kernel_overwrites_is_not_read_again():
    scale = fk.kernel(SCALE)

    def mixed(x):
        y = x + 1
        z = np.abs(y)
        scale((y.size,), None, y)
        return z + y

    plan = fk.Plan(fk.trace(mixed, X))
    for node in ("absolute_1", "add_1", "scale_1"):
        assert set(rules(lambda node=node: plan.recompute(node))) == {"recompute"}


def test_an_edit_that_makes_a_kernel_too_large_is_refused():
    n = fk.devices()[0].max_argument_bytes // 8 - 28

    def summed(*parts):
        return sum(parts[1:n], parts[0]) * 2 - sum(parts[n + 1 :], parts[n])

    plan = fk.Plan(fk.trace(summed, *(normal(8, seed=seed) for seed in range(2 * n))))
    adds = [name for name in plan.graph.kernels if name.startswith("add")]
    plan = plan.fuse(adds[: n - 1]).fuse(adds[n - 1 :]).recompute(adds)
    assert rules(lambda: plan.recompute("multiply_1")) == ["arguments"]


def test_a_file_keeps_what_is_recomputed(stored):
    plan = stored.recompute("add_1")
    document = json.loads(plan.to_json())
    assert (document["version"], document["recomputed"]) == (2, ["add_1"])
    assert "recomputed" not in stored.to_json()
    assert fk.Plan.from_json(plan.to_json(), fk.trace(centred, normal(5, 3))).recomputed == {"add_1"}
    for names, message in ((["nothing"], "not among"), ("add_1", "damaged"), (["sum_1"], "cannot be")):
        with pytest.raises(fk.PlanError, match=message):
            fk.Plan.from_json(json.dumps({**document, "recomputed": names}), plan.graph)
    changed = fk.trace(lambda x: (y := np.sin(x) + 1) - y.sum(), X)
    assert not fk.Plan.from_json(plan.to_json(), changed, partial=True).recomputed


@pytest.mark.parametrize("seed", seeds(4, 60))
def test_random_plans_that_recompute_match_numpy(seed):
    function, args = random_program(1000 + seed)
    rng = random.Random(seed)
    plan = fk.Plan(fk.trace(function, *args))
    plan = plan.with_options(target=TARGETS[seed % 2], queues=rng.choice([1, 3]))
    kernels = plan.graph.kernels
    for _ in range(2 * len(kernels)):
        first = rng.randrange(len(kernels))
        if rng.random() < 0.5:
            if not plan.check(nodes := kernels[first : first + 3]):
                plan = plan.fuse(nodes)
            continue
        try:
            plan = (
                plan.recompute(kernels[first]) if rng.random() < 0.9 else plan.place(kernels[first], "cpu:1")
            )
        except fk.FusionError as error:
            assert error.refusals[0].rule in ("recompute", "size")
    assert fk.Plan.from_json(plan.to_json(), plan.graph) == plan
    assert_matches_numpy(plan.compile(), function, *args, tolerance=1e-4, copies=copies)
