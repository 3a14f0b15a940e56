"""Each supported call gives what NumPy gives: values, dtypes, shapes and scalar-ness."""

import numpy as np
import pytest

from fusion_kernels.frontends.tracing import trace
from fusion_kernels.graph.ops import ELEMENTWISE

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]
UFUNCS = [getattr(np, name) for name in ELEMENTWISE if isinstance(getattr(np, name, None), np.ufunc)]

EXPRESSIONS = """
x * 2 + y; 2.5 * i; i / 2; i // 2; i % 3; -x; abs(i); ~m; m & (i > 0); i << 1; divmod(i, 3); np.modf(x * 3)
x ** 2; abs(x) ** 0.5; x ** -1; x ** 1; x ** 0; x ** 3; i ** 2; i ** 2.0; m ** 2; 2 ** x; x ** np.float64(2)
x + [1, 2, 3, 4]; x + np.float64(1); x + np.array(1.0); x == None; np.add(i, i, dtype=np.float32)
i.astype(np.uint8) < 300; i.astype(np.uint8) == -1; i > -2**70; i.astype(np.uint64) < i.astype(np.int64)
np.where(m, x, 0); np.where(i, 1, 0.5); np.where(m, i, x); np.where(m[0, 0, 0], 1, 2)
np.clip(x, -0.5, 0.5); x.clip(0); x.clip(max=y); np.clip(i, -1, 0.5); np.clip(i.astype(np.uint8), -5, 300)
x.astype(int); x.astype(np.float16); np.float32(i); np.int32(x.sum()); np.asarray(x, float)
np.array(x, ndmin=4)
np.round(x); x.round(2); np.round(i * 17, -1); x.real; x.imag; x.conj(); np.sinc(x); np.polyval([1, 2, 3], x)
np.nan_to_num(x / i); np.isclose(x, y); np.allclose(x, x) & m; np.select([m, i > 1], [x, y], 7)
np.tril(x, 1); np.triu(x[0]); np.outer(y, x[0]); np.subtract.outer(y, y); np.gradient(x); np.gradient(y, 0.5)
np.fix(x)
x[1]; x[1, 2, 3]; x[..., None, ::-2]; x[:, 5:]; x[-1, ::-1][1:, 0]; x[None][1:]; x[0, 0, 0, ...]; x[()]
x[i % 2]; x[:, i % 3]; x[..., [0, -1]]; x[[0, 1], :, [1, 2]]; x[0, :, [1, 2]]; x[:, [0], [1, 2]]; x[[]]
x[:, [[0], [1]], None, [1, 2]]; x[np.array([True, False])]; x[:, np.eye(3, 4, dtype=bool)]; y[y.argmax()]
x[i[0, 0, 0] % 2]; y[[i[0, 0, 0], 1]]; x[np.ix_([0, 1], [2, 0])]; x[np.arange(2), i[:, 0, 0] % 3]
np.take(x, i); x.take([1, 2], axis=1); np.take(y, i * 9, mode="clip"); np.take(y, i * 9, mode="wrap")
np.take(y, 2); np.take_along_axis(x, i % 3, 1); np.take([1.0, 2.0, 3.0, 4.0], i)
x.reshape(-1, 4); x.reshape((4, 6), order="F"); x.T.reshape(6, 4); x.ravel(); x.T.ravel("K"); x.flatten("F")
x.T; x.mT; x.transpose(1, 0, 2); np.moveaxis(x, 0, -1); np.rollaxis(x, 2); x.swapaxes(0, 1); x[:1].squeeze()
np.expand_dims(y, (0, 2)); np.atleast_3d(y); np.atleast_2d(y, x.sum()); np.broadcast_to(y, (3, 4))
np.broadcast_arrays(x, y); np.flip(x); np.fliplr(x); np.rot90(x); np.rot90(x, 3, (1, 2)); np.split(x, 2, -1)
np.array_split(x, 2, 1); np.hsplit(x, [1]); np.ascontiguousarray(x.T); list(x); sum(x); x.sum().reshape(1)
np.concatenate([x, i], 1); np.concatenate([x, y], None); np.concatenate(x); np.stack([y, y * 2], -1)
np.hstack([y, 1]); np.vstack([y, x[0]]); np.dstack([y, y]); np.column_stack([y, x[0].T]); np.append(y, 0)
np.array([y[0], 2.0]); np.array([[y[0], y[1]], [0, 1]], np.float32); np.tile(y, (2, 3)); np.tile(x, 2)
np.repeat(x, 2, 1); y.repeat([1, 0, 2, 1]); np.repeat(x, 2); np.roll(x, 5); np.roll(x, (1, -1), (0, 2))
np.pad(x, 1); np.pad(y, (9, 2), "reflect"); np.pad(x, 2, "wrap"); np.pad(i, 1, constant_values=2.7)
np.pad(x[0], 1, constant_values=((1, 2), (3, 4))); np.pad(y, 1, constant_values=y.max()); np.pad(x, 1, "edge")
np.diff(x); np.diff(i, 2, 1); np.diff(m); np.diff(y, prepend=0); np.diff(x, axis=0, append=x)
np.zeros_like(x); np.ones_like(i, float); np.full_like(i, 2.5); np.full_like(x, y); np.zeros_like(x, shape=3)
np.full((2, 2), y[0]); np.copy(x); x.copy(); np.shape(x); np.ndim(y); np.size(x, 1); np.result_type(x, i).name
x.sum(); m.sum(0); i.astype(np.uint8).sum((0, 2), keepdims=True); x.sum(dtype=float); x.sum(()); i.prod(-1)
x.min(1); np.amax(i); x.max(1, initial=0.5); x.max(where=m, initial=-9); x.sum(1, where=m); m.any(0); x.all()
i.mean(); x.mean((0, 1)); x.mean(0, where=m | (i < 9)); x.var(1, ddof=1); i.std(); x.astype(np.float16).mean()
x.argmax(); x.argmin(1, keepdims=True); np.ptp(x, 0); np.count_nonzero(i, 1); np.add.reduce(x)
np.maximum.reduce(x, 1); np.average(x, -1, abs(y)); np.average(i); np.nansum(x); np.nanmean(x, 0)
np.linalg.norm(x); np.linalg.norm(i, axis=1); np.linalg.norm(y, 1); np.linalg.norm(y, np.inf)
np.linalg.norm(y, 3); np.linalg.norm(y, 0); np.linalg.norm(x, axis=(0, 2), keepdims=True)
np.linalg.norm(x[0], 1); np.linalg.norm(x, -np.inf, (2, 1)); np.linalg.vector_norm(x, axis=(0, 1, 2))
x[:0].sum(); x[:0].mean(); x[:0].var(); x[:0].max(1); x[:0].max(0, initial=1); x[:0] + y; x.sum().sum()
x[m].sum(); x[m].mean(); (x[m] * i[m]).prod(); (x[m] > 0).any(); x[m[..., 0]].sum(); x[:, m[0]].sum()
"""

