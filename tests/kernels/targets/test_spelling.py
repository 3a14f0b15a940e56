"""Literals, lanes, memory accesses and the preamble."""

import numpy as np
import pytest
from spelling_harness import TARGETS, WIDE, Case, evaluate, launch

from fusion_kernels.graph.ops import ELEMENTWISE
from fusion_kernels.targets.spelling import Speller

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
BOOL, INT32, HALF, FLOAT, DOUBLE = map(np.dtype, "?iefd")
EVERY_TARGET = pytest.mark.parametrize("target", TARGETS)


def kernel(speller, dtypes, lines):
    """A kernel with an input and an output of each dtype, named by position."""
    pointers = [
        f"__global const {speller.storage(dtype)} *x{k}, __global {speller.storage(dtype)} *y{k}"
        for k, dtype in enumerate(dtypes)
    ]
    body = "\n".join(lines)
    return f"{speller.preamble()}__kernel void test({', '.join(pointers)}) {{\n{body}\n}}"


def outputs(source, inputs, items=1):
    arrays = [array for x in inputs for array in (x, np.zeros_like(x))]
    return launch(source, items, *arrays)[1::2]


def sample(dtype, size):
    return np.random.default_rng(0).integers(0, 2 if dtype == BOOL else 100, size).astype(dtype)


@EVERY_TARGET
def test_literals_are_exact(target):
    def extremes(dtype):
        if dtype.kind == "f":
            info = np.finfo(dtype)
            values = [-0.0, 0.1, -1 / 3, 1e-5, 1234, info.smallest_subnormal, info.min, np.inf, -np.inf]
            return np.array([*values, np.nan], dtype)
        return np.array([0, 1] if dtype == BOOL else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)

    speller, inputs = Speller(target), [extremes(dtype) for dtype in DTYPES]
    lines = [
        speller.store(f"y{k}", str(i), speller.literal(value, x.dtype), x.dtype, 1, False)
        for k, x in enumerate(inputs)
        for i, value in enumerate(x)
    ]
    for x, y in zip(inputs, outputs(kernel(speller, DTYPES, lines), inputs), strict=True):
        np.testing.assert_array_equal(y, x)
        assert np.signbit(y[0]) == np.signbit(x[0])


@EVERY_TARGET
@pytest.mark.parametrize("aligned", [False, True])
def test_loads_and_stores_touch_their_own_elements_only(target, aligned):
    speller, inputs = Speller(target), [sample(dtype, 192) for dtype in DTYPES]
    widths = (1, 2, 4, 8, 16) if target == "cpu" else (1, 2, 4)
    spans = [(32 * row + (0 if aligned else 3), width) for row, width in enumerate(widths)]
    lines = []
    for k, dtype in enumerate(DTYPES):
        for start, width in spans:
            value = speller.load(f"x{k}", f"{start + 16} | 0", dtype, width, aligned)
            lines.append(speller.store(f"y{k}", f"{start} | 0", value, dtype, width, aligned))
    for x, y in zip(inputs, outputs(kernel(speller, DTYPES, lines), inputs), strict=True):
        expected = np.zeros_like(x)
        for start, width in spans:
            expected[start : start + width] = x[start + 16 : start + 16 + width]
        assert y.tobytes() == expected.tobytes()


@EVERY_TARGET
def test_lanes_can_be_taken_packed_and_splatted(target):
    speller, width = Speller(target), WIDE[target]
    inputs = [sample(dtype, 3 * width) for dtype in DTYPES]
    lines = []
    for k, dtype in enumerate(DTYPES):
        lines.append(
            f"{speller.ctype(dtype, width)} v{k} = {speller.load(f'x{k}', '0', dtype, width, True)};"
        )
        lanes = [speller.lane(f"v{k}", dtype, i) for i in range(width)]
        lines.append(speller.store(f"y{k}", "0", speller.pack(lanes[::-1], dtype), dtype, width, True))
        lines.append(
            speller.store(f"y{k}", str(width), speller.splat(lanes[1], dtype, width), dtype, width, True)
        )
        lines += [speller.store(f"y{k}", str(2 * width + i), lanes[i], dtype, 1, True) for i in range(width)]
    for x, y in zip(inputs, outputs(kernel(speller, DTYPES, lines), inputs), strict=True):
        assert y.tobytes() == np.concatenate([x[:width][::-1], np.repeat(x[1], width), x[:width]]).tobytes()


