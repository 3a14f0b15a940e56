"""ONNX models made node by node, and the well-known convolutional architectures among them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Net:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], [], {}

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.random.standard_normal(shape, np.float32)
        return name

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, least=-1.0):
        values = least + (1 - least) * self.random.random(shape, np.float32)
        return self.constant(values / np.float32(np.sqrt(np.prod(shape[1:]))))

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = [f"y{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def layer(self, x, channels, filters, size, stride=1, group=1):
        w, pads = self.weight(filters, channels // group, size, size), [size // 2] * 4
        y = self("Conv", x, w, strides=[stride] * 2, pads=pads, group=group)
        return self("BatchNormalization", y, *(self.weight(filters, least=0.2) for _ in range(4)))

    def dense(self, x, inputs, outputs):
        return self("Gemm", x, self.weight(outputs, inputs), self.weight(outputs), transB=1)

    def head(self, x, channels):
        return self.dense(self("Flatten", self("GlobalAveragePool", x)), channels, 1000)

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in self.inputs.items()
        ]
        graph = helper.make_graph(
            self.nodes, "net", inputs, [*map(helper.make_empty_tensor_value_info, outputs)], self.weights
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def resnet(net, x, blocks, expansion):
    x = net("Relu", net.layer(x, 3, 64, 7, 2))
    x, channels = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, count in enumerate(blocks):
        for block in range(count):
            width, stride = 64 << stage, 2 if stage and not block else 1
            if expansion == 1:
                y = net.layer(net("Relu", net.layer(x, channels, width, 3, stride)), width, width, 3)
            else:
                y = net("Relu", net.layer(x, channels, width, 1))
                y = net.layer(net("Relu", net.layer(y, width, width, 3, stride)), width, 4 * width, 1)
            if channels != expansion * width:
                x = net.layer(x, channels, expansion * width, 1, stride)
            x, channels = net("Relu", net("Add", y, x)), expansion * width
    return net.head(x, channels)


def mobilenet_v2(net, x):
    def clipped(y):
        return net("Clip", y, net.constant(np.float32(0)), net.constant(np.float32(6)))

    x, channels = clipped(net.layer(x, 3, 32, 3, 2)), 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (filters, count, stride) in enumerate(stages):
        for block in range(count):
            wide = channels * (6 if stage else 1)
            y = clipped(net.layer(x, channels, wide, 1)) if stage else x
            y = clipped(net.layer(y, wide, wide, 3, 1 if block else stride, group=wide))
            y = net.layer(y, wide, filters, 1)
            x, channels = net("Add", x, y) if block else y, filters
    return net.head(clipped(net.layer(x, channels, 1280, 1)), 1280)


def vgg11(net, x, hidden=256):
    """The original's hidden layers are 4096 wide, and take 500 MB."""
    channels = 3
    for stage in ([64], [128], [256] * 2, [512] * 2, [512] * 2):
        for filters in stage:
            w, bias = net.weight(filters, channels, 3, 3), net.weight(filters)
            x, channels = net("Relu", net("Conv", x, w, bias, pads=[1] * 4)), filters
        x = net("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net("Flatten", net("AveragePool", x, kernel_shape=[1, 1]))
    x = net("Relu", net.dense(net("Relu", net.dense(x, 512 * 49, hidden)), hidden, hidden))
    return net.dense(x, hidden, 1000)


ARCHITECTURES = {
    "resnet18": lambda net, x: resnet(net, x, (2, 2, 2, 2), 1),
    "resnet50": lambda net, x: resnet(net, x, (3, 4, 6, 3), 4),
    "mobilenet_v2": mobilenet_v2,
    "vgg11": vgg11,
}


def architecture(name, batch):
    """The model with seeded weights, and its input."""
    net = Net()
    return net.model(ARCHITECTURES[name](net, net.input(batch, 3, 224, 224))), net.inputs