STATEMENTS = """
x += y; x *= i; i //= 2; i <<= 1; m ^= True; x **= 2; x[0] = y; x[:, 1:] = x[:, :-1]; x[...] = 0; x[:] = i
i[0] = x[1] * 3; i[0, 0, 0] = 2.7; x[1, ::-1, 1] = y[:3]; x[0, 0] = y[None, None]; x.T[1] = i.T[0]; x.fill(2)
x.T[...] = x.T + 1; x.T[0, :, :] = y[:2]; x.transpose(1, 2, 0)[1:, 0] = y[:2]; x[:, None, 0] = y
x[0][1][2] = 5; x.reshape(-1)[::5] = 9; x.ravel()[3:7] += y; x.reshape(6, 4).T[1:] *= 2
x.T.reshape(-1)[0] = 9
x.flatten()[0] = 9; x[0, 0, ::2].ravel()[0] = 9; x[0, 0, ::2].reshape(-1)[0] = 9; np.flip(x)[0, 0] = y
np.add(x, 1, out=x); np.sin(y, out=x[0, 0]); np.negative(y, out=x); np.add(x, y, out=x, where=m)
np.greater(x, 0, i); np.multiply(x, 2, out=i, casting="unsafe"); np.clip(x, 0, 1, out=x); x.sum((0, 1), out=y)
np.copyto(x, y); np.copyto(x, 0, where=m); np.putmask(x, m, 3); np.take(x, [0, 2, 4, 6], out=y)
x[m] = 0; x[m] += 1; x[x > 0] = np.sqrt(x[x > 0]) * i[x > 0]; x[m[..., 0]] = y; x[:, m[0]] *= 2
x[m[..., 0], 1] = 5; x[0, m[1]] = x[1, m[1]]; i[m] = x[m]; x[m] = y[i[m]]; x[m] = x.max(); x[m] -= x[m].mean()
x[m] = np.where(i[m] > 0, x[m], 2); x[1:][m[1:]] = 1; x[np.ones_like(m)] = i.ravel()[::-1]
y[[0, 2, 0]] = x[0, 0, :3]; y[[1, 1]] += 1; x[:, [2, 0]] = y; x[[0, 1], :, [1, 2]] = x[:, :, 0]; x[[0], 1] = 7
x[:, [0, 1], [1, 2]] = x[:, :2, 0]; x[0, :, [1, 2]] = x[:, :, 3]; x[:, np.eye(3, 4, dtype=bool)] = y[:3]
np.fill_diagonal(x[0], y[1]); np.fill_diagonal(x[1], y[:3]); y[::-1][[0]] = 1
y[[]] = 1; x[0], x[1] = x[1], x[0]; y[0], y[1] = y[1], y[0]; np.asarray(x)[0] = 1; np.array(x)[0] = 1
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


CHANGED_SINCE_2_0 = ("x ** np.float64(2)", "np.clip(i.astype(np.uint8), -5, 300)")


def arguments():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 3, 4)).astype(np.float32), random.normal(size=4).astype(np.float32)
    return x, y, random.integers(-3, 4, x.shape, np.int32), random.random(x.shape) < 0.5


def function_of(body):
    namespace = {"np": np, "__name__": __name__}
    exec(f"def f(x, y, i, m): {body}", namespace)
    return namespace["f"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("expression", cases(EXPRESSIONS))
def test_expression(expression, agrees):
    if expression in CHANGED_SINCE_2_0 and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("tracing follows the later NumPy here")
    agrees(function_of(f"return {expression}"), *arguments())


@pytest.mark.parametrize("statement", cases(STATEMENTS))
def test_statement(statement, agrees):
    agrees(function_of(f"row = x[0]; {statement}; return row + 0"), *arguments())


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_promotes_as_numpy_does(ufunc, agrees):
    arrays = [np.array([0, 1, 3]).astype(dtype) for dtype in DTYPES]
    partners = [()] if ufunc.nin == 1 else [(each,) for each in (arrays[1], arrays[5], 2, 0.5, np.float32(2))]
    for array in arrays:
        for rest in partners:
            try:
                with np.errstate(all="ignore"):
                    ufunc(array, *rest)
            except TypeError:
                with pytest.raises(TypeError):
                    trace(lambda *args: ufunc(*args), array, *rest)
            else:
                agrees(lambda *args: ufunc(*args), array, *rest)


def test_a_scalar_result_is_not_changed_in_place(agrees):
    def f(x):
        first = total = x.sum()
        element = x[0]
        total += 1
        x[0] = 9
        return first, total, element

    agrees(f, np.arange(3.0))


def test_zero_dimensional_arguments(agrees):
    def f(x):
        x += 1
        return x * 2, x[...], x[()], x.sum(), x[None]

    agrees(f, np.array(2.0))


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("i += 0.5", TypeError),
        ("return i.astype(np.uint8) + 300", OverflowError),
        ("return i ** -1", ValueError),
        ("return x + x[..., :3]", ValueError),
        ("y += x", ValueError),
        ("np.putmask(x, y > 0, 1)", ValueError),
        ("return x.reshape(5)", ValueError),
        ("return x[:0].max()", ValueError),
        ("return x[y]", IndexError),
        ("return x.sum(3)", np.exceptions.AxisError),
    ],
)
def test_what_numpy_rejects_is_rejected_alike(body, error):
    with pytest.raises(error):
        function_of(body)(*arguments())
    with pytest.raises(error):
        trace(function_of(body), *arguments())


@pytest.mark.parametrize(
    "body",
    [
        "return np.maximum.reduce([x, -x]), np.logical_and.reduce([m, x > 0]), np.add.reduce([1, 2])",
        "return x[..., y > 0].sum(2), x[0][m[0, :, 0]].mean(axis=0), x[m].max(initial=-9)",
        "return np.intp(np.count_nonzero(i[m] > 0)), np.linalg.norm(x[m])",
        "z = np.sqrt(x); return np.nanmax(z), np.nanmin(z, 0), np.nanmax(i, 1, keepdims=True)",
        "np.putmask(x, m.reshape(4, 6), 1)",
    ],
)
def test_reductions_of_lists_selections_and_gaps(body, agrees):
    agrees(function_of(body), *arguments())
