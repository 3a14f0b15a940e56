"""Hand-written kernels and array operations in one launch."""

import pickle
import random

import numpy as np
import pyopencl as cl
import pytest
from mixed_kernels import assert_owns_its_memory, k
from running import TARGETS, assert_matches_numpy, assert_same, check_fused, normal, seeds

import fusion_kernels as fk

N = 256


def sandwich(x, a):
    t = np.exp(x) + 1
    y = np.sin(x)
    k.axpy(x.size, None, a, t, y, x.size)
    return np.maximum(y, 0.5) * a


def stencil(x):
    y = np.empty_like(x)
    k.blur(x.size, None, np.tanh(x) * 2, y, x.size)
    return y - x


def two_dimensions(x, bias):
    y = np.empty_like(x)
    k.ramp(x.shape[::-1], None, x + bias, y, x.shape[1])
    return y * bias


def tiled(a, b, bias):
    c = np.empty_like(a)
    k.product(a.shape, (4, 4), a, b, c, len(a))
    return np.maximum(c + bias, 0)


def through_local_memory(x):
    y = np.empty_like(x)
    k.mirror(x.size, 16, x * 3, y, cl.LocalMemory(64))
    return y + x


def on_a_view(x):
    y = np.empty(x.shape[::-1], x.dtype)
    k.twice(x.size, None, x.T, y)
    return y + 1


def after_a_reduction(x):
    y = np.empty(len(x), x.dtype)
    k.twice(len(x), None, x.var(axis=1), y)
    return y + x.argmax(axis=1).astype(x.dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("function", "args"),
    [
        (sandwich, (normal(N + 3), 0.5)),
        (stencil, (normal(N),)),
        (two_dimensions, (normal(12, 20), normal(20))),
        (tiled, (normal(16, 16), normal(16, 16, seed=1), normal(16))),
        (through_local_memory, (normal(N),)),
        (on_a_view, (normal(12, 20),)),
        (after_a_reduction, (normal(24, 300),)),
    ],
)
def test_one_launch_whose_only_store_is_the_result(function, args, target):
    program = check_fused(function, *args, target=target)
    (launch,) = program.launches
    graph = program.plan.graph
    in_memory = {name for name, place in launch.residence.items() if place == "global"}
    assert in_memory - set(graph.inputs) == set(graph.outputs)
    assert program.verify().ok


def test_a_dependence_across_work_groups_is_refused_with_both_lines():
    def f(x):
        y = np.empty_like(x)
        k.mirror(N, 16, x, y, cl.LocalMemory(64))
        return y[::-1] + 1

    (refusal,) = fk.Plan(fk.trace(f, normal(N))).check("*")
    assert refusal.rule == "dependence"
    assert "return y[::-1] + 1" in refusal.reason
    assert "y[ID] = tile[" in refusal.reason


C_TYPES = {"?": "uchar", "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int"}
C_TYPES |= {"u4": "uint", "i8": "long", "u8": "ulong", "f2": "half", "f4": "float", "f8": "double"}


def test_every_dtype():
    moves = dict.fromkeys(C_TYPES, "y[i] = x[i]") | {"f2": "vstore_half(vload_half(i, x), i, y)"}
    source = "".join(
        f"__kernel void move{number}(__global const {name} *x, __global {name} *y) "
        f"{{ int i = get_global_id(0); {moves[code]}; }}\n"
        for number, (code, name) in enumerate(C_TYPES.items())
    )
    kernels = [fk.kernel(source, f"move{number}") for number in range(len(C_TYPES))]

    def f(arrays, scalars):
        results = []
        for move, x, s in zip(kernels, arrays, scalars, strict=True):
            y = np.empty_like(x)
            move(x.size, None, x * x + s, y)
            results.append(y * x)
        return results

    arrays = [np.abs(normal(N) * 9).astype(code) for code in C_TYPES]
    arrays[0] = normal(N) > 0
    (launch,) = check_fused(f, arrays, [x.dtype.type(3) for x in arrays]).launches
    assert list(launch.residence.values()).count("global") == 2 * len(arrays)


@pytest.mark.parametrize("target", TARGETS)
def test_float16_is_rounded_alike_outside_global_memory(target):
    thirds = fk.kernel("""__kernel void thirds(__global const half *x, __global half *y) {
        int i = get_global_id(0);
        vstore_half((vload_half(i, x) + vload_half(0, x + max(i - 1, 0))) * 0.3f, i, y);
    }""")

    def f(x):
        y = np.empty_like(x)
        thirds(N, None, x * 7, y)
        return y.astype(np.float32)

    (launch,) = check_fused(f, normal(N, dtype=np.float16), target=target, tolerance=0).launches
    assert (launch.residence["multiply_1"], launch.residence["empty_y_1"]) == ("recomputed", "private")


def test_jit_traces_again_for_another_size():
    jitted = fk.jit(sandwich)
    for size, a in ((N, 0.5), (N, 2.0), (N + 1, 2.0)):
        assert_matches_numpy(jitted, sandwich, normal(size), a)
    x = normal(N)
    np.testing.assert_allclose(jitted(fk.to_device(x), 0.5).get(), sandwich(x, 0.5), rtol=1e-5)


