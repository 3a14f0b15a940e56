"""Convolutions and pools of ONNX, against onnxruntime."""

import numpy as np
import onnx_networks
import onnxruntime
import pytest

import fusion_kernels as fk


class Net(onnx_networks.Net):
    def checked(self, *outputs, target=None):
        model, options = self.model(*outputs), onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, self.inputs)
        program = fk.auto_plan(
            fk.Plan(fk.from_onnx(model, self.inputs)).with_options(target=target)
        ).compile()
        for (name, ours), theirs in zip(program(**self.inputs).items(), expected, strict=True):
            node = next(node for node in self.nodes if name in node.output)
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, err_msg=str(node), strict=True)
        return program


@pytest.mark.parametrize("target", [None, "gpu"])
def test_a_network_launches_its_contractions_and_pools_with_channels_last(target):
    net = Net()
    x = net("Relu", net.layer(net.input(1, 3, 24, 20), 3, 16, 5, stride=2))
    x = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = net("PRelu", net.layer(x, 16, 16, 3, group=16), net.weight(16, 1, 1))
    x = net("Relu", net("Add", x, net.layer(y, 16, 16, 3, group=2)))
    x = net("Flatten", net("GlobalAveragePool", x))
    program = net.checked(net("Gemm", x, net.weight(20, 16), net.weight(20), transB=1), target=target)
    graph = program.plan.graph
    assert len(program.launches) <= 6
    images = [graph[name].shape for name in graph.kernels if len(graph[name].shape) == 4]
    assert {shape[-1] for shape in images} == {3, 16}


@pytest.mark.parametrize(
    ("weights", "attributes", "reason"),
    [
        ((4, 3, 3, 3), {}, "weights are for 3 channels"),
        ((3, 2, 3, 3), {"group": 2}, "2 groups"),
        ((4, 4, 9, 3), {}, "window of 9 does not fit"),
        ((4, 4, 3, 3), {"strides": [0, 1]}, "strides"),
        ((4, 4, 3, 3), {"pads": [1, 1]}, "pads"),
        ((4, 4, 3, 3), {"pads": [2**40] * 4}, "the limit"),
        ((4, 4, 3, 3), {"kernel_shape": [2, 2]}, "kernel_shape"),
        ((4, 4, 3), {}, "numbers of axes"),
    ],
)
def test_a_bad_convolution_is_explained(weights, attributes, reason):
    net = Net()
    y = net("Conv", net.input(1, 4, 6, 6), net.weight(*weights), **attributes)
    with pytest.raises(fk.Error, match=reason):
        fk.from_onnx(net.model(y))


def random_operator(net):
    def numbers(low, high, count=None):
        return net.random.integers(low, high + 1, count).tolist()

    op = str(net.random.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"]))
    rank, group = numbers(1, 3), int(net.random.choice([1, 1, 2, 9]))
    depth, each = (int(net.random.choice([1, 1, 2, 5, 16])) for _ in range(2))
    sizes, gaps = numbers(1, 3, rank), numbers(1, 1 if op == "AveragePool" else 2, rank)
    attributes = {"kernel_shape": sizes, "strides": numbers(1, 3, rank), "dilations": gaps}
    if max(gaps) == 1 and min(sizes) >= max(attributes["strides"]) and numbers(0, 1):
        attributes["auto_pad"] = str(net.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes["pads"] = [numbers(0, size - 1) for size in sizes * 2]
    x = net.input(numbers(1, 2), group * depth, *numbers(5, 9, rank))
    if numbers(0, 1):  # Then it lies channels-last.
        x = net("MaxPool", x, kernel_shape=[1] * rank)
    if op.startswith("Conv"):
        shape = (group * each, depth) if op == "Conv" else (group * depth, each)
        w = (net.weight if numbers(0, 3) else net.input)(*shape, *sizes)
        if op == "ConvTranspose" and "pads" in attributes:
            attributes["output_padding"] = [numbers(0, stride - 1) for stride in attributes["strides"]]
        return [net(op, x, w, *[net.weight(group * each)] * numbers(0, 1), group=group, **attributes)]
    attributes["ceil_mode"] = numbers(0, "pads" in attributes)
    if op == "MaxPool" and numbers(0, 1):
        return net(op, x, outputs=2, **attributes)
    return [net(op, x, **attributes, **({"count_include_pad": numbers(0, 1)} if op[0] == "A" else {}))]


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(16))
def test_random_operators(seed):
    net = Net(seed)
    net.checked(*(y for _ in range(10) for y in random_operator(net)), target=[None, "gpu"][seed % 2])
