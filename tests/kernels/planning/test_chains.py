"""Automatic plans for graphs with contractions and scans."""

import itertools

import numpy as np
import pytest
from running import TARGETS, normal

import fusion_kernels as fk
from fusion_kernels.planning.steps import Steps
from fusion_kernels.targets.emit import emit

pytestmark = pytest.mark.parametrize("target", TARGETS)


def layers(*widths):
    pairs = enumerate(itertools.pairwise(widths))
    return [x for n, (a, b) in pairs for x in (normal(a, b, seed=n) * a**-0.5, normal(b, seed=n) / 8)]


def mlp(x, weights):
    for w, b in zip(weights[:-2:2], weights[1::2], strict=False):
        x = np.tanh(x @ w + b)
    return x @ weights[-2] + weights[-1]


def step(weights, means, squares, count, points, *, head=lambda y: y, skips=False):
    x = points[fk.random_integers(count, len(points), 960)]
    loss, slopes = fk.value_and_grad(lambda weights: np.mean(head(mlp(np.sin(x), weights)) ** 2))(weights)
    is_good = np.all([np.isfinite(slope).all() for slope in slopes]) if skips else True
    for w, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope * slope - square)
        w -= np.where(is_good, 0.01 * mean / (np.sqrt(square) + 1e-8), 0)
    count += 1
    return loss


def planned(target, function, *args):
    plan = fk.auto_plan(fk.Plan(fk.trace(function, *args)).with_options(target=target))
    assert fk.Plan.from_json(plan.to_json(), plan.graph) == plan  # Loading checks that it is legal.
    return plan


def planned_step(target, widths, **options):
    state = [layers(*widths), layers(*widths), [w * w for w in layers(*widths)], np.zeros((), np.int32)]
    return planned(target, lambda *args: step(*args, **options), *state, normal(500, widths[0]))


def products(plan):
    return [sum(plan.graph[name].op == "matmul" for name in group.nodes) for group in plan.groups]


def test_narrow_layers_are_chains_and_wide_ones_keep_their_epilogues(target):
    assert products(planned(target, mlp, normal(999, 3), layers(3, 64, 64, 64, 3))) == [4]
    plan = planned(target, mlp, normal(2000, 3), layers(3, 32, 32, 600, 600, 600, 32, 3))
    assert products(plan) == [3, 1, 1, 2]
    assert [plan.graph[name].op for name in plan.groups[1].nodes] == ["matmul", "add", "tanh"]


def test_a_training_step_is_one_group_that_needs_no_range_check(target):
    plan = planned_step(target, (3, *[16] * (2 if target else 12), 2))
    program = plan.compile()
    assert len(plan.groups) == 1
    assert len(program.launches) <= 4
    assert not any("status" in launch.source for launch in program.launches)
    assert program.verify().failures == ()


def test_updates_of_more_layers_than_a_launch_has_arguments(target):
    plan = planned_step(target, (3, *[8] * 20, 2))
    (run,) = Steps(plan).steps
    for kernel in run.schedule.kernels:
        source = emit(kernel, "step", run.schedule.subgraph.machine.target, run.schedule.in_place)
        assert 8 * len(source.buffers) <= plan.device.max_argument_bytes


def test_a_check_of_all_gradients_cuts_after_the_backward_pass(target):
    plan = planned_step(target, (3, 16, 16, 2), skips=True)
    assert products(plan)[0] == 8
    assert len(plan.groups) <= 3
    assert plan.compile().verify().failures == ()


@pytest.mark.parametrize(("samples", "expected"), [(32, [8]), (480, [3, 0, 5])])
def test_only_a_long_scan_cuts_a_chain(target, samples, expected):
    def rendered(y):
        clear = np.exp(-(y[:, 0].reshape(-1, samples) ** 2))
        return (np.cumprod(clear, axis=1) * y[:, 1].reshape(-1, samples)).sum(axis=1)

    plan = planned_step(target, (3, 16, 16, 2), head=rendered)
    assert products(plan) == expected
    assert plan.compile().verify().failures == ()


def test_a_mean_over_the_batch_cuts_a_chain(target):
    def network(x, first, second):
        h = mlp(x, first)
        return mlp(h - h.mean(axis=0), second)

    assert products(planned(target, network, normal(999, 3), layers(3, 16, 16), layers(16, 16, 4))) == [2, 2]


def test_what_many_rows_share_is_computed_before_the_chain(target):
    def network(rays, depths, weights):
        for _ in range(12):
            rays = np.sin(rays) + np.cos(rays[:, ::-1])
        return mlp((rays[:, None] * depths[:, None]).reshape(-1, 3), weights)

    plan = planned(target, network, normal(500, 3), normal(64), layers(3, 8, 8, 1))
    assert products(plan)[-1] == 3
    assert not any(plan.graph[name].op == "sin" for name in plan.groups[-1].nodes)