def test_the_automatic_plan_fuses_both_kinds():
    assert len(fk.auto_plan(fk.trace(sandwich, normal(N), 0.5)).groups) == 1


def test_a_saved_plan_applies_to_a_pickled_graph_of_another_size(tmp_path):
    fk.Plan(fk.trace(stencil, normal(N))).fuse("*").save(tmp_path / "plan.json")
    graph = pickle.loads(pickle.dumps(fk.trace(stencil, normal(100))))
    program = fk.Plan.load(tmp_path / "plan.json", graph).compile()
    assert len(program.launches) == 1
    assert_matches_numpy(program, stencil, normal(100))


@pytest.mark.parametrize("moved", ["axpy_1", "sin_1", "maximum_1"])
def test_placement(moved):
    program = fk.Plan(fk.trace(sandwich, normal(N), 0.5)).place(moved, fk.devices()[-1]).compile()
    assert_matches_numpy(program, sandwich, normal(N), 0.5)


def test_vectors_over_arrays_that_are_not_aligned():
    def f(x, y):
        k.quads(N // 4, None, x, y, (1, 2, 3, 4))

    x, y, expected = normal(N + 1)[1:], normal(N + 3)[3:], np.empty(N, np.float32)
    fk.Plan(fk.trace(f, x, y)).compile()(x, y)
    f(x, expected)
    np.testing.assert_array_equal(y, expected)


VIEWS = [
    *[lambda a: a] * 6,
    lambda a: a.reshape(4, 8),
    lambda a: a.reshape(4, 8).T,
    lambda a: a[::-1],
]


def random_views(rng, arrays, count):
    return [rng.choice(VIEWS)(array) for array in rng.sample(arrays, count)]


def random_step(rng, arrays, s):
    (a, b), one, other, n = (
        random_views(rng, arrays, 2),
        rng.choice(arrays),
        rng.choice(arrays),
        arrays[0].size,
    )
    steps = [
        lambda: arrays.append(one + other[::-1]),
        lambda: arrays.append(one * s),
        lambda: arrays.append(one.copy()),
        lambda: arrays.append(np.roll(one, 3)),
        lambda: arrays.append(np.zeros(n, np.float32)),
        lambda: arrays.append(np.ones_like(one)),
        lambda: np.subtract(one, other, out=one),
        lambda: one.__setitem__(slice(2, 9), other[:7]),
        lambda: k.twice(n, None, a, b),
        lambda: k.twice(n // 2, None, a, b, global_offset=rng.choice([0, 5])),
        lambda: k.twice(n // 2, None, one[: n // 2], one[n // 2 :]),
        lambda: k.bump(n, rng.choice([None, 8]), a, s),
        lambda: k.axpy(n + 8, None, s, a, b, rng.choice([n, n - 3])),
        lambda: k.plus(n, None, one, other, rng.choice(arrays)),
        lambda: k.swap(n, None, *rng.choice([(a, b), (one, other)])),
        lambda: k.evens(n, None, a, b),
        lambda: k.positives(n, None, a, b),
        lambda: k.blur(n, None, a, b, n),
        lambda: k.ramp((8, 4), None, a, b, 8),
        lambda: k.mirror(n, 8, a, b, cl.LocalMemory(32)),
        lambda: k.tangled(n, None, a, b),
    ]
    rng.choice(steps)()


def random_function(seed):
    """Kernels and array operations on a few arrays, their views and their copies. All numbers are whole."""

    def function(x, y, s):
        rng, arrays = random.Random(seed), [x, y]
        for _ in range(rng.randint(3, 9)):
            random_step(rng, arrays, s)
        return [arrays[-1] + 0, *random_views(rng, arrays, rng.randint(0, 2))]

    return function


def random_plan(plan, rng):
    kernels = plan.graph.kernels
    if not plan.check("*") and rng.random() < 0.6:
        return plan.fuse("*")
    for _ in kernels:
        first = rng.randrange(len(kernels))
        nodes = kernels[first : first + rng.randint(2, 5)]
        plan = plan if plan.check(nodes) else plan.fuse(nodes)
    return plan.place(rng.choice(kernels), rng.choice(fk.devices())) if rng.random() < 0.3 else plan


@pytest.mark.parametrize("seed", seeds(2, 8))
def test_random_functions_under_random_plans_match_plain_python(seed):
    function, rng = random_function(seed), random.Random(seed)
    args = np.rint(normal(32, seed=seed) * 3), np.rint(normal(32, seed=seed + 1) * 3)
    graph = fk.trace(function, *args, 2.0)
    assert_owns_its_memory(graph)
    plan = fk.Plan(graph).with_options(target=rng.choice(TARGETS))
    plan = fk.auto_plan(plan) if rng.random() < 0.2 else random_plan(plan, rng)
    ours = [rng.choice([np.copy, fk.to_device, lambda x: x.repeat(2)[::2]])(x) for x in args]
    results = plan.compile()(*ours, -3.0)
    found = [x if isinstance(x, np.ndarray) else x.get() for x in (*results, *ours)]
    assert_same(found, [*function(*args, -3.0), *args], tolerance=0)
