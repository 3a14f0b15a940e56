import numpy as np
import pytest
from random_programs import random_program
from running import normal, seeds

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY

ENGINE = b"""
devices:
  engine: {peak: {float32: 1e15}, bandwidth: 1e14, link: 1e13, latency: 1e-7, launch: 1e-7}
rules: []
"""


def chain(x):
    return np.abs(x * 2 + 1) - 3


def smoothed(x):
    y = np.sin(x) ** 2.5
    return sum(np.roll(y, shift) for shift in range(1, 14))


def test_the_first_move_says_what_it_saves():
    x = normal(1000, 1000)
    plan = fk.Plan(fk.trace(chain, x))
    first = plan.suggest()[0]
    assert str(first) == "Fuse 4 nodes up to subtract_1: saves 3 launches and 24 MB."
    assert first.gain_s == pytest.approx(plan.predict().time_s - first.apply(plan).predict().time_s)
    assert first == plan.appraise("*")
    assert first.apply(plan).suggest() == ()


def test_a_ruinous_fusion_is_priced_as_a_loss_and_then_split():
    plan = fk.Plan(fk.trace(smoothed, normal(1 << 18)))
    loss = plan.appraise("*")
    assert loss.gain_s < 0 and "times the operations" in loss.reason
    first = plan.fuse("*").suggest()[0]
    assert first.kind == "split" and "fewer operations" in first.reason


def test_a_refused_selection_has_no_price():
    with pytest.raises(fk.FusionError, match="comes back"):
        fk.Plan(fk.trace(chain, normal(8))).appraise("multiply_1", "absolute_1")


def spread_out(a, b):
    table = a[:, None] * b
    return table - table.sum(0), (table - 1).max(1)


def test_a_cheap_producer_is_recomputed_and_not_stored():
    plan = fk.Plan(fk.trace(spread_out, normal(2000), normal(2000, seed=1)))
    (found,) = [one for one in plan.suggest(10) if one.kind == "recompute" and one.nodes == ("multiply_1",)]
    assert found.reason.startswith("saves 1 launch and ")
    assert found.apply(plan).recomputed == {"multiply_1"}


def test_the_automatic_plan_recomputes_for_groups_that_cannot_join():
    graph = fk.trace(spread_out, normal(1500), normal(1500, seed=1))
    plan = fk.auto_plan(fk.Plan(graph).place(["subtract_2", "max_1"], "cpu:1"))
    program = plan.compile()
    assert "multiply_1" in plan.recomputed and program.verify().ok
    assert all(transfer.moved_bytes <= 6000 for transfer in program.transfers)


def test_a_pinned_node_is_not_recomputed_on_another_device():
    plan = fk.Plan(fk.trace(spread_out, normal(1500), normal(1500, seed=1)))
    plan = plan.place("multiply_1", plan.device).place(["subtract_2", "max_1"], "cpu:1")
    assert "multiply_1" not in fk.auto_plan(plan).recomputed
    assert not any(one.kind == "recompute" and "multiply_1" in one.nodes for one in plan.suggest(10))
    assert "multiply_1" in fk.auto_plan(plan.unpin("multiply_1")).recomputed


def test_independent_small_kernels_get_queues_unless_the_user_set_them():
    def branches(*arrays):
        return [np.cumsum(np.sin(x)) for x in arrays]

    plan = fk.Plan(fk.trace(branches, *(normal(3000, dtype=np.float64, seed=n) for n in range(4))))
    (found,) = [one for one in plan.suggest(20) if one.kind == "queues"]
    assert found.apply(plan).options.queues > 1 and "beside others" in found.reason
    assert found.gain_s == pytest.approx(plan.predict().time_s - found.apply(plan).predict().time_s)
    assert fk.auto_plan(plan.with_options(queues=1), devices=["cpu"]).options.queues == 1


def test_a_faster_device_is_suggested_unless_the_nodes_are_pinned():
    engine = fk.Rules.from_yaml(ENGINE).devices["engine"]
    plan = fk.Plan(fk.trace(chain, normal(1000, 1000))).fuse("*")
    (move,) = plan.suggest(devices=[engine])
    assert move.title.endswith("to engine") and "times as fast there" in move.reason
    assert plan.place("*", "cpu").suggest(devices=[engine]) == ()


@pytest.mark.parametrize("seed", seeds(1, 40))
def test_following_the_advice_stays_right_and_ends(seed):
    function, args = random_program(seed)
    plan = fk.Plan(fk.trace(function, *args))
    for _ in range(2 * len(plan.groups) + 2):
        if not (found := plan.suggest()):
            break
        assert [one.gain_s for one in found] == sorted((one.gain_s for one in found), reverse=True)
        assert all(one.gain_s > 0 and one.reason and one.apply(plan) != plan for one in found)
        plan = found[0].apply(plan)
    else:
        pytest.fail("the advice goes round in circles")
    assert plan.compile().verify().ok


def test_the_limit():
    plan = fk.Plan(GALLERY["black_scholes"].graph("small"))
    assert len(plan.suggest(1)) == 1
    with pytest.raises(fk.PlanError, match="whole number"):
        plan.suggest(0)


def test_one_device_needs_no_list():
    plan, engine = fk.Plan(fk.trace(chain, normal(64))), fk.Rules.from_yaml(ENGINE).devices["engine"]
    assert plan.suggest(devices=engine) == plan.suggest(devices=[engine])
    with pytest.raises(fk.DeviceError, match="No device matches"):
        plan.suggest(devices=3)
