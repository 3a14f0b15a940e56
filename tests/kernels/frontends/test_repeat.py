import math
import pickle

import numpy as np
import pytest
from repeated_steps import CASES, descent, diffusion, leapfrog, leaves, nested, random_loops, unused
from running import normal

import fusion_kernels as fk
from fusion_kernels.graph.evaluate import evaluate, host_values, step_totals

U, V = normal(8), normal(16)[8:]


def evaluated(graph, *args):
    values = evaluate(graph, graph.signature.bind(args, {}))
    return graph.signature.results([values[name] for name in graph.outputs], args, {})


@pytest.mark.parametrize("function", CASES)
def test_one_graph_is_the_python_loop_for_any_count(function):
    graph = fk.trace(function, U, V, 2)
    assert len(fk.trace(function, U, V, 10**9, static="n").kernels) == len(graph.kernels)
    for n in (0, 1, 2, 5):
        for ours, theirs in zip(
            *map(leaves, (evaluated(graph, U, V.copy(), n), function(U, V.copy(), n))), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)
            assert n == 0 or np.asarray(ours).dtype == np.asarray(theirs).dtype


def test_random_loops_evaluate_like_python():
    u, v = np.arange(16, dtype=np.int32).reshape(2, 8) ** 2
    for seed in range(40):
        function = random_loops(seed)
        np.testing.assert_array_equal(evaluated(fk.trace(function, u, v, 1), u, v, 3), function(u, v, 3))


def test_outside_a_trace_it_is_a_loop_that_leaves_its_arguments():
    def step(state):
        state[0][:] += 1
        return state[0], state[1] * 2

    x = np.zeros(2)
    y, k = fk.repeat(step, (x, 1), 70)
    assert (x.tolist(), y.tolist(), k) == ([0, 0], [70, 70], 2**70)


def test_the_graph_records_its_loops():
    graph = pickle.loads(pickle.dumps(fk.trace(nested, U, V, 2)))
    assert [(loop.name, loop.parent) for loop in graph.loops] == [
        ("repeat.0", None),
        ("repeat.0/outer/repeat", "repeat.0"),
        ("repeat.1", None),
    ]
    assert step_totals(graph, host_values(graph, [U, V, 5])) == {
        "repeat.0": 5,
        "repeat.0/outer/repeat": 10,
        "repeat.1": 2,
    }


def test_nothing_needless_is_in_a_step():
    for function, ops in ((leapfrog, ["roll", "subtract"]), (unused, ["add", "multiply"])):
        graph = fk.trace(function, U, V, 2)
        assert [graph[name].op for name in graph.kernels if name in graph.loop_of] == ops


def test_fusion_stops_at_the_border():
    plan = fk.Plan(fk.trace(diffusion, U, V, 2))
    (refusal,) = plan.check("*")
    assert refusal.rule == "loop" and plan.fuse(refusal.nearest) == plan.fuse("repeat/*")
    assert [each.rule for each in plan.check("multiply_1", "add_1")] == ["cycle"]
    automatic = fk.auto_plan(plan)
    assert [group.nodes[0] in plan.graph.loop_of for group in automatic.groups] == [False, True, False]
    assert (
        fk.Plan.from_json(automatic.to_json(), fk.trace(diffusion, U[:4], V[:4], 9)).groups
        == automatic.groups
    )


def test_products_in_a_step_are_fused_apart_from_those_around_it():
    def function(x, w):
        return fk.repeat(lambda h: np.tanh(h @ w) @ w, x @ w, 3) @ w

    plan = fk.auto_plan(fk.trace(function, normal(256, 16), normal(16, 16)))
    assert sum(group.nodes[0] in plan.graph.loop_of for group in plan.groups) == 1
    assert not any(plan.check(group.nodes) for group in plan.groups)


def test_a_gradient_works_in_a_step_and_is_refused_through_one():
    np.testing.assert_allclose(evaluated(fk.trace(descent, U, V, 1), U, V, 3), V + (U - V) * 0.75**3, 1e-5)

    def loss(w):  # The weight reaches the first array only in the second step.
        return fk.repeat(lambda s: (s[0] + s[1], s[1] * w), (V, V), 3)[0].sum() + w.sum()

    with pytest.raises(fk.TraceError, match=r"fk\.repeat.*\n.*\nUse a Python loop"):
        fk.trace(fk.grad(loss), U)
    beside = fk.trace(fk.grad(lambda w, x: (w * fk.repeat(lambda y: y * 2, x, 3)).sum()), U, V)
    np.testing.assert_array_equal(evaluated(beside, U, V), 8 * V)


def writes_outside(x):
    out = np.zeros(8)

    def step(y):
        out[0] += 1
        return y + out[0]

    return fk.repeat(step, x, 3)


def rebinds(x):
    t = x * 2

    def step(y):
        nonlocal t
        t = t + 1
        return y + t

    return fk.repeat(step, x, 3)


def leaks(x):
    seen = []
    return fk.repeat(lambda y: seen.append(y + 1) or seen[-1], x, 3), seen


def writes_an_alias(x):
    def step(state):
        state[0][0] += 1
        both = state[0] + state[1]
        return both, both

    return fk.repeat(step, (x, x), 3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (writes_outside, "not a part of its state"),
        (rebinds, "a nonlocal variable"),
        (leaks, "used after the loop"),
        (writes_an_alias, "also held elsewhere"),
        (lambda x: fk.repeat(lambda y: y[1:], x, 3), r"`state` is float32\[8\] before .* float32\[7\] after"),
        (lambda x: fk.repeat(lambda y: y * np.float64(2), x, 3), r"float64\[8\] after"),
        (lambda x: fk.repeat(lambda s: s[0], (x, x), 3), "is a tuple of"),
        (lambda x: fk.repeat(lambda y: None, x, 3), "None after"),
        (lambda x: fk.repeat(lambda s: (s[0], "b"), (x, "a"), 3), "`state.1` is 'a'"),
        (lambda x: fk.repeat(lambda s: (s[0] * math.sin(s[1]), s[1] + 1), (x, 0.0), 3), "changes with"),
        (lambda x: fk.repeat(lambda s: (s[0] if s[1] else -s[0], s[1] + 1), (x, 0), 3), "changes with"),
        (lambda x: x[: fk.repeat(lambda i: i + 1, 0, 3)], "changes with"),
        (lambda x: fk.repeat(lambda y: y, x, x.argmax()), "depends on the data"),
    ],
)
def test_what_a_loop_cannot_hold_is_refused(function, message):
    with pytest.raises(fk.TraceError, match=message):
        fk.trace(function, U)


@pytest.mark.parametrize("n", [-1, 2.0, True, None])
def test_a_count_is_a_whole_number(n):
    for call in (leapfrog, lambda *args: fk.trace(leapfrog, *args)):
        with pytest.raises(fk.ArgumentError, match="integer from 0 up"):
            call(U, V, n)


def test_a_scalar_keeps_its_type_in_every_step():
    graph = fk.trace(lambda x, n: fk.repeat(lambda s: (s[0] * 2 ** s[1], s[1] - 1), (x, 1), n)[0], U, 1)
    np.testing.assert_array_equal(evaluated(graph, U, 2), 2 * U)
    with pytest.raises(fk.ArgumentError, match=r"gives 0\.5"):
        evaluated(graph, U, 3)
