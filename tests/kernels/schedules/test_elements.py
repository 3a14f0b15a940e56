"""Chains whose products lie side by side, as a finite element's do, against NumPy."""

import numpy as np
import pytest
from running import TARGETS, assert_matches_numpy, fused, normal, seeds, thorough

import fusion_kernels as fk

each_target = pytest.mark.parametrize("target", TARGETS)

# Each takes and gives [rows, width].
WITHIN_A_ROW = [
    lambda h: h,
    lambda h: np.tanh(h) * h,
    lambda h: h[:, ::-1] + h,
    lambda h: h - h.mean(axis=1, keepdims=True),
    lambda h: h / (1 + np.abs(h).max(axis=1, keepdims=True)),
    lambda h: np.roll(h, 1, axis=1),
    lambda h: np.concatenate([h[:, -1:] / 2, h[:, :-1]], axis=1),
    lambda h: h[:, np.arange(h.shape[1]) * 3 % h.shape[1] - 1],
    lambda h: np.argmax(h, axis=1, keepdims=True).astype(h.dtype) / 9 + h,
    lambda h: np.where((h > 1).any(axis=1, keepdims=True), h, -h),
    lambda h: h * np.linspace(1, 2, len(h), dtype=h.dtype)[:, None],
    lambda h: np.pad(h[:, 1:], ((0, 0), (0, 1))) + h.astype(np.float32),
]


def random_operator(seed):
    """Fields that go through some layers of shared matrices, and the arguments."""
    rng = np.random.default_rng(seed)
    rows, dtype = int(rng.choice([37, 64, 131, 250])), (np.float64, np.float32)[seed % 3 == 2]
    widths = [int(rng.choice([1, 3, 4, 10, 20, 35])) for _ in range(rng.integers(2, 5))]
    count, turned = int(rng.integers(2, 5)), seed % 4 == 3
    steps = rng.integers(len(WITHIN_A_ROW), size=(len(widths), count))
    neighbours = rng.integers(rows * widths[0], size=(rows, widths[0]))

    def operator(fields, matrices, scale):
        fields = [u + u.reshape(-1)[neighbours] for u in (u.T if turned else u for u in fields)]
        results = []
        for matrix, own in zip(matrices, steps, strict=False):
            fields = [WITHIN_A_ROW[step](u) for step, u in zip(own, fields, strict=True)]
            results.append(fields[0] * 2)
            weights = [matrix.T, matrix.T * scale]
            fields = [u @ weights[n // 2] for n, u in enumerate(fields)]
            fields = [u + 0.5 * other for u, other in zip(fields, fields[1:] + fields[:1], strict=True)]
        return results, [WITHIN_A_ROW[step](u) * scale for step, u in zip(steps[-1], fields, strict=True)]

    shape = (widths[0], rows) if turned else (rows, widths[0])
    fields = [normal(*shape, dtype=dtype, seed=n) for n in range(count)]
    matrices = [normal(widths[n + 1], a, dtype=dtype, seed=n) * a**-0.5 for n, a in enumerate(widths[:-1])]
    return operator, fields, matrices, 0.75


def in_sweeps(program):
    return any("rows_float" in launch.source for launch in program.launches)


@each_target
@pytest.mark.parametrize("seed", seeds(2, 40))
def test_random_operators(target, seed):
    function, *args = random_operator(seed)
    program = fused(function, *args, target=target)
    assert in_sweeps(program)
    assert_matches_numpy(program, function, *args, tolerance=1e-6 if seed % 3 < 2 else 1e-4)


@each_target
def test_an_element_in_each_column_with_traced_neighbours(target):
    def operator(u, v, slope, lift, own, across):
        jumps = [w[own] - w.reshape(-1)[across] for w in (u, v)]
        return slope @ v + lift @ jumps[0], slope @ u * u + lift @ (jumps[0] * jumps[1])

    rng = np.random.default_rng(0)
    arrays = [normal(*shape, dtype=np.float64, seed=n) for n, shape in enumerate([(10, 203)] * 2)]
    arrays += [normal(10, 10, dtype=np.float64), normal(10, 24, dtype=np.float64)]
    arrays += [rng.integers(-10, 10, 24), rng.integers(-2030, 2030, (24, 203))]
    program = fused(operator, *arrays, target=target)
    assert in_sweeps(program)
    assert_matches_numpy(program, operator, *arrays, tolerance=1e-13)
    arrays[-1][-1, -1] = 2030
    with pytest.raises(fk.OutOfRangeError):
        program(*arrays)


def test_views_of_a_closed_over_array_are_one_constant_until_it_changes():
    matrix = normal(3, 3)

    def function(x):
        own = matrix.copy()
        before = x @ own.T + x @ own.T
        own[0] = 7
        return before + x @ own.T + x @ own

    graph = fk.trace(function, normal(5, 3))
    assert len(graph.constants) == 3
    assert_matches_numpy(fk.Plan(graph).fuse("*").compile(), function, normal(5, 3))


def stacked_step(state, slopes, lift, metric, normal, own, across):
    """Two stages on `[fields, elements, nodes]`, as it is written with `einsum`."""
    for _ in range(2):
        gradient = np.einsum("erx,rfei->xfei", metric, np.einsum("rij,fej->rfei", slopes, state))
        jump = state[:, :, own] - state.reshape(len(state), -1)[:, across]
        incoming = jump[0] - (normal * jump[1:]).sum(axis=0)
        flux = np.concatenate([-incoming[None], normal * incoming])
        volume = np.stack([gradient[0, 1] + gradient[1, 2] + gradient[2, 3], *gradient[:, 0]])
        state = state + 0.1 * (flux @ lift.T - volume)
    return state


@pytest.mark.parametrize("target", [None, *thorough("gpu")])
def test_fields_that_are_stacked_ahead_of_the_elements_fuse_stage_by_stage(target):
    rng, count = np.random.default_rng(0), 1003
    shapes = (4, count, 10), (3, 10, 10), (10, 24), (count, 3, 3), (3, count, 24)
    arrays = [normal(*shape, dtype=np.float64) for shape in shapes]
    arrays += [rng.integers(10, size=24), rng.integers(10 * count, size=(count, 24))]
    plan = fk.auto_plan(fk.Plan(fk.trace(stacked_step, *arrays)).with_options(target=target))
    program = plan.compile()
    assert len(plan.groups) == 2 and in_sweeps(program)
    assert_matches_numpy(program, stacked_step, *arrays, tolerance=1e-13)
