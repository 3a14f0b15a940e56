"""Arrays that are not arguments: made inside the function, or closed over."""

import functools
import threading
import types

import numpy as np
import pytest
from numpy import asarray, zeros

from fusion_kernels.errors import TraceError
from fusion_kernels.frontends.tracing import trace

TABLE = np.linspace(1, 2, 6)
TABLES = {"pair": (TABLE * 2, [TABLE * 3])}
X = np.array([0.5, -1.0, 2.0, 4.0])
INDEX = np.array([3, 0, -1])


class Encoder:
    shared = TABLE * 4

    def __init__(self):
        self.table = TABLE * 5

    def encode(self, i):
        return self.table[i] + self.shared[i]


ENCODER = Encoder()


def look_up(i, table=TABLE * 6):
    return table[i]


def test_writing_into_new_arrays(agrees):
    def f(x):
        out, total, grid = np.zeros(5), zeros(4), np.empty((2, 4), np.float32)
        tail, rows = out[1:], list(grid)
        out[0] = 7
        out[1:] = asarray(x)
        total += x
        rows[0][:], rows[1][:] = x, tail
        ramp = np.arange(4.0) * 2
        ramp[x > 0] = 0
        scaled = TABLE[:4] * 2
        scaled += x
        copy = TABLE.copy()
        np.exp(x, out=copy[2:])
        return out, total, grid, ramp, scaled, copy

    agrees(f, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda i: TABLE[i],
        lambda i: TABLE[::-1][i] + (TABLE + 1)[i] + TABLE.reshape(2, 3).T[i % 3, 1],
        lambda i: np.take(TABLE, i) + TABLE.take(i) + np.asarray(TABLE)[i] + TABLE.astype(int)[i],
        lambda i: TABLES["pair"][0][i] + TABLES["pair"][1][0][i],
        lambda i: ENCODER.encode(i) + look_up(i),
        lambda i: np.array([1, 2, 3, 4])[i] + np.arange(9)[i] + np.sin(np.linspace(0, 1, 5))[i],
        lambda i: (
            np.cumsum(TABLE)[i] + TABLE.cumsum()[i] + TABLE.round(1)[i] + TABLE.std() + TABLE.argsort()[i]
        ),
        lambda i: np.meshgrid(np.arange(4), np.arange(2))[0][1][i],
        (lambda table: lambda i: table[i])(TABLE * 7),
        Encoder().encode,
        functools.partial(look_up, table=TABLE * 8),
    ],
)
def test_a_table_takes_a_traced_index(function, agrees):
    agrees(function, INDEX)


def test_new_arrays_are_ordinary_data(agrees):
    def f(x):
        order = np.argsort(np.array([3, 1, 2, 0]))
        matrix = np.eye(2)
        matrix[0, 1] = 3
        matrix.flat[2] = 1
        ones = np.ones(4)
        order[:] = np.random.default_rng(0).permutation(order)
        ones[order[:2]] += np.linalg.inv(matrix @ matrix).trace()
        shape = np.array([2, 2])
        if ones.max() > 0 and isinstance(ones, np.ndarray) and 2 in shape:
            spectrum = np.fft.rfft(ones).real
            return (
                (x[order] * ones).reshape(shape) * spectrum[0] * len(shape.tolist()),
                f"{shape}",
                bytes(shape),
            )

    agrees(f, X)


def test_constructors_are_still_seen_in_a_loop_that_python_has_optimised(agrees):
    def f(x):
        for _ in range(100):
            out = np.zeros(4)
            out[:] = np.float32(x)
            x = out
        return x

    agrees(f, X)


def test_numpy_objects_keep_their_identity(agrees):
    def f(x, reducer):
        assert reducer is np.sum
        assert x.dtype == np.float64
        assert x.dtype.type is np.float64
        return x.astype(np.float32) * np.float32(2)

    trace(f, X, np.sum)


def test_a_constant_is_copied_when_it_is_used(run):
    weights = np.ones(4)

    def f(x):
        first = x * weights
        weights[:] = 2
        return first + x * weights + weights

    graph = trace(f, X)
    weights[:] = 100
    assert run(graph, X).tolist() == (X * 3 + 2).tolist()
    assert len(graph.constants) == 2


@pytest.mark.parametrize(
    "write",
    [
        lambda x: TABLE.__setitem__(slice(4), x),
        lambda x: TABLE[:4].__iadd__(x),
        lambda x: np.exp(x, out=np.asarray(TABLE)[:4]),
        lambda x: np.reshape(TABLE, (2, 3)).__setitem__((0, 0), x[0]),
        lambda x: np.random.default_rng(0).random(4).__setitem__(0, x[0]),
    ],
)
def test_a_write_into_a_closed_over_array_is_refused(write):
    with pytest.raises(TraceError):
        trace(write, X)
    assert TABLE.tolist() == np.linspace(1, 2, 6).tolist()


def test_replacing_closed_over_state_is_refused():
    state = types.SimpleNamespace(w=(w := np.ones(4)), last=w * 2)

    def step(x):
        state.w = state.w - x

    def remember(x):
        state.last = x + 1
        return state.last * 2

    with pytest.raises(TraceError, match="stores a traced value in `w`"):
        trace(step, X)
    trace(remember, X)
    assert state.w is w
    assert type(state.last) is np.ndarray


def test_an_argument_that_is_also_closed_over_cannot_be_written():
    def f(x):
        x += 1
        return x + TABLE * 2

    with pytest.raises(TraceError, match="same memory"):
        trace(f, TABLE)


def test_a_table_cached_during_the_trace_is_a_plain_array_afterwards(agrees):
    cache = {}

    def f(i):
        return cache.setdefault("table", np.arange(5.0))[i]

    agrees(f, INDEX)
    assert type(cache["table"]) is np.ndarray


def snapshot():
    held = [TABLE, TABLES["pair"], TABLES["pair"][1][0], ENCODER.table, Encoder.shared, look_up.__defaults__]
    return [id(each) for each in (*held, zeros, type(np), np.zeros, np.asarray, np.float32)]


@pytest.mark.parametrize("fails", [False, True])
def test_everything_is_as_before(fails):
    def f(i):
        result = TABLE[i] + TABLES["pair"][0][i] + ENCODER.encode(i) + look_up(i) + zeros(3)
        return result / 0 if not fails else 1 / 0

    before = snapshot()
    if fails:
        with pytest.raises(ZeroDivisionError):
            trace(f, INDEX)
    else:
        trace(f, INDEX)
    assert snapshot() == before


def test_other_threads_are_unaffected_and_may_trace_too():
    seen = []

    def elsewhere():
        seen.extend(type(each) for each in (np.zeros(2), zeros(2), TABLE * 2, TABLE[1:], np.sort(TABLE)))
        seen.append(trace(lambda i: TABLE[i], INDEX).kernels)

    def f(i):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        out = np.zeros(3)
        out += TABLE[i]
        return out

    before = snapshot()
    assert trace(f, INDEX).kernels == ("gather_1", "add_1")
    assert seen == [np.ndarray] * 5 + [("gather_1",)]
    assert snapshot() == before


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
def test_shuffling_is_right_or_refused(agrees, generator):
    def shuffled(x):
        order = np.arange(x.size).reshape(x.shape)
        generator(0).shuffle(order)
        return x + order

    agrees(shuffled, np.ones(8))
    with pytest.raises(TraceError, match="permutation"):
        trace(shuffled, np.ones((8, 2)))
    agrees(lambda x: x[generator(0).permutation(len(x))], np.arange(16.0).reshape(8, 2))
