"""Inputs, folding, scopes, opsets and refusals."""

import pickle

import numpy as np
import onnx
import pytest
from onnx_text import model, reference
from running import assert_same, normal

import fusion_kernels as fk
from fusion_kernels.frontends.onnx.table import NEWEST_OPSET
from fusion_kernels.graph.evaluate import evaluate
from fusion_kernels.runtime import constants

EMBEDDING = model(
    """embed (int64[batch, length] ids, float[batch, length, 1] mask) => (float[batch, length, 8] y) {
        rows = Gather(table, ids)
        y = Mul(rows, mask)
    }""",
    table=normal(10, 8),
)


def evaluated(graph, **inputs):
    values = evaluate(graph, graph.signature.bind((), inputs))
    return graph.signature.results([values[name] for name in graph.outputs], (), {})


def test_a_program_takes_keywords_and_returns_a_dict():
    inputs = {"ids": np.array([[1, -1, 3]]), "mask": normal(1, 3, 1)}
    graph = pickle.loads(pickle.dumps(fk.from_onnx(EMBEDDING, inputs)))
    program = fk.auto_plan(graph).compile()
    assert_same(program(**inputs), reference(EMBEDDING, inputs))
    assert list(program(*inputs.values())) == ["y"]
    with pytest.raises(fk.OutOfRangeError):
        program(ids=np.array([[1, 10, 3]]), mask=inputs["mask"])
    with pytest.raises(fk.ArgumentError, match=r"'ids' is .*, but the model was imported for"):
        program(ids=np.array([[1, 2]]), mask=inputs["mask"])
    with pytest.raises(fk.ArgumentError, match=r"takes \['ids', 'mask'\], and was given \['ids'\]"):
        program(ids=inputs["ids"])


def test_dynamic_dimensions_are_fixed_by_sizes_or_by_any_example():
    with pytest.raises(fk.MissingSizesError, match="'batch', 'length'") as missing:
        fk.from_onnx(EMBEDDING)
    assert missing.value.missing == ("batch", "length")
    by_name = fk.from_onnx(EMBEDDING, sizes={"batch": 4, "length": 50})
    by_example = fk.from_onnx(EMBEDDING, {"mask": normal(4, 50, 1)})
    for graph in (by_name, by_example):
        assert graph[graph.outputs[0]].shape == (4, 50, 8)
        assert set(graph.examples[0].ravel()) == set(range(10))


@pytest.mark.parametrize(
    ("examples", "sizes", "message"),
    [
        ({"idz": np.zeros((1, 2), int)}, None, "no input 'idz'. Its inputs are 'ids', 'mask'"),
        ({"ids": np.zeros((1, 2), np.int32)}, None, "int32 ndarray, and the model takes int64"),
        ({"ids": [[1, 2]]}, None, "is a list"),
        ({"ids": np.zeros(2, int)}, None, r"has the shape \[2\]"),
        ({"ids": np.zeros((1, 2), int)}, {"batch": 3}, r"takes \[3, 'length'\]"),
        (np.zeros((1, 2), int), None, "examples is a dict"),
        (None, {"bach": 1}, "dynamic dimension 'bach'. There are 'batch', 'length'"),
        (None, {"batch": -1, "length": 1}, "whole number"),
        (None, {"batch": 1.5, "length": 1}, "whole number"),
        (None, {"batch": 10**6, "length": 10**6}, "too large"),
    ],
)
def test_bad_examples_and_sizes(examples, sizes, message):
    with pytest.raises(fk.ArgumentError, match=message):
        fk.from_onnx(EMBEDDING, examples, sizes=sizes)


def test_shape_arithmetic_constants_and_branches_fold():
    proto = model(
        """heads (float[n, 12] x) => (float[n, 3, 4] y, int64[2] size) {
            size = Shape(x)
            n = Slice(size, zero, one)
            shape = Concat <axis = 0> (n, rest)
            r = Reshape(x, shape)
            scale = Sqrt(w)
            many = Greater(n, one)
            y = If(many) <
                then_branch = a () => (float[n, 3, 4] p) { p = Mul(r, scale) },
                else_branch = b () => (float[n, 3, 4] q) { q = Add(r, scale) }>
        }""",
        zero=[0],
        one=[1],
        rest=[3, -1],
        w=np.float32([1, 4, 9, 16]),
    )
    for rows, kernel in ((1, "add_1"), (2, "mul_1")):
        graph = fk.from_onnx(proto, sizes={"n": rows})
        assert graph.kernels == (kernel,)
        assert_same(evaluated(graph, x=normal(rows, 12)), reference(proto, {"x": normal(rows, 12)}))


