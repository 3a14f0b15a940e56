"""Attention in one kernel, against NumPy."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import attention_cases as cases
import numpy as np
import pytest
from attention_cases import operands, scores, softmax
from round_gpu import GPU
from running import TARGETS, assert_matches_numpy, check_fused, normal, seeds, thorough

import fusion_kernels as fk
from fusion_kernels.schedules.attention import Attention
from fusion_kernels.schedules.group import Schedule

# A CPU takes up to 256 keys at a time, and a GPU up to 128.
ONE_BLOCK, BLOCKS = (19, 13), (37, 531)


def core(function, *args, target=None, device=None):
    plan = fk.Plan(fk.trace(function, *args)).with_options(target=target)
    return Schedule(plan.graph, plan.graph.kernels, plan.options.machine(device or plan.device)).core


def named(value):
    return getattr(value, "__name__", None)


def usually(chosen, *axes):
    """Of all combinations, those that every run tries."""
    return [*chosen, *thorough(*(case for case in itertools.product(*axes) if case not in chosen))]


@pytest.mark.parametrize(
    ("function", "lengths", "target"),
    usually(
        [
            (cases.masked, BLOCKS, None),
            (cases.surrounded, ONE_BLOCK, None),
            (cases.grouped, BLOCKS, "gpu"),
            (cases.dropped_out, BLOCKS, None),
            (cases.with_weights, BLOCKS, None),
            (cases.with_logsumexp, BLOCKS, "gpu"),
            (cases.with_scores, ONE_BLOCK, "gpu"),
            (cases.transposed, ONE_BLOCK, None),
        ],
        cases.CASES,
        [ONE_BLOCK, BLOCKS],
        TARGETS,
    ),
    ids=named,
)
def test_it_is_one_launch_however_it_is_written(function, lengths, target):
    assert len(check_fused(function, *operands(*lengths), target=target).launches) == 1


@pytest.mark.parametrize("function", cases.CASES, ids=named)
def test_scores_are_computed_once_unless_a_whole_row_is_needed_first(function):
    for device in (None, GPU):
        attention = core(function, *operands(*BLOCKS), device=device)
        assert isinstance(attention, Attention)
        assert (attention.sweeps == 1) == (function in cases.ONLINE)


def test_the_scores_never_reach_memory():
    q, k, v = operands(1024, 1024, leading=(1, 2))
    program = check_fused(cases.plain, q, k, v)
    assert [launch.moved_bytes for launch in program.launches] == [4 * q.nbytes]
    assert sum(program.measure(budget_s=0.001).peak_bytes.values()) <= 4 * q.nbytes


def padded(q, k, v, present, bias):
    return softmax(np.where(present, scores(q, k) + bias, -np.inf)) @ v


def zeroed(q, k, v, present, bias):
    """As ONNX's operator has it: a query that sees no key gives zeros."""
    s = np.where(present, scores(q, k) + bias, -np.inf)
    top = s.max(axis=-1, keepdims=True)
    e = np.exp(s - top)
    return np.where(top == -np.inf, 0, e / e.sum(axis=-1, keepdims=True)) @ v


def cleared(q, k, v, present, bias):
    """As torch exports it."""
    p = softmax(np.where(present, scores(q, k) + bias, -np.inf))
    return np.where(np.isnan(p), 0, p) @ v


@pytest.mark.parametrize(
    ("function", "keys", "dtype", "target"),
    usually(
        [
            (padded, 531, np.float32, None),
            (padded, 531, np.float32, "gpu"),
            (zeroed, 531, np.float64, None),
            (cleared, 531, np.float16, None),
        ],
        [padded, zeroed, cleared],
        [29, 531],
        [np.float16, np.float32, np.float64],
        TARGETS,
    ),
    ids=named,
)
def test_masks_and_special_values_give_what_numpy_gives(function, keys, dtype, target):
    q, k, v = operands(18, keys, dtype=dtype, leading=(4,))
    present, bias, late = np.ones((18, keys), bool), np.zeros((18, keys), dtype), keys * 3 // 4
    least, large = np.finfo(dtype).min, 2000 if dtype == np.float16 else 1e30
    present[0], present[1, :late], present[2, 1:], present[3, :-1] = False, False, False, False
    present[4, 1:-1] = False
    bias[5], bias[6, :late], bias[7, :late], bias[8, 1:] = -np.inf, -np.inf, least / 2, least / 2
    bias[9, 0], bias[10, -1], bias[11, 0], bias[12, -1] = np.nan, np.nan, np.inf, np.inf
    bias[13, 0], bias[14, -1], bias[15] = large, large, -large * (dtype != np.float16)
    bias[16, :late], present[16, late:] = -large * (dtype != np.float16), False
    v[1, 2, 3], v[2, -1, 0], k[3, 1, 1] = np.nan, np.inf, np.nan
    tolerance = 1e-12 if dtype == np.float64 else 2e-5
    program = check_fused(function, q, k, v, present, bias, target=target, tolerance=tolerance)
    if dtype != np.float16:  # Scores in the hundreds overflow without their maximum.
        q, k, v = operands(18, keys, dtype=dtype, leading=(4,), seed=1)
        assert_matches_numpy(program, function, 50 * q, k, v, present, bias, tolerance=5 * tolerance)


