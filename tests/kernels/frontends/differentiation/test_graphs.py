"""Which nodes a backward pass becomes, and what is refused."""

import math

import numpy as np
import pytest

import fusion_kernels as fk

X = np.linspace(-1, 1, 32, dtype=np.float32).reshape(8, 4)
W, B = X[:4].copy(), X[0].copy()
INDEX = np.array([0, 3, 3, 7])


def backward(function, *args, **options):
    graph = fk.trace(fk.value_and_grad(function, **options), *args)
    return graph, [graph[name] for name in graph.kernels if name.startswith("grad/")]


def layer(h, w, b):
    return np.maximum(h @ w.astype(h.dtype) + b.astype(h.dtype), 0)


def loss(layers, x):
    for w, b in layers:
        x = layer(x, w, b)
    return np.mean(x.astype(np.float32) ** 2)


def test_a_network_has_only_the_nodes_that_it_needs():
    graph, nodes = backward(loss, [(W, B), (W, B)], X)
    assert [node.name.removeprefix("grad/") for node in nodes] == [
        "multiply_1",
        *("layer.1/greater_1", "layer.1/where_1", "layer.1/sum_1", "layer.1/matmul_1", "layer.1/matmul_2"),
        *("layer.0/greater_1", "layer.0/where_1", "layer.0/sum_1", "layer.0/matmul_1"),
    ]
    assert graph.operands["grad/layer.1/greater_1"][0] == "layer.1/maximum_1"
    assert graph.operands["grad/layer.1/matmul_1"] == ("grad/layer.1/where_1", "layers.1.0")
    assert graph.operands["grad/layer.1/matmul_2"] == ("layer.0/maximum_1", "grad/layer.1/where_1")
    assert graph["grad/layer.1/sum_1"].attrs["axes"] == (0,)
    assert graph["grad/layer.0/matmul_1"].origin == graph["layer.0/matmul_1"].origin
    assert not any(node.op == "reshape" for node in graph.nodes)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.exp(x).sum(), []),
        (lambda x: (np.sin(x) + np.cos(x)).sum(), ["subtract"]),
        (lambda x: np.tanh(x).sum(), ["multiply", "subtract"]),
        (lambda x: (x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3]).sum(), ["concatenate"]),
        (lambda x: np.exp(x[2:]).sum(), ["pad"]),
        (lambda x: (x[INDEX] * x[INDEX - 1] + x[INDEX - 2]).sum(), ["scatter_add"] * 3),
        (lambda x: (x[:, 1][INDEX] * x[:, 1][INDEX - 1]).sum(), ["scatter_add", "scatter_add", "pad"]),
    ],
)
def test_lean_derivatives(function, expected):
    assert [node.op for node in backward(function, X)[1]] == expected


def test_a_plan_fits_where_the_scale_happens_to_cancel_the_mean():
    graphs = [backward(loss, [(W, B)], x, loss_scale=16)[0] for x in (X, X[:5])]
    assert graphs[0].kernels == graphs[1].kernels


def test_second_derivatives_have_a_scope_of_their_own():
    graph = fk.trace(fk.grad(lambda x: fk.grad(lambda y: np.log(y).sum())(x).sum()), X)
    assert {name.rpartition("/")[0] for name in graph.kernels} == {"grad", "grad/grad"}


def test_master_weights_get_float32_sums(run):
    def mixed(weights, x, index):
        w, b, gain, table = (each.astype(np.float16) for each in weights)
        return ((x @ w.T + b) + x * gain + table[index]).sum(dtype=np.float32)

    rows = 4097  # float16 cannot hold this number.
    args = (W, B, B, X), np.ones((rows, 4), np.float16), np.zeros(rows, np.int32)
    graph, nodes = backward(mixed, *args)
    (product,) = (node for node in nodes if node.op == "matmul")
    assert [graph[name].dtype for name in (*product.inputs, product.name)] == [
        "float16",
        "float16",
        "float32",
    ]
    for gradient in run(graph, *args)[1]:
        assert gradient.dtype == np.float32
        assert np.all(gradient[0] == rows)