@pytest.mark.parametrize(("target", "width"), [(t, width) for t in TARGETS for width in (1, WIDE[t])])
def test_every_byte_and_every_half_is_read_and_rounded_rightly(target, width):
    flags = np.arange(256, dtype=np.uint8)
    halves = np.arange(2**16, dtype=np.uint16).view(HALF)
    finite = np.sort(halves[np.isfinite(halves)]).astype(DOUBLE)
    ties = (finite[:-1] + finite[1:]) / 2
    cases = [Case("astype", (flags.view(BOOL),), INT32), Case("astype", (halves,), FLOAT)]
    for x in (ties.astype(FLOAT), ties):
        cases.append(
            Case("astype", (np.concatenate([x, np.nextafter(x, 1e9), np.nextafter(x, -1e9)]),), HALF)
        )
    truths, *floats = evaluate(cases, target, width)
    np.testing.assert_array_equal(truths, flags != 0)
    with np.errstate(invalid="ignore"):
        for case, actual in zip(cases[1:], floats, strict=True):
            np.testing.assert_array_equal(actual, case.operands[0].astype(case.result))


@EVERY_TARGET
def test_kernels_with_their_own_preambles_share_a_program(target):
    def source(name, op):
        speller = Speller(target)
        value = speller.operation(op, ["x[0]", "x[1]"], [FLOAT, FLOAT], FLOAT, 1)
        return f"{speller.preamble()}__kernel void {name}(__global float *x) {{ x[0] = {value}; }}\n"

    (x,) = launch(source("other", "remainder") + source("test", "remainder"), 1, np.array([-7, 3], FLOAT))
    assert x[0] == 2


@pytest.mark.parametrize("target", ["cpu", "gpu", "nvidia"])
def test_only_float64_needs_double(target):
    speller = Speller(target)
    for op in ELEMENTWISE.values():
        if "f" in op.spelling:
            speller.operation(op.name, "abc", [FLOAT, INT32 if op.name == "ldexp" else FLOAT], FLOAT, 4)
    assert "double" not in speller.preamble()
    assert "fp64" not in speller.preamble()
    assert target == "cpu" or "clang" not in speller.preamble()
    speller.ctype(DOUBLE, 1)
    assert "cl_khr_fp64" in speller.preamble()


def test_simple_things_read_as_written_by_hand():
    speller = Speller("gpu")
    assert speller.operation("add", ["a", "b"], [FLOAT, FLOAT], FLOAT, 4) == "a + b"
    assert speller.operation("where", ["m", "a", "b"], [BOOL, FLOAT, FLOAT], FLOAT, 4) == "m ? a : b"
    assert speller.operation("exp", ["a"], [FLOAT], FLOAT, 4) == "exp(a)"
    assert speller.operation("power", ["a", "3.0f"], [FLOAT, FLOAT], FLOAT, 1) == "a * a * a"
    assert speller.literal(0.044715, FLOAT) == "0.044715f"
    assert speller.store("y", "i", speller.load("x", "i", FLOAT, 1, True), FLOAT, 1, True) == "y[i] = x[i];"
    assert speller.preamble() == ""


def test_unknown_targets_and_loops_are_refused():
    with pytest.raises(ValueError, match="cpu, gpu, nvidia"):
        Speller("tpu")
    with pytest.raises(ValueError, match="'exp' on int32"):
        Speller("cpu").operation("exp", ["a"], [INT32], INT32, 1)