def test_an_input_that_decides_a_shape_is_built_in():
    proto = model("g (float[6] x, int64[2] shape) => (float[a, b] y) { r = Reshape(x, shape) y = Relu(r) }")
    with pytest.raises(fk.ModelError, match="depend on the values in the input 'shape'"):
        fk.from_onnx(proto)
    graph = fk.from_onnx(proto, {"shape": np.array([2, 3])})
    assert evaluated(graph, x=normal(6), shape=np.array([2, 3]))["y"].shape == (2, 3)
    with pytest.raises(fk.ArgumentError, match="'shape'"):
        evaluated(graph, x=normal(6), shape=np.array([3, 2]))


@pytest.mark.parametrize("operation", ["ConstantOfShape(shape)", "Expand(x, shape)", "Tile(x, shape)"])
def test_a_size_that_is_merely_stated_takes_no_memory(operation):
    proto = model(f"g () => (float[a, b] y) {{ y = {operation} }}", shape=[10**6] * 2, x=normal(1, 1))
    with pytest.raises(fk.ModelError, match="elements, the limit"):
        fk.from_onnx(proto)


def test_module_paths_become_scopes_and_an_operator_is_one_kernel():
    proto = model("g (float[2, 8] x) => (float[2, 8] y) { a = Relu(x) b = Softmax(a) y = Tanh(b) }")
    first, second, third = proto.graph.node
    first.name, second.name = "/encoder/layer.0/act/Relu", "/encoder/layer.0/Softmax"
    scopes = "['', 'encoder', 'encoder.layer.1', 'encoder.layer.1.act', 'tanh']"
    third.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    graph = fk.from_onnx(proto)
    assert graph.kernels[0] == "encoder/layer.0/act/relu_1"
    assert graph.kernels[-1] == "encoder/layer.1/act/tanh_1"
    assert all(name.startswith("encoder/layer.0/softmax/") for name in graph.kernels[1:-1])
    assert len(fk.Plan(graph).groups) == 3
    assert len(fk.Plan(graph).fuse("encoder/layer.0/*").groups) == 2


def test_names_in_a_file_stay_text():
    proto = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    name = '*/ "<b>\n#error'
    proto.graph.node[0].name = f"/{name}/Relu"
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    program = fk.Plan(fk.from_onnx(proto)).compile()
    assert "#error" not in program.launches[0].source
    assert program(**{name: np.float32([-1, 2])})["y"].tolist() == [0, 2]


@pytest.mark.parametrize("opset", range(11, min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1))
def test_operators_follow_their_opset(opset):
    """Attributes became inputs in opsets 13 and 18, and Softmax changed its meaning in 13."""
    text = f"""g (float[2, 3, 4] x) => (float[2, 1, 1, 4] y) {{
        s = Softmax <axis = 1> (x)
        m = {"ReduceMax <axes = [1]> (s)" if opset < 18 else "ReduceMax(s, axes)"}
        y = {"Unsqueeze <axes = [1]> (m)" if opset < 13 else "Unsqueeze(m, axes)"}
    }}"""
    x = normal(2, 3, 4)
    shares = np.exp(x) / np.exp(x).sum((1, 2) if opset < 13 else 1, keepdims=True)
    assert_same(evaluated(fk.from_onnx(model(text, opset, axes=[1])), x=x), [shares.max(1)[:, None, None]])


def test_an_opset_outside_the_range_is_refused():
    text = "g (float[2] x) => (float[2] y) { y = Clip(x) }"
    for opset in (6, 999):
        with pytest.raises(fk.UnsupportedModelError, match=f"Clip of opset {opset}. Export it with an opset"):
            fk.from_onnx(model(text, opset))


