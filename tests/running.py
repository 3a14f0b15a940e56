"""Running a function under plans, and comparing with the function itself on NumPy."""

import copy
import dataclasses
import os

import numpy as np
import pytest

import fusion_kernels as fk

# The device's own code generator, and the generic GPU one, which runs anywhere.
TARGETS = [None, "gpu"]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def fused(function, *args, target=None, **options):
    return fk.Plan(fk.trace(function, *args)).with_options(target=target, **options).fuse("*").compile()


def leaves(tree):
    if dataclasses.is_dataclass(tree):
        tree = vars(tree)
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, list | tuple) else [tree]


def assert_same(ours, theirs, tolerance=2e-5):
    for got, expected in zip(leaves(ours), leaves(theirs), strict=True):
        if not isinstance(expected, np.ndarray | np.generic):
            assert got == expected
        elif expected.dtype.kind == "f" and tolerance:
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            own = max(tolerance, 4e-3) if expected.dtype == np.float16 else tolerance
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
            np.testing.assert_allclose(got, expected, rtol=own, atol=own * scale)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


def assert_matches_numpy(program, function, *args, tolerance=2e-5, copies=copy.deepcopy):
    """In its results, and in what it leaves in its arguments."""
    ours, theirs = copies(args), copies(args)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    assert_same((program(*ours), ours), (expected, theirs), tolerance)


def check_fused(function, *args, target=None, tolerance=2e-5):
    program = fused(function, *args, target=target)
    assert_matches_numpy(program, function, *args, tolerance=tolerance)
    return program


def thorough(*cases):
    """Cases of a parametrisation that only `make test-all` runs. A tuple is one case's several values."""
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.thorough)
        for case in cases
    ]


def seeds(usual, most):
    """`make test` runs the usual number and `make test-all` the most. FUSION_EXPLORER_SEEDS=a:b sets both."""
    if chosen := os.environ.get("FUSION_EXPLORER_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [*range(usual), *thorough(*range(usual, most))]
