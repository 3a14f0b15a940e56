"""The CPU target's own math: its error in ulps, and that no bit depends on the vector width."""

import functools

import numpy as np
import pytest
from running import thorough
from spelling_harness import ON_GPU, TARGETS, WIDE, Case, evaluate, ulps

from fusion_kernels.graph.ops import ELEMENTWISE

on_cpu = pytest.mark.skipif(ON_GPU, reason="the CPU target's math")
DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]
SAMPLES = 20_000

ULPS = {"exp": 2, "exp2": 2.5, "expm1": 2, "log": 2, "log2": 2, "log10": 2, "log1p": 2.5, "power": 2}
ULPS |= {"sin": 2, "cos": 2, "tan": 3.5, "sinh": 2.5, "cosh": 2, "tanh": 3}
ULPS |= {"arcsinh": 3, "arccosh": 3, "arctanh": 3, "fmod": 0, "erf": 6}


def own_operations(dtype):
    """In float64, erf is the driver's."""
    return [op for op in ULPS if (op, dtype) != ("erf", np.float64)]


def arguments(dtype, rng):
    """Every kind of bit pattern, and dense runs where functions change their method or overflow."""
    info = np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(SAMPLES * dtype.itemsize), dtype)
    runs = [rng.uniform(-size, size, SAMPLES) for size in (1, 4, 25, 1.3 * info.maxexp, 2e5)]
    near_one = 1 + rng.choice([-1, 1], SAMPLES) * 2 ** rng.uniform(-info.nmant, 0, SAMPLES)
    right_angles = np.pi / 2 * rng.integers(0, 90_000, SAMPLES)
    subnormals = rng.uniform(0, info.smallest_normal, 1000)
    limits = np.log([info.max, info.smallest_normal, info.smallest_subnormal]).astype(float)
    limits = np.add.outer(limits, np.linspace(-1, 1, 201)).ravel()
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, -info.max, -1e9]
    parts = [*runs, near_one, right_angles, subnormals, limits, special]
    return rng.permutation(np.concatenate([patterns, *(np.asarray(part, dtype) for part in parts)]))


def exponents_for(x, rng):
    """Mostly such that the power neither overflows nor vanishes, where the logarithm's error counts most."""
    y = rng.uniform(-0.85, 0.72, x.size) * np.finfo(x.dtype).maxexp / np.log(np.abs(x))
    return np.where(rng.random(x.size) < 0.3, np.rint(y), y).astype(x.dtype)


def cases_of(dtype, seed=0):
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        x = arguments(dtype, rng)
        second = {"power": (exponents_for(x, rng),), "fmod": (rng.permutation(x),)}
    return [Case(op, (x, *second.get(op, ())), dtype) for op in own_operations(dtype)]


@functools.cache
def results_of(dtype, width):
    return dict(zip(own_operations(dtype), evaluate(cases_of(dtype), "cpu", width), strict=True))


def errors(case, actual):
    wider = np.float64 if case.result == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        exact = ELEMENTWISE[case.op].numpy(*(operand.astype(wider) for operand in case.operands))
    return ulps(actual, exact, case.result)


@on_cpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_error_is_within_the_stated_ulps(dtype):
    worst = {case.op: errors(case, results_of(dtype, 16)[case.op]).max() for case in cases_of(dtype)}
    assert {op: error for op, error in worst.items() if error > ULPS[op]} == {}


@on_cpu
@pytest.mark.parametrize("width", [1, 8, *thorough(2, 4)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_width_gives_the_same_bits(dtype, width):
    def bits(values):
        return np.where(np.isnan(values), np.nan, values).tobytes()

    widest = results_of(dtype, 16)
    assert [op for op, values in results_of(dtype, width).items() if bits(values) != bits(widest[op])] == []


@on_cpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_results_that_code_relies_on_are_exact(dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    decades = np.arange(-30, 31)
    bases, exponents = (axis.ravel() for axis in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    exact = [
        ("exp", [[0, -np.inf, -1e9]], [1, 0, 0]),
        ("exp2", [n], np.ldexp(1.0, n)),
        ("log", [[1]], [0]),
        ("log2", [np.ldexp(1.0, n)], n),
        ("log10", [[float(f"1e{decade}") for decade in decades]], decades),
        ("power", [bases, exponents], bases**exponents),
        ("power", [np.full(n.size, 2), n], np.ldexp(1.0, n)),
        ("tanh", [[-np.inf, -20, 0, 20, 1e30]], [-1, -1, 0, 1, 1]),
        ("cos", [[0, np.pi]], [1, -1]),
        ("cosh", [[0]], [1]),
    ]
    cases = [Case(op, tuple(np.array(x, dtype) for x in operands), dtype) for op, operands, _ in exact]
    for (op, _, expected), actual in zip(exact, evaluate(cases, "cpu", 16), strict=True):
        np.testing.assert_array_equal(actual, expected, op)


@on_cpu
@pytest.mark.parametrize("op", ["sin", "cos", "tanh"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_bounded_functions_stay_bounded(dtype, op):
    assert np.nanmax(np.abs(results_of(dtype, 16)[op])) == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_huge_angle_does_not_disturb_its_neighbours(dtype, target):
    x = np.resize(np.array([1e30, 1e-7, -1e-20, 3e38, 0.5], dtype), 80)
    cases = [Case(op, (x,), dtype) for op in ("sin", "cos", "tan")]
    for case, actual in zip(cases, evaluate(cases, target, WIDE[target]), strict=True):
        assert errors(case, actual).max() <= 5
