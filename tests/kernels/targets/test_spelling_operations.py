"""Every operation, in every loop that NumPy has for it, on a grid of edge values."""

import itertools

import numpy as np
import pytest
from running import thorough
from spelling_harness import TARGETS, WIDE, Case, evaluate, ulps

from fusion_kernels.graph.ops import ELEMENTWISE

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
EVERY_FORM = pytest.mark.parametrize(
    ("target", "width"), [(target, width) for target in TARGETS for width in (1, WIDE[target])]
)

# OpenCL's own bounds, which the GPU targets inherit. The CPU target's are in test_math.py.
ULPS = dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"], 3)
ULPS |= dict.fromkeys(["sin", "cos", "arcsin", "arccos", "sinh", "cosh", "arcsinh", "arccosh", "hypot"], 4)
ULPS |= {"tan": 5, "tanh": 5, "arctan": 5, "arctanh": 5, "arctan2": 6, "power": 16, "float_power": 16}
ULPS |= {"erf": 16, "logaddexp": 8, "logaddexp2": 8, "deg2rad": 2, "radians": 2, "rad2deg": 2, "degrees": 2}
ULPS |= {"erfc": 16, "gammaln": 16}  # OpenCL sets no bound for lgamma

# Which of two equal zeros these return differs between NumPy's own loops.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.smallest_normal, info.eps, 0.1, 0.5, 1 - info.epsneg, 1]
        sizes += [1.5, 2, 2.5, 3, 7, 20.25, 100, 1001, 60000, 2.0**info.nmant + 1, info.max, np.inf]
        sizes = np.array(sizes, dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 5, 7, 12, 100, 200, info.bits - 1, info.bits, info.bits + 1, info.max // 2 + 1]
    values += [-1, -2, -3, -7, -12, -130, -149, -1074, info.min, info.min + 1, info.max - 1, info.max]
    return np.array(sorted({value for value in values if info.min <= value <= info.max}), dtype)


def grid(*axes):
    return tuple(axis.ravel() for axis in np.meshgrid(*axes))


def loops(op, dtype):
    """The dtypes of the operands in each of NumPy's loops that starts with this one."""
    if op.name in ("where", "clip", "copy", "astype"):
        return {"where": [(np.dtype(bool), dtype, dtype)], "clip": [(dtype,) * 3], "copy": [(dtype,)]}.get(
            op.name, []
        )
    if op.name in ("erf", "erfc", "gammaln"):
        return [(dtype,)] if dtype.kind == "f" else []
    codes = [types.split("->")[0] for types in op.numpy.types]
    found = [tuple(map(np.dtype, loop)) for loop in codes if set(loop) <= set("?bBhHiIlLqQefd")]
    return [loop for loop in dict.fromkeys(found) if loop[0] == dtype]


def cases_of(dtype):
    for op in ELEMENTWISE.values():
        for loop in loops(op, dtype):
            axes = [edges(operand) for operand in loop]
            if op.name == "power" and dtype.kind == "i":
                axes[1] = axes[1][axes[1] >= 0]  # NumPy raises for the others
            operands = grid(*axes)
            with np.errstate(all="ignore"):
                yield Case(op.name, operands, op.numpy(*operands).dtype)


def wrong_places(case, actual, expected):
    if case.result.kind != "f":
        return actual.view(f"u{actual.itemsize}") != expected.view(f"u{actual.itemsize}")
    if case.op in ULPS:
        exact = ELEMENTWISE[case.op].numpy(*(operand.astype(np.longdouble) for operand in case.operands))
        error = ulps(actual, exact, case.result)
        if case.op.startswith("logaddexp"):  # a sum that can cancel
            error[np.abs(actual - exact) <= np.finfo(case.result).eps] = 0
        if case.op == "gammaln":  # near its zeros, where the reference too has only an absolute bound
            error[np.abs(actual - exact) <= 8 * np.finfo(case.result).eps] = 0
        allowed = 1 if case.result == np.float16 else ULPS[case.op]
        return (error > allowed) | ((actual.astype(case.result) != actual) & ~np.isnan(actual))
    same = (actual == expected) & ((np.signbit(actual) == np.signbit(expected)) | (case.op in EITHER_ZERO))
    return ~(same | (np.isnan(actual) & np.isnan(expected)))


def assert_match(cases, target, width, reference=None):
    failures = []
    for case, actual in zip(cases, evaluate(cases, target, width), strict=True):
        with np.errstate(all="ignore"):
            expected = reference(case) if reference else ELEMENTWISE[case.op].numpy(*case.operands)
            wrong = np.flatnonzero(wrong_places(case, actual, expected))
        for i in wrong[:3]:
            operands = [operand[i] if operand.ndim else operand for operand in case.operands]
            failures.append(f"{case} of {' '.join(map(str, operands))} is {actual[i]}, not {expected[i]}")
    assert not failures, "\n".join(failures)


def test_the_table_has_every_real_ufunc_with_one_result():
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    names = {ufunc.__name__ for ufunc in ufuncs if ufunc.nout == 1 and ufunc.signature is None}
    assert set(ELEMENTWISE) == names - {"isnat"} | {
        "where",
        "clip",
        "astype",
        "copy",
        "erf",
        "erfc",
        "gammaln",
    }


@pytest.mark.parametrize(
    ("target", "width"),
    [
        *((target, WIDE[target]) for target in TARGETS),
        (TARGETS[0], 1),
        *thorough(*((target, 1) for target in TARGETS[1:])),
    ],
)
@pytest.mark.parametrize("codes", ["?bBhH", "iIlL", "e", "f", "d"])
def test_operations_match_numpy(codes, target, width):
    assert_match([case for code in codes for case in cases_of(np.dtype(code))], target, width)


def values_to_cast(source, result):
    values = edges(source)
    if source.kind != "f":
        return np.concatenate([values, np.array([2049, 2051, 65519, 65520, 2**24 + 1]).astype(source)])
    # Just past a tie of float16, where rounding through float32 would land on the tie.
    ties = np.array([1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25, 3 * 2.0**-25, 65520])
    more = [
        *ties,
        *(ties * (1 + 2.0**-40)),
        *(ties * (1 - 2.0**-40)),
        255.9,
        300,
        3e9,
        2.0**31,
        2.0**63,
        1e19,
    ]
    with np.errstate(over="ignore"):
        values = np.concatenate([values, np.array(more).astype(source), -np.array(more).astype(source)])
    if result.kind not in "iu":
        return values
    # Beyond these bounds NumPy warns, and its result depends on the processor.
    low, high = (-(2.0**63), 2.0**63) if result.itemsize == 8 else (-(2.0**31), 2.0**31)
    high = 2 * high if result.kind == "u" and result.itemsize >= 4 else high
    return values[(low <= values.astype(float)) & (values.astype(float) < high)]


@EVERY_FORM
def test_casts_match_numpy(target, width):
    pairs = itertools.product(DTYPES, DTYPES)
    cases = [Case("astype", (values_to_cast(source, result),), result) for source, result in pairs]
    assert_match(cases, target, width, lambda case: case.operands[0].astype(case.result))


@EVERY_FORM
def test_operands_that_numpy_rejects_give_defined_results(target, width):
    wild = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30], np.float32)
    cases = [Case("astype", (wild,), np.dtype(result)) for result in (np.int32, np.int64, np.uint8)]
    cases.append(Case("power", (np.array([1, -1, -1]), np.array([-5, -5, -(2**63)])), np.dtype(np.int64)))
    results = [result.tolist() for result in evaluate(cases, target, width)]
    assert results == [[-(2**31)] * 5, [-(2**63)] * 5, [0] * 5, [1, -1, 1]]


