"""Small groups for each schedule, with ragged edges. Run as a script under Oclgrind, on the names of some."""

import sys

import numpy as np
from running import assert_matches_numpy, normal

import fusion_kernels as fk
from fusion_kernels.planning.steps import Steps


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def added(base, where, values):
    result = base.copy()
    np.add.at(result, where, values)
    return result


def places(extent, *shape):
    return np.random.default_rng(shape).integers(-extent, extent, shape)


def maps():
    yield None, lambda x, b: np.maximum(x * b, 0), normal(7, 37), normal(37)
    yield None, lambda x: np.pad(x, 1)[2:, :-2] + np.roll(x, 3, 1) + x.T, normal(21, 21)
    yield None, lambda x, at: x[at] * 2, normal(9, 6, dtype=np.float16), places(9, 13)


def rows():
    yield None, lambda x: softmax(x, 1), normal(3, 301)
    yield None, lambda x: softmax(x, 1), normal(37, 5)
    yield None, lambda x: softmax(x, 0), normal(70, 9)
    yield None, lambda x: (x.argmax(1), x.min(1), x.var(1)), normal(2, 515, dtype=np.float64)
    yield None, np.sum, normal(70_001)


def scans():
    for shape, axis in ((3, 301), 1), ((37, 5), 1), ((70, 9), 0):
        yield "RowScans", lambda x, axis=axis: np.cumsum(x * 2, axis) + 1, normal(*shape)
    yield "SplitScans", np.cumsum, normal(40_003)


def scatters():
    yield "Scatters", added, normal(5), places(5, 703), normal(703)
    yield "Scatters", added, normal(300, 6), places(300, 41), normal(41, 6)
    yield "Scatters", added, places(9, 7), places(7, 77), places(100, 77)


def tiles():
    yield "PlainTile", lambda a, b: np.maximum(a @ b, 0), normal(67, 21), normal(21, 35)
    yield "PlainTile", lambda a, b: a.T @ b.T, normal(19, 33), normal(18, 19)
    yield "PlainTile", np.matmul, normal(9, 1100), normal(1100, 7)


def sliced_tiles():
    def layer(weights):
        return lambda x: np.maximum(x @ weights, 0)

    for m, k, n in (5, 70, 19), (1, 300, 33):
        yield "SlicedTile", layer(normal(k, n)), normal(m, k)


def chains():
    def step(x, a, b):
        h = np.tanh(x @ a)
        error = h @ b - 1
        return h.T @ error, x.T @ (error @ b.T * (1 - h * h)), (error * error).sum()

    args = normal(70, 3), normal(3, 16), normal(16, 4)
    yield "PlainChain", lambda x, a, b: softmax(np.maximum(x @ a, 0) @ b, 1), *args
    yield "PlainChain", step, *args


def elements():
    def operator(u, v, slope, lift, own, across):
        jumps = [w[own] - w.reshape(-1)[across] for w in (u, v)]
        return slope @ v + lift @ jumps[0], slope @ u * u + lift @ (jumps[0] * jumps[1])

    shapes = (10, 37), (10, 37), (10, 10), (10, 12)
    arrays = [normal(*shape, dtype=np.float64, seed=n) for n, shape in enumerate(shapes)]
    yield "GpuElements", operator, *arrays, places(10, 12), places(370, 12, 37)


CASES = [maps, rows, scans, scatters, tiles, sliced_tiles, chains, elements]


def kinds_of(core):
    """The names of a core's class and of its parts' classes."""
    return {type(each).__name__ for each in (core, *vars(core).values())}


if __name__ == "__main__":
    assert "Oclgrind" in fk.devices()[0].name
    for cases in (cases for cases in CASES if cases.__name__ in sys.argv[1:]):
        for kind, function, *args in cases():
            plan = fk.Plan(fk.trace(function, *args)).with_options(target="gpu").fuse("*")
            (core,) = (step.schedule.core for step in Steps(plan).steps)
            assert kind in kinds_of(core) if kind else core is None, (kind, core and kinds_of(core))
            assert_matches_numpy(plan.compile(), function, *args, tolerance=1e-4)
