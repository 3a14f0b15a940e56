"""What the ONNX package's node tests leave out."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_text import model, reference
from running import assert_same, normal

import fusion_kernels as fk
from fusion_kernels.graph.evaluate import evaluate

HALF_ONES = np.ones((3000, 2), np.float16)


def one_node(op_type, inputs, opset=18, constants=(), **attributes):
    """`constants` are the names of the inputs that are initializers."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
        if name not in constants
    ]
    weights = [numpy_helper.from_array(inputs[name], name) for name in constants]
    node = helper.make_node(op_type, list(inputs), ["y"], **attributes)
    graph = helper.make_graph([node], "one", declared, [onnx.ValueInfoProto(name="y")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def evaluated(source, inputs):
    graph = fk.from_onnx(source, inputs)
    values = evaluate(graph, graph.signature.bind((), inputs))
    return graph.signature.results([values[name] for name in graph.outputs], (), {})["y"]


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "expected"),
    [
        ("Pow", [np.int32([2, 1, -1, -1, 3]), np.int64([-1, -2, -3, -2, 2])], {}, [0, 1, -1, 1, 9]),
        ("ReduceL2", [np.int32([60000, 80000])], {}, [100000]),
        ("Pow", [np.float16([-1]), np.int64([2049])], {}, [-1]),
        ("Pow", [np.float32([-1]), np.int64([2**24 + 1])], {}, [-1]),
        ("ReduceLogSumExp", [np.uint32([9, 1, 3])], {}, [9]),
        ("ReduceLogSum", [np.int32([2**30] * 2)], {}, [21]),
        ("ReduceMean", [np.int64([2**62 + 1, 2**62 + 3, 2**62 + 7])], {}, [2**62 + 3]),
        ("ReduceMean", [np.uint64([2**64 - 1, 2**64 - 2])], {}, [2**64 - 2]),
        ("ReduceMean", [np.int64([[-7, 2], [-6, 2], [-1, 0]])], {"axes": [-1]}, [[-2], [-2], [0]]),
        (
            "MaxPool",
            [np.float32([[[1, 3]]])],
            {"kernel_shape": [1], "pads": [0, 1], "ceil_mode": 1},
            [[[1, 3]]],
        ),
        ("ReduceSum", [HALF_ONES], {"axes": [0]}, [[3000, 3000]]),
        ("ReduceL1", [-HALF_ONES], {"axes": [0]}, [[3000, 3000]]),
        ("Einsum", [HALF_ONES], {"equation": "ij->j"}, [3000, 3000]),
        ("Mean", [np.float16([6e4])] * 2, {}, [6e4]),
        ("Sum", [np.float16([6e4]), np.float16([6e4]), np.float16([-6e4])], {}, [6e4]),
        ("Gemm", [np.float16([[512]])] * 2, {"alpha": 0.125}, [[32768]]),
        ("MaxPool", [np.float32([[[1, 3, 2]]])], {"kernel_shape": [2], "auto_pad": ""}, [[[3, 3]]]),
        ("ConvTranspose", [np.float32([[[1, 3]]]), np.float32([[[2]]])], {"auto_pad": ""}, [[[2, 6]]]),
    ],
)
def test_values(op_type, arrays, attributes, expected, folds):
    inputs = dict(zip("abc", arrays, strict=False))
    source = one_node(op_type, inputs, 12, inputs if folds else (), **attributes)
    result = evaluated(source, {} if folds else inputs)
    np.testing.assert_array_equal(result, np.array(expected, arrays[0].dtype), strict=True)


def test_a_folded_running_sum_in_float16_keeps_growing():
    inputs = {"x": HALF_ONES, "axis": np.array(0)}
    assert evaluated(one_node("CumSum", inputs, constants=inputs), {})[-1, 0] == 3000


@pytest.mark.parametrize(
    ("old", "new", "target"),
    [(14, 18, "sizes"), (28, 36, "sizes"), (20, 44, "sizes"), (10, 12, "scales"), (10, 6, "scales")],
)
def test_nearest_takes_the_element_that_a_place_falls_on(old, new, target):
    source = model(
        f"""resize (float[{old}] x) => (float[{new}] y) {{
            y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(
                x, "", {'"", ' * (target == "sizes")}{target})
        }}""",
        **{target: np.array([new]) if target == "sizes" else np.float32([new / old])},
    )
    result = evaluated(source, {"x": np.arange(old, dtype=np.float32)})
    np.testing.assert_array_equal(result, np.arange(new) * old // new)


@pytest.mark.parametrize(("opset", "shape"), [(23, (3, 1)), (23, ()), (24, ())])
def test_a_mask_broadcasts_along_the_keys(opset, shape):
    inputs = {"q": normal(1, 1, 3, 4), "k": normal(1, 1, 5, 4), "v": normal(1, 1, 5, 2)}
    masked = inputs | {"mask": np.ones(shape, bool)}
    expected = reference(one_node("Attention", inputs, 23), inputs)["y"]
    assert_same(evaluated(one_node("Attention", masked, opset), masked), expected)


@pytest.mark.parametrize("reduction", ["none", "mul", "max", "min"])
def test_a_scatter_reads_its_indices_when_it_runs(reduction):
    source = model(
        f"""put (float[5, 3] x, int64[4, 1] i, float[4, 3] u) => (float[5, 3] y) {{
            y = ScatterND<reduction="{reduction}">(x, i, u)
        }}"""
    )
    program = fk.auto_plan(fk.from_onnx(source)).compile()
    for rows in ([0, -1, 2, 1], [3, 3, -2, 0]):
        inputs = {"x": normal(5, 3), "i": np.array(rows)[:, None], "u": normal(4, 3) + 1}
        assert_same(program(**inputs), reference(source, inputs))
    with pytest.raises(fk.OutOfRangeError):
        program(**inputs | {"i": np.full((4, 1), 5)})


@pytest.mark.parametrize("constants", [(), ("i",), ("x", "u"), ("x", "i", "u")])
@pytest.mark.parametrize("reduction", ["none", "max"])
def test_a_scatter_of_one_element(reduction, constants):
    inputs = {"x": np.float32([1, 2, 3]), "i": np.array([1]), "u": np.array(7, np.float32)}
    source = one_node("ScatterND", inputs, constants=constants, reduction=reduction)
    result = evaluated(source, {name: x for name, x in inputs.items() if name not in constants})
    assert result.tolist() == [1, 7, 3]