@EVERY_FORM
def test_fma_rounds_once_and_wraps(target, width):
    def case(dtype, *values):
        return Case("fma", tuple(np.array([value], dtype) for value in values), np.dtype(dtype))

    cases = [case("f4", 4097, 4097, -16785408), case("f8", 2**27 + 1, 2**27 + 1, -(2**54 + 2**28))]
    cases += [case("f2", 33, 63, 2), case("u2", 65535, 65535, 2), case("i1", 100, 2, 1), case("?", 1, 0, 1)]
    assert [result[0] for result in evaluate(cases, target, width)] == [1, 1, 2080, 3, -55, True]


@EVERY_FORM
def test_literal_operands_match_numpy(target, width):
    cases = []
    for dtype in map(np.dtype, "bHilf"):
        values = edges(dtype)
        for op, constant in itertools.product(["subtract", "floor_divide", "less", "maximum"], [0, -1]):
            constant = np.array(constant).astype(dtype)[()]
            result = np.dtype(bool) if op == "less" else dtype
            cases += [Case(op, (values, constant), result), Case(op, (constant, values), result)]
    bases = np.array([0.1, 1.5, 7, 1001, 0, np.inf, np.nan, -3], np.float32)
    cases += [Case("power", (bases, np.float32(y)), bases.dtype) for y in (-1, 0, 0.5, 1, 2, 3, 4, 5)]
    assert_match(cases, target, width)