def test_all_unsupported_operators_come_in_one_message():
    proto = model(
        """g (float[n, 2] x, bool c) => (float[2] y) {
            a = Det(x)
            b = Det(a)
            d = com.microsoft.BiasGelu(b, b)
            e = local.inner(d)
            y = If(c) <
                then_branch = p () => (float[2] u) { u = Hardmax(e) },
                else_branch = q () => (float[2] v) { v = Relu(e) }>
        }
        <domain: "local", opset_import: ["": 18]>
        inner (x) => (y) { y = Unique(x) }"""
    )
    listed = r"Det \(2 nodes\), Hardmax, Unique, com.microsoft.BiasGelu\."
    with pytest.raises(fk.UnsupportedModelError, match=listed) as refusal:
        fk.from_onnx(proto)
    assert refusal.value.operators == ("Det", "Hardmax", "Unique", "com.microsoft.BiasGelu")


@pytest.mark.parametrize("rows", ["2", "n"])
@pytest.mark.parametrize(
    "body", ["a = Dropout(x, r, t) y = Hardmax(a)", "a = Hardmax(x) b = Relu(a) y = Dropout(b, r, t)"]
)
def test_a_refused_setting_is_listed_with_the_unknown_operators(rows, body):
    text = f"g (float[{rows}, 2] x) => (float[2, 2] y) {{ {body} }}"
    for training, listed in {True: ("Dropout with training_mode", "Hardmax"), False: ("Hardmax",)}.items():
        with pytest.raises(fk.UnsupportedModelError) as refusal:
            fk.from_onnx(model(text, r=np.float32(0.5), t=training))
        assert refusal.value.operators == listed


def test_blank_outputs_of_an_old_batch_normalisation_mean_inference():
    s, b, m, v = np.float32([[1, 2, 3], [0, 1, 0], [2, 0, 1], [1, 4, 9]])
    text = "g (float[2, 3] x) => (float[2, 3] y) { y = BatchNormalization(x, s, b, m, v) }"
    proto, x = model(text, 12, s=s, b=b, m=m, v=v), np.arange(6, dtype=np.float32).reshape(2, 3)
    proto.graph.node[0].output.extend([""] * 4)
    y = fk.auto_plan(fk.from_onnx(proto)).compile()(x=x)["y"]
    np.testing.assert_allclose(y, (x - m) / np.sqrt(v + 1e-5) * s + b, atol=1e-5)

    proto.graph.node[0].output[2] = "running_variance"
    with pytest.raises(fk.UnsupportedModelError, match="training outputs"):
        fk.from_onnx(proto)


def test_unsupported_types_are_listed_with_the_operators():
    proto = model(
        """g (bfloat16[2] h, float[2, 2] x) => (float y, string[2, 2] s) {
            y = Det(x)
            s = Cast <to = 8> (x)
        }"""
    )
    with pytest.raises(fk.UnsupportedModelError) as refusal:
        fk.from_onnx(proto)
    assert refusal.value.operators == ("Cast with the type string", "Det", "inputs of the type bfloat16")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(x, x)", r"fails at the MatMul node 'y', whose inputs are \(float32\[2, 3\], float32"),
        ("y = Add(x, lost)", "nothing makes 'lost'"),
        ("y = Relu(x) y = Relu(x)", "defines 'y' twice"),
        ("y = Add(x, i)", "cannot be int64"),
        ("y = Concat(x, x)", "attribute axis is missing"),
        ('y = local.f(x) } <domain: "local", opset_import: ["": 18]> f (x) => (y) { y = local.f(x)', "nests"),
    ],
)
def test_an_invalid_model_says_where(body, message):
    with pytest.raises(fk.ModelError, match=message):
        fk.from_onnx(model(f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }}", i=[1]))


def test_weights_reach_a_device_once_for_all_plans(monkeypatch):
    proto = model(
        "g (float[8, 200] x) => (float[8, 160] y) { p = MatMul(x, w) q = Add(p, b) y = Relu(q) }",
        w=normal(200, 160),
        b=normal(160),
    )
    placed, place = [], constants._placed
    monkeypatch.setattr(constants, "_placed", lambda *args: placed.append(args[1].node) or place(*args))
    graph, x = fk.from_onnx(proto), normal(8, 200)
    unfused = fk.Plan(graph)
    for plan in (unfused, unfused.fuse("*"), fk.Plan(graph).fuse("add_1", "relu_1")):
        assert_same(plan.compile()(x=x), reference(proto, {"x": x}))
    assert sorted(placed) == sorted(graph.constants)
