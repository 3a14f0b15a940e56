"""Gradients against finite differences and against JAX."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.frontends.differentiation.elementwise import DERIVATIVES, STEPS
from fusion_kernels.graph.ops import ELEMENTWISE

RNG = np.random.default_rng(0)
X = RNG.uniform(0.2, 0.9, (3, 4)) * RNG.choice([-1, 1], (3, 4))
WITH_ZEROS = np.array([[0.0, 2, 3, 0.5], [1.5, 0, 2, 0], [2, 3, 0.5, 0], [0, 0, 0, 2], [1, 2, 3, 4]])
ROWS = np.array([0, 2, 2, -1, 1])
UFUNCS = sorted(({*DERIVATIVES} | STEPS) - {"where", "clip", "copy", "astype", "ldexp", "erf", "erfc"})


def weighed(result):
    """A scalar in which each element counts differently."""
    return (result * np.cos(np.arange(result.size) + 0.3).reshape(result.shape)).sum()


@pytest.fixture
def on_host(run):
    def compiled(function, *examples):
        return partial(run, fk.trace(function, *examples))

    return compiled


def differences(function, x, step=1e-6):
    found = np.zeros(x.shape)
    for place in np.ndindex(x.shape):
        up, down = x.copy(), x.copy()
        up[place] += step
        down[place] -= step
        found[place] = (function(up) - function(down)) / (2 * step)
    return found


def check_orders(on_host, function, x, orders):
    """Each order against the differences of the one before, and the first against those of plain NumPy."""

    def scalar(x):
        return weighed(function(x))

    plain = scalar
    for _ in range(orders):
        gradient = fk.grad(scalar)
        compiled = on_host(gradient, x)
        np.testing.assert_allclose(compiled(x), differences(plain, x), rtol=2e-5, atol=2e-6, strict=True)
        scalar = partial(lambda gradient, x: weighed(gradient(x)), gradient)
        plain = partial(lambda compiled, x: weighed(compiled(x)), compiled)


def ufunc_case(name, xp, x):
    ufunc = getattr(xp, name)
    if getattr(np, name).nin == 2:
        return ufunc(abs(x[:2, None]) * 3 if "power" in name else x[:2, None] * 3, x[2, :, None])
    return ufunc(x * x + 1 if name in ("arccosh", "sqrt") or name.startswith("log") else x)


def test_only_nextafter_and_gammaln_lack_a_derivative():
    def gives_floats(name):
        types = getattr(ELEMENTWISE[name].numpy, "types", ["d"])
        return any(each.endswith("d") for each in types)

    lacking = {name for name in ELEMENTWISE if gives_floats(name)} - {*DERIVATIVES} - STEPS
    assert lacking == {"nextafter", "gammaln"}


@pytest.mark.parametrize("name", UFUNCS)
def test_ufuncs(on_host, name):
    check_orders(on_host, partial(ufunc_case, name, np), X, 2)


def padding(mode, widths):
    return lambda xp, x: xp.pad(x, widths, mode) ** 2


CASES = [
    lambda xp, x: x**3 + x**2 + x**1 + x**0 + x**-1 + abs(x) ** 0.5 + 2**x + x ** np.arange(4),
    lambda xp, x: xp.where(x > 0, x * x, x[0]) + xp.clip(x, x[0] - 0.21, 0.5) + xp.clip(x, -1, x[1] + 0.01),
    lambda xp, x: xp.maximum(x, 0) * xp.minimum(0.5, x) + xp.ldexp(x, np.arange(4)) * x - (-x) - x[0],
    lambda xp, x: x.T.reshape(2, 6)[::-1, 1::2] * x[0, 0] * x[1, None, :3],
    lambda xp, x: x[:, :1] * x[:, 2:3] * x[:, 3:] * x[:, 3:],
    lambda xp, x: x[1:, 1:] * x[:-1, :-1] * x[1:, :-1],
    lambda xp, x: x[:, 1:] * x[:, :-1] * x[:, :0:-1],
    lambda xp, x: x[::2, 0] * x[::2, 1] * x[::-2, 3],
    lambda xp, x: xp.broadcast_to(x[:, None], (2, 3, 5, 4)).sum() + (x[:, :1] + x).sum() + x[:0].sum(),
    lambda xp, x: xp.concatenate([x, x[:0], x[:1] ** 2, xp.ones((2, 4))]) * xp.stack([x[0], x[1]]).sum(0),
    lambda xp, x: xp.concatenate([x, x], 1).sum(1) + xp.roll(x, 1).sum(1) + x.T.sum(0),
    lambda xp, x: xp.roll(x, (1, -2), (0, 1)) * x + xp.tile(x[0], (3, 1)) * xp.repeat(x[:, :2], 2, 1),
    lambda xp, x: xp.pad(x, ((1, 0), (2, 1)), constant_values=x[0, 0]) ** 2,
    *(
        padding(mode, widths)
        for mode in ("edge", "wrap", "reflect", "symmetric")
        for widths in (((1, 0), (2, 1)), ((7, 4), (0, 9)))
    ),
    lambda xp, x: xp.pad(x[:1, :2], 3, "reflect") ** 2,
    lambda xp, x: x[ROWS] * x[ROWS[::-1]] * x[ROWS, ROWS, None] * x[:, ROWS][0, :, None],
    lambda xp, x: xp.take_along_axis(x, xp.argmax(x, 1)[:, None], 1) * x,
    *(
        lambda xp, x, name=name, axis=axis, keep=keep: getattr(xp, name)(x, axis=axis, keepdims=keep) ** 2
        for name in ("sum", "mean", "prod", "min", "max", "var", "std")
        for axis, keep in ((None, False), (0, False), (1, False), (1, True))
    ),
    lambda xp, x: x.reshape(2, 3, 2).prod((0, 2)) + x[:, :1].prod(1) + x.std(1, ddof=1) + x[:, :0].prod(1),
    lambda xp, x: xp.linalg.norm(x, axis=1) * xp.linalg.norm(x) + xp.linalg.norm(x, 3, axis=1),
    lambda xp, x: xp.cumsum(x, 0) * xp.cumprod(x, 1) + xp.cumsum(x).sum() + xp.cumprod(x[:1], 0),
    lambda xp, x: xp.tanh(x @ x.T) @ x @ x[0] + (x @ x.T).sum() + x[0] @ x[1],
    lambda xp, x: x.reshape(2, 3, 2) @ x.reshape(3, 1, 2, 2) * (x[:2, :3] @ x.reshape(2, 3, 2)).sum(),
    lambda xp, x: xp.einsum("ij,kj,kl,ii->li", x, x, x, x[:, :3]),
    lambda xp, x: xp.exp(x - x.max(1, keepdims=True)) / xp.exp(x).sum(1, keepdims=True),
    lambda xp, x: xp.sinc(x) + xp.triu(x) * xp.nan_to_num(x) + xp.gradient(x * x)[1],
]
AT_ZEROS = [
    lambda xp, x: xp.cumprod(x, 1),
    lambda xp, x: xp.cumprod(x, 0),
    lambda xp, x: xp.prod(x, 1),
    lambda xp, x: x ** np.array([0, 1, 2, 3]),
]


@pytest.mark.parametrize("case", CASES)
def test_operations(on_host, agrees, case):
    check_orders(on_host, partial(case, np), X, 3)
    gradient = fk.grad(lambda x: weighed(case(np, x)))
    compiled = on_host(gradient, X)
    agrees(lambda x: compiled(x) if type(x) is np.ndarray else gradient(x), X)  # The graph's contract.


@pytest.mark.parametrize("case", CASES)
def test_operations_in_mixed_precision(on_host, agrees, case):
    def loss(x):
        return weighed(case(np, x))

    x = X.astype(np.float16).astype(np.float32)
    expected = on_host(fk.grad(loss), X)(x.astype(np.float64))
    gradient = fk.grad(lambda x: loss(x.astype(np.float16)), loss_scale=4)
    found = on_host(gradient, x)(x)
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())
    agrees(lambda x: found if type(x) is np.ndarray else gradient(x), x)


@pytest.mark.parametrize("case", AT_ZEROS)
def test_products_at_zeros(on_host, case):
    check_orders(on_host, partial(case, np), WITH_ZEROS, 3)


def writes(x):
    y = x * x
    y[1:, ::2] = x[0, :2] * y[:2, 1::2]
    y[0] += y[2]
    y.T[1] *= x[:, 0]
    y[y > 0.3] = 0.1
    y[x < 0] *= x[x < 0]
    y[[0, 0], [1, 3]] = x[2, 2:]
    return y * x


def fills(x):
    out = np.zeros((4, 4))
    np.add.at(out, ROWS, x[ROWS] ** 2)
    np.subtract.at(out, (slice(None), ROWS), x[0, 0])
    np.multiply(out[:3], x, out=out[1:], where=x > 0)
    out[0, 0] = np.bincount([0, 0, 1, 1], x[0])[1] + x[x > 0].mean()
    return out * out


def overwrites_its_argument(x):
    x = x.copy()
    for _ in range(3):
        x[1:-1] += 0.1 * np.sin(x[2:] * x[:-2])
        x @= np.eye(4)[::-1] * x[0]
    return x


def avoids_what_has_no_value(x):
    """Outside the masks are NaN and infinity, which NumPy never computes."""
    y = x * (np.arange(4) != 1)
    inside = y > 0
    out = np.sqrt(y, out=np.zeros((3, 4)), where=inside)
    out[inside] += np.log(y[inside]) * y[inside] ** x[0, 0] / y[inside]
    return out * np.log(y[inside]).var() + np.sqrt(y[inside]).sum()


@pytest.mark.parametrize("function", [writes, fills, overwrites_its_argument, avoids_what_has_no_value])
def test_in_place_code(on_host, function):
    check_orders(on_host, function, X, 3)


@pytest.fixture(scope="module")
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True) if hasattr(jax, "enable_x64") else jax.experimental.enable_x64():
        yield jax


def check_with_jax(jax, on_host, cases, x):
    """All in one call, since JAX builds slowly."""
    losses = [partial(lambda case, xp, x: weighed(case(xp, x)), case) for case in cases]
    expected = jax.jit(lambda x: [jax.grad(partial(loss, jax.numpy))(x) for loss in losses])(x)
    for place, (loss, wanted) in enumerate(zip(losses, expected, strict=True)):
        found = on_host(fk.grad(partial(loss, np)), x)(x)
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12, err_msg=f"case {place}")


def test_jax_agrees(jax, on_host):
    ufuncs = [partial(ufunc_case, name) for name in UFUNCS if name != "spacing"]
    check_with_jax(jax, on_host, [*ufuncs, *CASES], X)
    check_with_jax(jax, on_host, AT_ZEROS[:3], WITH_ZEROS)


def test_jax_agrees_at_ties_and_kinks(jax, on_host):
    pairs = ("maximum", "minimum", "fmax", "fmin", "hypot", "copysign", "heaviside", "logaddexp")
    cases = [
        *(lambda xp, x, name=name: getattr(xp, name)(x[0], x[1]) for name in pairs),
        lambda xp, x: abs(x) + xp.fabs(x),
        lambda xp, x: xp.clip(x, 0, 1),
        lambda xp, x: xp.clip(x[0], x[1], x[2]),
        lambda xp, x: x.max(0) + x.min(),
        lambda xp, x: xp.abs(x[0]) ** (x[2] + 2),
        lambda xp, x: np.maximum(x, 0) if xp is np else jax.nn.relu(x),
    ]
    check_with_jax(jax, on_host, cases, np.array([[0.0, 1, 1, 0, -1], [0, 1, 0, -1, -1], [0, 2, 1, 0, 1]]))


def test_the_documented_values_at_kinks(on_host):
    def loss(x):
        return abs(x[0]) + np.maximum(x[1], 0) + np.maximum(x[2], x[3]) + np.clip(x[4], 0, 1) + x[5:].max()

    x = np.zeros(9)
    assert on_host(fk.grad(loss), x)(x).tolist() == [1, 0, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25]
    assert on_host(fk.grad(lambda x: np.hypot(x[0], x[1])), x[:2])(x[:2]).tolist() == [0.5, 0.5]


@dataclass
class Network:
    weights: list
    biases: dict
    activation: object = np.tanh

    def __call__(self, x):
        hidden = self.activation(x @ self.weights[0] + self.biases["hidden"])
        return self.activation(hidden @ self.weights[1])[:, 0]


def test_a_physics_informed_loss(on_host):
    points = X[:, :2].copy()

    def network(flat):
        return Network([flat[:6].reshape(2, 3), flat[6:9, None]], {"hidden": flat[9:]})

    def residual(net, points):
        slope = fk.grad(lambda p: net(p).sum())
        laplacian = sum(fk.grad(lambda p, k=k: slope(p)[:, k].sum())(points)[:, k] for k in range(2))
        return np.mean((laplacian - net(points)) ** 2)

    def by_differences(flat, h=1e-3):
        net = network(flat)
        ring = sum(net(points + h * step) for step in (*np.eye(2), *-np.eye(2)))
        return np.mean(((ring - 4 * net(points)) / h**2 - net(points)) ** 2)

    net = network(X.ravel())
    value, gradient = on_host(fk.value_and_grad(residual), net, points)(net, points)
    assert value == pytest.approx(by_differences(X.ravel()), rel=1e-5)
    assert type(gradient) is Network
    assert gradient.activation is None
    found = np.concatenate([*(each.ravel() for each in gradient.weights), gradient.biases["hidden"]])
    np.testing.assert_allclose(found, differences(by_differences, X.ravel(), 1e-3), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (fk.grad(lambda x: x * fk.grad(lambda y: x + y)(x)), 1),
        (fk.grad(lambda x: x * fk.grad(lambda y: x * y)(1.0)), 6),
        (fk.grad(lambda x: fk.grad(lambda y: x * x)(x)), 0),
        (lambda x: fk.grad(lambda a, b: a * b * x)(x, x), 9),
        (lambda x: sum(fk.grad(lambda a, b: a * b * b, (0, -1))(x, x)), 27),
        (fk.grad(lambda x: x * fk.stop_gradient(x * x)), 9),
        (fk.grad(fk.grad(lambda x: x * x * fk.stop_gradient({"x": [x]})["x"][0])), 6),
        (fk.grad(lambda x: fk.grad(lambda y: (y * y, y * x), has_aux=True)(x)[1]), 6),
        (fk.grad(lambda x: fk.value_and_grad(lambda y: y * y, loss_scale=8)(x)[0]), 6),
        (fk.grad(fk.grad(lambda x: x**3, loss_scale=8), loss_scale=4), 18),
        (fk.grad(fk.grad(fk.grad(fk.grad(lambda x: x**5)))), 360),
        (fk.grad(lambda x: 2.0), 0),
        (fk.grad(lambda x: x), 1),
    ],
)
def test_levels_are_not_confused(on_host, function, expected):
    assert on_host(function, 1.0)(3.0) == expected


def test_scans_and_scatters_on_the_device():
    def loss(x):
        return weighed(np.cumprod(x[ROWS], 1).cumsum(0)) + x.prod(1).sum()

    np.testing.assert_allclose(fk.grad(loss)(WITH_ZEROS), differences(loss, WITH_ZEROS), atol=1e-6)


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[np.arange(3), ROWS[1:4]],
        lambda x: x[ROWS[:4], np.arange(4)],
        lambda x: x[np.arange(3)[::-1], ROWS[1:4]],
        lambda x: np.stack([x, x * x], axis=2)[np.arange(3), ROWS[1:4]],
        lambda x: np.take_along_axis(x, x.argmax(axis=1)[:, None], axis=1),
    ],
)
def test_one_element_of_each_row(on_host, pick):
    check_orders(on_host, lambda x: np.sin(pick(x)), X, 2)


def test_a_label_out_of_range_is_reported_without_the_loss():
    gradient = fk.grad(lambda x, labels: x[np.arange(3), labels].sum())
    with pytest.raises(fk.OutOfRangeError):
        gradient(X, np.array([0, 4, 1]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / (1 + np.exp(-x)),
        lambda x: x / (1 + 2 * np.exp2(-x)) - np.maximum(x, 0),
        lambda x: (1 + np.exp(x)) ** -2,
        lambda x: np.reciprocal(np.cosh(x)),
        lambda x: x / np.sinh(x),
    ],
)
def test_an_exponential_that_overflows_in_a_divisor_passes_zero(on_host, function):
    check_orders(on_host, function, X, 2)
    first = fk.grad(lambda x: function(x).sum())
    for gradient in first, fk.grad(lambda x: first(x).sum()):
        for x in np.float16([-30, 30]), np.float32([-200, 200]):
            np.testing.assert_allclose(on_host(gradient, x)(x), 0, atol=1e-6)


def test_the_sigmoid_of_a_scalar():
    assert fk.grad(lambda x: 1 / (1 + np.exp(-x)))(0.0) == 0.25


def test_the_terms_of_a_float16_loss_take_a_scale_beyond_float16(on_host):
    def loss(x):
        h = x.astype(np.float16)
        return 0.5 * np.mean(h * h) + h.sum() / h.size

    x = np.linspace(-1, 1, 1024, dtype=np.float32)
    found = on_host(fk.grad(loss, loss_scale=2**20), x)(x)
    np.testing.assert_allclose(found * x.size, x + 1, atol=3e-3)
