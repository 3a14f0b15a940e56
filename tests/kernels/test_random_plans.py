import dataclasses
import random

import numpy as np
import pytest
from random_programs import copies, random_network, random_program
from running import TARGETS, assert_matches_numpy, seeds

import fusion_kernels as fk
from fusion_kernels.schedules import geometry, machine, rows
from fusion_kernels.schedules.scan import schedule as scans


def random_plan(plan, rng):
    """Some legal selections fused, and sometimes a group moved to another device."""
    kernels = plan.graph.kernels
    for _ in range(rng.choice([2, len(kernels), 2 * len(kernels)]) if kernels else 0):
        first = rng.randrange(len(kernels))
        nodes = (
            rng.sample(kernels, min(2, len(kernels))) if rng.random() < 0.3 else kernels[first : first + 4]
        )
        refusals = plan.check(nodes)
        if not refusals:
            plan = plan.fuse(nodes)
        elif refusals[0].nearest:
            plan = plan.fuse(refusals[0].nearest)
    if kernels and rng.random() < 0.4:
        plan = plan.place(rng.choice(kernels), rng.choice(fk.devices()))
    return plan


def tune_as_if_large(monkeypatch, rng):
    """The choices that large arrays get: many work-items, split rows, and stores past the cache."""
    items, chunks = rng.choice([2, 7]), rng.choice([1, 2, 3])
    monkeypatch.setattr(machine.Machine, "cpu_items", lambda self, operations: items)
    monkeypatch.setattr(machine.Machine, "streams", lambda self, moved_bytes: self.is_cpu)
    monkeypatch.setattr(
        rows,
        "choose_geometry",
        lambda section: dataclasses.replace(geometry.choose_geometry(section), chunks=chunks, vectors=1),
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", seeds(10, 40))
def test_random_graphs_under_random_plans_match_numpy(seed, target, monkeypatch):
    function, args = random_program(seed)
    rng = random.Random(f"{seed} {target}")
    plan = fk.Plan(fk.trace(function, *args)).with_options(target=target)
    plan = fk.auto_plan(plan) if rng.random() < 0.2 else random_plan(plan, rng)
    assert fk.Plan.from_json(plan.to_json(), plan.graph) == plan
    if seed % 2:
        tune_as_if_large(monkeypatch, rng)
    program = plan.compile()
    assert_matches_numpy(program, function, *args, tolerance=1e-4, copies=copies)
    assert program.verify().failures == ()


def gradient_of(function, args):
    """Of the squares of its float results, by its first argument and by its weights."""

    def loss(*args):
        results = function(*(arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args))
        return sum((np.sum(r.astype(np.float32) ** 2) for r in results if r.dtype.kind == "f"), args[0].sum())

    return fk.grad(loss, argnums=(0, len(args) - 1))


def large_groups(plan, rng):
    """Everything, or the largest legal part of it, and then of what is left."""
    left = list(plan.graph.kernels)
    for _ in range(4):
        if left and (nodes := refusals[0].nearest if (refusals := plan.check(left)) else left):
            plan = plan.fuse(nodes)
            left = [name for name in left if name not in nodes]
        else:
            left = left[rng.randint(0, len(left)) :]
    return plan


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", seeds(3, 12))
def test_random_networks_and_their_gradients_under_random_plans(seed, target, monkeypatch):
    function, args = random_network(seed)
    print(function.source)
    rng, is_gradient = random.Random(f"{seed} {target}"), seed % 3 == 2
    if seed % 2:
        tune_as_if_large(monkeypatch, rng)
        monkeypatch.setattr(scans, "_block_length", lambda view, machine: 8 if view.width > 40 else None)
    plan = fk.Plan(fk.trace(gradient_of(function, args) if is_gradient else function, *args))
    plan = plan.with_options(target=target)
    plan = rng.choice([lambda plan, _: fk.auto_plan(plan), large_groups, large_groups, random_plan])(
        plan, rng
    )
    assert fk.Plan.from_json(plan.to_json(), plan.graph) == plan
    program = plan.compile()
    if not is_gradient:
        assert_matches_numpy(program, function, *args, tolerance=1e-4, copies=copies)
    assert program.verify().failures == ()
