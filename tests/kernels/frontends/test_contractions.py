"""Products of matrices, `einsum`, scans and sums by index, against NumPy."""

import operator

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.graph.evaluate import evaluate

DTYPES = [np.float16, np.float32, np.float64, np.int8, np.uint32, np.int64, bool]


def array(shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind in "ub" else -1
    return np.random.default_rng([seed, *shape]).integers(low, 3, shape).astype(dtype)


def same_outcome(agrees, function, *args):
    try:
        function(*(each.copy() for each in args))
    except (ValueError, TypeError, IndexError) as error:
        kind = next(each for each in (ValueError, TypeError, IndexError) if isinstance(error, each))
        with pytest.raises(kind):
            fk.trace(function, *args)
        return None
    return agrees(function, *args)


def ops(graph):
    return [graph[name].op for name in graph.kernels]


SHAPES = [
    (),
    (3,),
    (1,),
    (2, 3),
    (3, 3),
    (3, 4),
    (0, 3),
    (3, 0),
    (2, 2, 3),
    (2, 3, 4),
    (1, 3, 4),
    (4, 1, 3, 3),
]
PRODUCTS = ["matmul", "dot", "inner", "vdot", "outer", "tensordot", "vecdot", "matvec", "vecmat"]


@pytest.mark.parametrize("name", [name for name in PRODUCTS if hasattr(np, name)])
def test_every_pair_of_shapes(agrees, name):
    function = getattr(np, name)
    for first in SHAPES:
        for second in SHAPES:
            same_outcome(agrees, lambda a, b: function(a, b), array(first), array(second, seed=1))


@pytest.mark.parametrize("function", [operator.matmul, np.dot, lambda a, b: np.einsum("...j,j...", a, b)])
def test_every_pair_of_dtypes(agrees, function):
    for first in DTYPES:
        for second in DTYPES:
            for shape in ((3,), (3, 3)):
                agrees(lambda a, b: function(a, b), array(shape, first), array(shape, second, seed=1))


W = array((3, 3), seed=7)


def in_place(x, w):
    x @= w


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (W @ x.T, W.dot(w), x.dot(W), [1, 2, 3] @ w, x @ [[1.0], [2.0], [3.0]], np.dot(x, 2.0)),
        in_place,
        lambda x, w: in_place(x, w[0]),
        lambda x, w: in_place(x, w[:, :2]),
        lambda x, w: np.matmul(x, w, out=np.empty((2, 3))),
        lambda x, w: np.matmul(x, w, out=np.empty((2, 3), int)),
        lambda x, w: np.matmul(x, w, dtype=np.float64),
        lambda x, w: np.matmul(x, w, dtype=np.float16),
        lambda x, w: np.matmul(x, w, dtype=np.int32),
        lambda x, w: np.dot(x, w, out=np.empty((2, 3))),
        lambda x, w: np.dot(x, w, out=x),
        lambda x, w: (np.tensordot(x, w, 0), np.tensordot(x, w, 1), np.tensordot(w, x, (0, -1))),
        lambda x, w: np.tensordot(x[:, None] * w, w, ([2, 1], [0, 1])),
        lambda x, w: np.tensordot(w, w, ([0, 0], [0, 1])),
        lambda x, w: (
            np.vecdot(w, w.T, axis=0),
            np.vecdot(x, w[0], keepdims=True),
            np.linalg.outer(x[0], w[1]),
        ),
        lambda x, w: (np.linalg.multi_dot([x, w, w, x.T]), np.linalg.multi_dot([x[0], w, x[1]])),
        lambda x, w: np.linalg.multi_dot([x, w, x]),
        lambda x, w: np.einsum(x, [0, 1], w, [1, 30], [30, 0]) + np.einsum(x, [..., 1], w, [1, 2]).T,
        lambda x, w: np.einsum("ij,jk", x, w, out=np.zeros((2, 3)), optimize=True),
        lambda x, w: np.einsum("ij,jk", x, w, dtype=np.float16),
        lambda x, w: (np.einsum("ii", w), np.einsum("ii->i", w), np.einsum("ba", x), np.einsum(",ij", 2, x)),
        lambda x, w: np.einsum("ij->ji", x).__setitem__(0, 5),
        lambda x, w: np.einsum("ab,bc,cd,de,ef,fg,gh", x, *[w] * 6),
        *(
            lambda x, w, bad=bad: np.einsum(bad, x, w)
            for bad in (
                "ij",
                "ij,jk->ii",
                "ij,jk->z",
                "ii,jk",
                "ij,ik",
                "i,jk",
                "i1,jk",
                "...j,jk->k",
                "i..,jk",
            )
        ),
    ],
)
def test_options_and_mistakes(agrees, function):
    same_outcome(agrees, function, array((2, 3)), array((3, 3), seed=1))