@pytest.mark.parametrize("scale", [2**15, np.float32(2**15), np.array(2**15, np.float32)])
def test_loss_scaling_keeps_small_gradients(run, scale):
    def small(layers, x):
        return loss(layers, x) * np.float32(1e-7)

    def both(layers, x, scale):
        return fk.grad(small)(layers, x), fk.value_and_grad(small, loss_scale=scale)(layers, x)

    args = [(W, B)], X.astype(np.float16), scale
    plain, (value, scaled) = run(fk.trace(both, *args), *args)
    exact = run(fk.trace(fk.grad(small), [(W, B)], X), [(W, B)], X)
    assert value == pytest.approx(small([(W, B)], X), rel=1e-2)
    assert np.abs(plain[0][0] - exact[0][0]).max() > 0.1 * np.abs(exact[0][0]).max()
    np.testing.assert_allclose(scaled[0][0], exact[0][0], rtol=1e-2, atol=1e-10, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_gradient_has_its_arguments_dtype(run, dtype):
    def function(x):
        return (x * X).sum() + np.add(x, 1, dtype=np.float16).max() + (x @ W.astype(np.float16)).sum()

    x = X.astype(dtype)
    expected = X + W.astype(np.float16).sum(1, dtype=np.float32) + (X == 1)
    found = run(fk.trace(fk.grad(function), x), x)
    np.testing.assert_allclose(found, expected.astype(dtype), atol=4e-3, strict=True)


def test_outside_a_trace_it_runs_on_the_device():
    def function(x, count, *, power):
        x *= x
        count += 1
        return (x**power).sum(), {"mean": x.mean()}

    x, count = X.copy(), np.zeros(1, np.int32)
    gradient = fk.value_and_grad(function, has_aux=True)
    (value, aux), found = gradient(x, count, power=2)
    np.testing.assert_allclose([value, aux["mean"]], [(X**4).sum(), (X**2).mean()], rtol=1e-5)
    np.testing.assert_allclose(found, 4 * X**3, rtol=1e-5, strict=True)
    assert np.array_equal(x, X)
    assert count == 1


@pytest.mark.parametrize(
    ("function", "args", "options", "message"),
    [
        (np.sin, [X], {}, r"shape \(8, 4\).*\.sum\(\)"),
        (lambda x: x.argmax(), [X], {}, "dtype int64"),
        (lambda x: (x.sum(), x), [X], {}, "returns a tuple.*has_aux=True"),
        (lambda x: None, [X], {}, "returns a NoneType"),
        (np.sum, [X], {"has_aux": True}, "must return a pair"),
        (lambda x: x.sum(), [INDEX], {}, "argument 0, which has the dtype int64"),
        (lambda p: p["w"].sum(), [{"w": X, "step": 3}], {}, "argument 0.step, which has the dtype int"),
        (lambda p: 1.0, [[]], {}, "holds no float"),
        (lambda p: 1.0, [object()], {}, "Argument 0 is a object"),
        (lambda x: np.nextafter(x, 1).sum(), [X], {}, "np.nextafter has no derivative"),
        (math.sin, [1.0], {}, "converted to a Python float"),
        (lambda x: x.sum(), [X], {"argnums": 1}, "1 positional arguments"),
        (lambda x: x.sum(), [X], {"argnums": (0, -1)}, "twice"),
        (lambda x: x.sum(), [X], {"argnums": "x"}, "argnums takes"),
        (lambda x: x.sum(), [X], {"loss_scale": 0}, "loss_scale takes"),
        (lambda x: x.sum(), [X], {"loss_scale": B}, "loss_scale takes"),
        (X, [X], {}, "Only a function"),
    ],
)
def test_errors(function, args, options, message):
    with pytest.raises(fk.Error, match=f"(?s){message}"):
        fk.grad(function, **options)(*args)
