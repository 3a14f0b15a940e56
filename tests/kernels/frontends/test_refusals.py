"""What cannot be traced raises an error with the user's line and a way out."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from running import thorough

from fusion_kernels.errors import Error, OutOfRangeError, TraceError
from fusion_kernels.frontends.tracing import NODE_LIMIT, recorder, trace

X = np.arange(6.0).reshape(2, 3)
INDEX = np.array([1, 0])

CASES = [
    (lambda x, i: x if x.sum() > 0 else -x, "np.where"),
    (lambda x, i: max(x[0, 0], 1), "np.maximum"),
    (lambda x, i: math.sqrt(x[0, 0]), "np.sqrt"),
    (lambda x, i: range(i[0]), "Python integer"),
    (lambda x, i: np.zeros(i[0]), "outside the traced function"),
    (lambda x, i: x[: i[0]], "depends on the data"),
    (lambda x, i: x[x > 0], "np.where"),
    (lambda x, i: len(x[x > 0]), "depends on the data"),
    (lambda x, i: x[x > 0].max(), "where=mask"),
    (lambda x, i: x[x > 0] + x[x > 1], "same mask"),
    (lambda x, i: x.__setitem__(x > 0, x[0]), "depends on the data"),
    (lambda x, i: np.where(x > 0), "depends on the data"),
    (lambda x, i: np.unique(x), "depends on the data"),
    (lambda x, i: x.__setitem__(i, 0), "through a mask"),
    (lambda x, i: x[i[0]].fill(0), r"\.copy\(\)"),
    (lambda x, i: np.sort(x), "np.sort is not supported"),
    (lambda x, i: np.maximum.at(x, i, 1), "np.maximum.at is not supported"),
    (lambda x, i: np.add.at(i, i, 0.5), "the same dtype"),
    (lambda x, i: np.einsum("ii->i", x[:, :2]).fill(0), "fill_diagonal"),
    (lambda x, i: x.sort(), "np.sort or np.partition"),
    (lambda x, i: np.put(x, 0, 1), "Assign through"),
    (lambda x, i: np.arange(i[0]), "length depends on the data"),
    (lambda x, i: np.histogram(x, "auto"), "number of bins"),
    (lambda x, i: np.digitize(x, i), "np.searchsorted"),
    (lambda x, i: np.delete(x, i), "depends on the data"),
    (lambda x, i: np.r_["1", x, x], "np.concatenate"),
    (lambda x, i: np.mgrid[0 : i[0]], "np.mgrid is not supported"),
    (lambda x, i: x[i[0] : i[1]], "static="),
    (lambda x, i: x.sum().is_integer(), "`is_integer` needs the value"),
    (lambda x, i: i.sum().bit_count(), "`bit_count` needs the value"),
    (lambda x, i: np.ndarray.sum(x), "needs a real array"),
    (lambda x, i: scipy.linalg.expm(x[:, :2]), "fk.host_call"),
    (lambda x, i: scipy.fft.fft(x), "call of scipy(?s:.*)fk.host_call"),
    (lambda x, i: x.sum().item(), "`item` is not supported"),
    (lambda x, i: x.flat, "`flat`"),
    (lambda x, i: np.bincount(i), "minlength="),
    (lambda x, i: np.zeros(3).resize(4, refcheck=False), "np.pad"),
    (lambda x, i: np.arcsin(x * 1j), "z.real and z.imag"),
    (lambda x, i: np.pad(x, 1, "mean"), "reflect"),
    (lambda x, i: np.broadcast_to(x, (2, 2, 3)).fill(0), "copy"),
    (lambda x, i: np.random.default_rng(0).random(3)[i], r"np\.array\(other\)"),
    (lambda x, i: (x * k for k in range(2)), "generator"),
]


@pytest.mark.parametrize(("function", "way_out"), CASES)
def test_the_error_has_the_line_and_a_way_out(function, way_out):
    with pytest.raises(TraceError, match=way_out) as caught:
        trace(function, X, INDEX)
    assert f"{__file__}:{function.__code__.co_firstlineno}: (lambda x, i:" in str(caught.value)


@pytest.mark.parametrize("function", [lambda x: x[2], lambda x: x[:, [0, -4]], lambda x: np.take(x, 6)])
def test_a_known_index_out_of_range(function):
    with pytest.raises(OutOfRangeError, match="out of range") as caught:
        trace(function, X)
    assert isinstance(caught.value, Error)
    assert isinstance(caught.value, IndexError)


def test_a_type_error_that_real_arrays_give_too_is_left_alone():
    with pytest.raises(TypeError, match="not callable"):
        trace(lambda x: x(0), X)


def test_a_swallowed_refusal_still_fails_the_trace():
    def f(x):
        try:
            return x / float(x.max())
        except Exception:
            return x

    with pytest.raises(TraceError, match="Python float"):
        trace(f, X)


def test_replacing_an_item_of_an_argument():
    def f(state):
        state["x"] = state["x"] + 1

    with pytest.raises(TraceError, match=r"`state\.x`"):
        trace(f, {"x": X})


def test_a_write_that_depends_on_a_layout_that_cannot_be_told():
    def f(x):
        mixed = x + x.T
        mixed.reshape(-1)[0] = 1
        return mixed

    with pytest.raises(TraceError, match="layout"):
        trace(f, np.eye(3))


def test_a_view_that_cannot_be_followed():
    def f(x):
        out = np.zeros((3, 3))
        diagonal = np.diagonal(out)
        out[0] = x[0]
        return diagonal + 1

    with pytest.raises(TraceError, match="cannot follow"):
        trace(f, X)


def test_a_traced_value_cannot_outlive_its_trace():
    kept = []
    trace(lambda x: kept.append(x + 1), X)
    with pytest.raises(TraceError, match="outside the trace"):
        kept[0] + 1
    with pytest.raises(TraceError, match="outside the trace"):
        trace(lambda x: x + kept[0], X)


def test_a_result_that_hides_traced_values():
    class Box:
        def __init__(self, value):
            self.value = value

    with pytest.raises(TraceError, match="Box"):
        trace(lambda x: Box(x + 1), X)


@pytest.mark.parametrize(
    "argument", [np.ones(2, np.clongdouble), np.longdouble(1), np.ma.ones(2), np.ones(2, ">f4")]
)
def test_an_argument_that_cannot_be_traced(argument):
    with pytest.raises(TraceError, match="Argument `x`"):
        trace(lambda x: x, argument)


def test_a_loop_over_a_long_array_is_refused_at_once():
    with pytest.raises(TraceError, match="200,000 nodes"):
        trace(lambda x: sum(x), np.zeros(NODE_LIMIT + 1))


@pytest.mark.parametrize("limit", [2000, *thorough(NODE_LIMIT)])
def test_an_endless_loop_meets_the_node_limit(limit, monkeypatch):
    monkeypatch.setattr(recorder, "NODE_LIMIT", limit)

    def f(x):
        while True:
            x = x * 2 + 1

    with pytest.raises(TraceError, match=f"{limit:,} nodes"):
        trace(f, X)


def test_a_kept_flat_iterator_would_miss_a_traced_write():
    def f(x):
        out = np.zeros(3)
        flat = out.flat
        out[:] = x[0]
        return flat[1] + x

    with pytest.raises(TraceError, match="reshape"):
        trace(f, X)