@pytest.mark.parametrize("seed", range(4))
def test_random_einsums(agrees, seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        extents = dict(
            zip("abcdZ", rng.choice([1, 2, 3, 4, 0], 5, p=[0.1, 0.3, 0.3, 0.28, 0.02]), strict=True)
        )
        parts, arrays = [], []
        for place in range(rng.integers(1, 5)):
            own = {label: 1 if rng.random() < 0.1 else int(n) for label, n in extents.items()}
            labels = list(rng.choice(list(extents), rng.integers(0, 4)))
            shape = [own[label] for label in labels]
            if rng.random() < 0.3:
                at = rng.integers(0, len(labels) + 1)
                labels.insert(at, "...")
                shape[at:at] = [int(rng.choice([1, n, n])) for n in (2, 3)][rng.integers(0, 3) :]
            parts.append("".join(labels))
            arrays.append(array(shape, rng.choice(DTYPES[1:], p=[0.6, 0.2, 0.05, 0.05, 0.05, 0.05]), place))
        text = ",".join(parts)
        if rng.random() < 0.7:
            kept = [label for label in extents if label in text and rng.random() < 0.6]
            text += "->" + "".join(rng.permutation([*kept, "..."]))
        same_outcome(agrees, lambda *operands, text=text: np.einsum(text, *operands), *arrays)


def test_rows_by_a_matrix_are_one_flat_matmul():
    for function in (operator.matmul, np.dot, lambda x, w: np.einsum("kn,abk->abn", w, x)):
        graph = fk.trace(function, array((5, 6, 3)), array((3, 4)))
        assert graph.kernels == ("matmul_1",)
        assert [graph[name].shape for name in graph["matmul_1"].inputs] == [(30, 3), (3, 4)]


def test_einsum_keeps_the_rows_on_the_left_and_finds_the_cheap_order():
    graph = fk.trace(lambda w, x: np.einsum("ij,jb->ib", w, x), array((4, 3)), array((3, 500)))
    assert graph["matmul_1"].shape == (500, 4)
    graph = fk.trace(lambda a, v: np.einsum("ij,jk,kl,l", a, a, a, v), array((9, 9)), array((9,)))
    assert [graph[name].size for name in graph.kernels] == [9, 9, 9]
    assert {graph[name].unit for name in graph.kernels} == {None}


def test_what_needs_no_matmul_and_what_is_one_unit():
    x = array((3, 3))
    assert ops(fk.trace(lambda x: np.einsum("ij,jk->ijk", x, x), x)) == ["multiply"]
    assert ops(fk.trace(lambda x: np.einsum("ij,ij->i", x, x), x)) == ["multiply", "sum"]
    graph = fk.trace(operator.matmul, x, x.astype(np.float64))
    assert [(graph[name].op, graph[name].unit) for name in graph.kernels] == [
        ("astype", "matmul_1"),
        ("matmul", "matmul_1"),
    ]


def test_float16_is_summed_in_float32():
    ones = np.ones((2, 4097), np.float16)
    graph = fk.trace(lambda a: np.matmul(a, a.T, dtype=np.float32), ones)
    assert ops(graph) == ["matmul"]
    assert evaluate(graph, [ones])["matmul_1"][0, 0] == 4097
    graph = fk.trace(lambda a: (a @ a.T, a.cumsum(1)), ones)
    assert evaluate(graph, [ones])["cumsum_1"][0, -2] == 4096
    wide = evaluate(graph, [ones], widen=True)
    assert (wide["matmul_1"][0, 0], wide["cumsum_1"][0, -1]) == (4097, 4097)
    assert wide["matmul_1"].dtype == np.float64


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.cumsum(), x.cumprod(1), np.cumsum(x.T, -1), np.cumsum(x[0, 0]), np.cumprod(x[:0], 0)),
        lambda x: (np.add.accumulate(x), np.multiply.accumulate(x, 1, np.float64), x.cumsum(0, np.float32)),
        lambda x: np.cumsum(x, 0, out=np.zeros((3, 4))),
        lambda x: np.cumsum(x, 2),
        lambda x: np.add.accumulate(x, None),
        lambda x: np.add.accumulate(x[0, 0]),
    ],
)
def test_scans(agrees, function, dtype):
    same_outcome(agrees, function, array((3, 4), dtype))


@pytest.mark.skipif(not hasattr(np, "cumulative_sum"), reason="new in NumPy 2.1")
def test_scans_with_the_initial_value(agrees):
    x = array((3, 4))
    agrees(lambda x: (np.cumulative_sum(x[0]), np.cumulative_sum(x, axis=0, include_initial=True)), x)
    agrees(lambda x: np.cumulative_prod(x, axis=1, include_initial=True), x)
    same_outcome(agrees, lambda x: np.cumulative_sum(x), x)


def histogram(x, i):
    counts = np.zeros(3, np.int32)
    np.add.at(counts, i, 1)
    return counts


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    "function",
    [
        histogram,
        lambda x, i: np.add.at(x, i, 2),
        lambda x, i: np.subtract.at(x, i, x[0].copy()),
        lambda x, i: np.add.at(x, (slice(None), i), i[:, None]),
        lambda x, i: np.add.at(x, (i, slice(1, None), i[::-1]), i[:, None]),
        lambda x, i: np.add.at(x.T, (..., i[:, None], i), 1),
        lambda x, i: np.add.at(x[1], ([0, 0, 2], 1), i[:3]),
        lambda x, i: np.add.at(x, 1, i[0]),
        lambda x, i: np.add.at(x, i[0], 1),
        lambda x, i: np.add.at(x, x > 0, 3),
        lambda x, i: np.add.at(x, i[:0], 3),
        lambda x, i: np.add.at(x, i, np.ones(2, int)),
        lambda x, i: np.add.at(x, [3], 1),
        lambda x, i: (np.bincount(abs(i), minlength=4), np.bincount(abs(i), x.ravel()[:5], 3)),
        lambda x, i: np.bincount([0, 5, 5], x[0, 0, :3]),
        lambda x, i: np.bincount(abs(i), x[0, 0], 3),
    ],
)
def test_sums_by_index(agrees, function, dtype):
    same_outcome(agrees, function, array((3, 3, 4), dtype), np.array([0, 2, 2, -1, 0], np.int32))


@pytest.mark.parametrize("bad", [3, -1])
def test_a_bin_out_of_range_is_an_error(run, bad):
    graph = fk.trace(lambda i: np.bincount(i, minlength=3), np.array([0, 1]))
    with pytest.raises(fk.OutOfRangeError):
        run(graph, np.array([0, bad]))
