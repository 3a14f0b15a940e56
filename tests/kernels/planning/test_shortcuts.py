"""What keeps planning quick gives the same as the plain way."""

import random

import numpy as np
import pytest
from random_programs import random_network, random_program
from running import seeds

import fusion_kernels as fk
from fusion_kernels.graph.excerpt import Excerpt
from fusion_kernels.planning.groups import GroupGraph, merged
from fusion_kernels.planning.merging import Merging
from fusion_kernels.schedules.group import Schedule
from fusion_kernels.schedules.reach import Reach
from fusion_kernels.schedules.sections import UnschedulableError
from fusion_kernels.targets.emit import emit


def outcomes(plan, seed):
    """The text or the refusal of some runs of nodes."""
    rng, graph, machine, found = random.Random(seed), plan.graph, plan.options.machine(plan.device), []
    for _ in range(6 if graph.kernels else 0):
        first = rng.randrange(len(graph.kernels))
        try:
            kernels = Schedule(graph, graph.kernels[first : first + rng.choice([2, 6, 20])], machine).kernels
            found.append([emit(kernel, "k", machine.target, {}).text for kernel in kernels])
        except UnschedulableError as error:
            found.append((error.rule, error.nodes, error.reason))
    return found


def reductions(seed):
    """Reductions of each other over any axes, through views."""

    def function(x):
        rng, values = random.Random(seed), [x]
        for _ in range(14):
            a, b, axes = rng.choice(values[-3:]), rng.choice(values), rng.sample(range(4), rng.randint(1, 2))
            moves = (
                a.sum(tuple(axes), keepdims=True) + b,
                np.expand_dims(a.max(tuple(axes)), tuple(axes)),
                a.transpose(2, 1, 0, 3) * b,
                np.roll(a, 1, axes[0]) - b,
                a[::-1] + b,
                a * b,
            )
            values.append(rng.choice(moves))
        return values[-3:]

    return function, (np.ones((4, 1, 4, 6), np.float32),)


@pytest.mark.parametrize("program", [reductions, random_program])
@pytest.mark.parametrize("seed", seeds(10, 40))
def test_one_pass_finds_the_rows_that_lowering_each_root_does(program, seed, monkeypatch):
    function, args = program(seed)
    plan = fk.Plan(fk.trace(function, *args))
    quick = outcomes(plan, seed)
    monkeypatch.setattr(Reach, "needs", lambda self, name: None)
    assert quick == outcomes(plan, seed)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("seed", seeds(10, 40))
def test_a_core_makes_the_same_of_an_excerpt_as_of_the_whole_graph(seed, target, monkeypatch):
    function, args = random_network(seed)
    plan = fk.Plan(fk.trace(function, *args)).with_options(target=target)
    quick = outcomes(plan, seed)
    monkeypatch.setattr(Excerpt, "of", lambda graph, members: graph)
    assert quick == outcomes(plan, seed)


def test_a_merge_keeps_the_order_topological():
    def tangle(x):
        rng, values = random.Random(0), [x]
        for _ in range(80):
            values.append(rng.choice(values) + rng.choice(values))
        return values[1:]

    plan, rng = fk.Plan(fk.trace(tangle, np.ones(4))), random.Random(1)
    work = Merging(GroupGraph(plan.graph, plan.groups))
    while len(work.order) > 1:
        pair, order = set(rng.sample(work.order, 2)), work.order
        links = GroupGraph(plan.graph, [work.groups[place] for place in order])
        places = work.closed(pair)
        assert places == pair | {order[at] for at in links.between([order.index(one) for one in pair])}
        work.merge(places, min(pair), merged(plan.graph, [work.groups[place] for place in places]))
        links = GroupGraph(plan.graph, [work.groups[place] for place in work.order])
        assert all(later > at for at, own in enumerate(links.after) for later in own)