def masked_again(q, k, v, present, shown):
    return np.where(shown, softmax(np.where(present, scores(q, k), -np.inf)), 0) @ v


def masked_again_undivided(q, k, v, present, shown):
    s = np.where(present, scores(q, k), -np.inf)
    return np.where(~shown, 0, np.exp(s - s.max(axis=-1, keepdims=True))) @ v


@pytest.mark.parametrize(
    ("function", "target"),
    usually(
        [(masked_again, None), (masked_again_undivided, "gpu")],
        [masked_again, masked_again_undivided],
        TARGETS,
    ),
    ids=named,
)
def test_a_mask_after_the_softmax_hides_a_row_that_is_not_a_number(function, target):
    q, k, v = operands(7, 531, leading=(2,))
    present = np.ones((7, 531), bool)
    present[:3], present[3, :400], present[4, 9:] = False, False, False
    shown = present.copy()
    shown[1, 0], shown[2, -1], shown[5], k[1, 300, 0] = True, True, False, np.nan
    check_fused(function, q, k, v, present, shown, target=target)


@pytest.mark.parametrize("seed", seeds(4, 80))
def test_random_sizes(seed):
    rng = np.random.default_rng(seed)
    rows, keys = (int(rng.choice([1, 2, 7, 16, 33, 64, 130, 300])) for _ in range(2))
    size, columns = (int(rng.choice([1, 3, 8, 20, 64, 100])) for _ in range(2))
    function = rng.choice([cases.plain, cases.masked, cases.divided_after, cases.heads_last, cases.safe])
    dtype, leading = rng.choice([np.float16, np.float32, np.float32, np.float64]), rng.integers(1, 4, 2)
    args = operands(rows, keys, size, columns, dtype, leading, seed)
    check_fused(function, *args, target=TARGETS[seed % 2], tolerance=1e-12 if dtype == np.float64 else 2e-5)


UNDER_OCLGRIND = """
import sys
import attention_cases as cases, fusion_kernels as fk
from running import check_fused
assert "Oclgrind" in fk.devices()[0].name
for name in sys.argv[1:]:
    for lengths in (11, 5), (9, 131):
        check_fused(getattr(cases, name), *cases.operands(*lengths, 6, 5, leading=(1, 2)), target="gpu")
"""


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
@pytest.mark.parametrize("functions", [[cases.masked, cases.with_statistics], *thorough(list(cases.CASES))])
def test_oclgrind_finds_no_race_and_no_stray_access(functions):
    script = [sys.executable, "-c", UNDER_OCLGRIND, *map(named, functions)]
    own = {"PYOPENCL_NO_CACHE": "1", "PYTHONPATH": str(Path(cases.__file__).parent)}
    run = subprocess.run(
        ["oclgrind", "--data-races", *script], capture_output=True, text=True, env=os.environ | own
    )
    said = (run.stdout + run.stderr).replace("1 warning generated.\n", "")  # of a loop that it did not unroll
    assert (run.returncode, said) == (0, "")


def across_queries(q, k, v):
    return softmax(scores(q, k), axis=-2) @ v


def symmetric(q, k, v):
    s = scores(q, k)
    return softmax(s + s.swapaxes(-1, -2)) @ v


def shifted(q, k, v):
    return np.roll(softmax(scores(q, k)), 1, axis=-1) @ v


def across_heads(q, k, v):
    p = softmax(scores(q, k))
    return p @ v, p.mean(axis=1)


def normalised_before(q, k, v):
    return cases.plain(q, k - k.mean(axis=-2, keepdims=True), v)


def normalised_after(q, k, v):
    out = cases.plain(q, k, v)
    return out - out.mean(axis=-2, keepdims=True)


def squared(q, k, v):
    p = softmax(scores(q, k))
    return p @ p


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (across_queries, "does not reduce along the keys that matmul_1 sums"),
        (symmetric, "add_1 needs more of scores/multiply_1 than its own row of keys"),
        (shifted, "needs more of softmax/divide_1 than its own row of keys"),
        (across_heads, "does not reduce along the keys"),
        (normalised_before, "must be finished first"),
        (normalised_after, "needs more of plain/matmul_1 than its own element"),
        (squared, "takes both of its operands from the scores"),
    ],
    ids=named,
)
def test_a_refusal_names_the_cause(function, cause):
    plan = fk.Plan(fk.trace(function, *operands(40, 40)))
    (refusal,) = plan.check("*")
    assert refusal.rule == "chain" and cause in refusal.reason
    assert set(refusal.nodes) <= set(plan.graph.kernels) and not plan.check(refusal.nearest)


def test_heads_that_do_not_fit_on_the_chip_are_refused():
    plan = fk.Plan(fk.trace(cases.plain, *operands(4, 4, 1 << 18, 4, leading=(2,))))
    (refusal,) = plan.check("*")
    assert refusal.rule == "local-memory" and "Heads of 262,144 and 4 elements" in refusal.reason


def test_gradients_pass_verify_under_the_automatic_plan():
    gradient = fk.grad(lambda q, k, v: (cases.masked(q, k, v) * normal(8)).sum(), argnums=(0, 1, 2))
    assert fk.auto_plan(fk.trace(gradient, *operands(*ONE_BLOCK))).compile().verify().ok
