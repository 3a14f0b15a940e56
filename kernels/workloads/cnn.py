"""LeNet-5 with batch normalisation, in PyOpenCL: one kernel for each operator."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from .workload import Array, Shape, Workload, normal, uniform

WINDOW = 5
FILTERS = {"conv1": 6, "conv2": 16}
WIDTHS = {"dense1": 120, "dense2": 84, "dense3": 10}

SOURCE = """
// Tensors are [batch][channel][row][column].

__kernel void conv(__global const float *image, __global const float *filters, __global float *features,
                   int channels, int side, int filter_count)
{
    int x = get_global_id(0), y = get_global_id(1), plane = get_global_id(2);
    int n = plane / filter_count, f = plane % filter_count, out_side = side - WINDOW + 1;
    float sum = 0.0f;
    for (int c = 0; c < channels; c++)
        for (int i = 0; i < WINDOW; i++)
            for (int j = 0; j < WINDOW; j++)
                sum += image[((n * channels + c) * side + y + i) * side + x + j]
                     * filters[((f * channels + c) * WINDOW + i) * WINDOW + j];
    features[(plane * out_side + y) * out_side + x] = sum;
}

__kernel void add_bias(__global float *x, __global const float *bias, int channels, int area)
{
    int i = get_global_id(0);
    x[i] += bias[i / area % channels];
}

__kernel void batch_norm(__global float *x, __global const float *mean, __global const float *variance,
                         __global const float *scale, __global const float *shift, int channels, int area)
{
    int i = get_global_id(0), c = i / area % channels;
    x[i] = (x[i] - mean[c]) * rsqrt(variance[c] + 1e-5f) * scale[c] + shift[c];
}

__kernel void relu(__global float *x)
{
    int i = get_global_id(0);
    x[i] = fmax(x[i], 0.0f);
}

__kernel void max_pool(__global const float *features, __global float *pooled, int side)
{
    int x = get_global_id(0), y = get_global_id(1), plane = get_global_id(2), out_side = side / 2;
    __global const float *corner = features + (plane * side + 2 * y) * side + 2 * x;
    pooled[(plane * out_side + y) * out_side + x] =
        fmax(fmax(corner[0], corner[1]), fmax(corner[side], corner[side + 1]));
}

// The weights are [input][output], so that neighbouring work-items read neighbouring words.
__kernel void dense(__global const float *x, __global const float *weights, __global float *hidden,
                    int inputs, int outputs)
{
    int j = get_global_id(0), n = get_global_id(1);
    float sum = 0.0f;
    for (int i = 0; i < inputs; i++)
        sum += x[n * inputs + i] * weights[i * outputs + j];
    hidden[n * outputs + j] = sum;
}

__kernel void softmax(__global const float *logits, __global float *probabilities, int classes)
{
    int first = get_global_id(0) * classes;
    float top = -INFINITY, total = 0.0f;
    for (int k = 0; k < classes; k++)
        top = fmax(top, logits[first + k]);
    for (int k = 0; k < classes; k++)
        total += exp(logits[first + k] - top);
    for (int k = 0; k < classes; k++)
        probabilities[first + k] = exp(logits[first + k] - top) / total;
}
"""


class LeNet:
    def __init__(self, queue: cl.CommandQueue, images: Array, layers: Mapping[str, list[Array]]) -> None:
        self.queue, self.images = queue, images
        self.batch, self.channels, self.side, _ = images.shape
        context, flags = queue.context, cl.mem_flags
        program = self._program = cl.Program(context, SOURCE).build([f"-DWINDOW={WINDOW}"])

        def kernel(name: str, buffers: int, integers: int) -> cl.Kernel:
            found = cl.Kernel(program, name)
            found.set_scalar_arg_dtypes([None] * buffers + [np.int32] * integers)
            return found

        def tensor(*shape: int) -> cl.Buffer:
            return cl.Buffer(context, flags.READ_WRITE, 4 * self.batch * math.prod(shape))

        self.conv, self.dense = kernel("conv", 3, 3), kernel("dense", 3, 2)
        self.add_bias, self.batch_norm = kernel("add_bias", 2, 2), kernel("batch_norm", 5, 2)
        self.relu, self.max_pool = kernel("relu", 1, 0), kernel("max_pool", 2, 1)
        self.softmax = kernel("softmax", 2, 1)
        self.parameters = {
            name: [cl.Buffer(context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=each) for each in arrays]
            for name, arrays in layers.items()
        }
        self.image = tensor(self.channels, self.side, self.side)
        self.features, self.pooled, side = {}, {}, self.side
        for name, count in FILTERS.items():
            side -= WINDOW - 1
            self.features[name] = tensor(count, side, side)
            side //= 2
            self.pooled[name] = tensor(count, side, side)
        self.hidden = {name: tensor(width) for name, width in WIDTHS.items()}
        self.result = tensor(WIDTHS["dense3"])
        self.temporaries = [*self.features.values(), *self.pooled.values(), *self.hidden.values()]

    def upload(self) -> None:
        cl.enqueue_copy(self.queue, self.image, self.images)

    def enqueue(self) -> None:
        queue, batch = self.queue, self.batch
        image, channels, side = self.image, self.channels, self.side
        for name, count in FILTERS.items():
            filters, bias, mean, variance, scale, shift = self.parameters[name]
            features, pooled, out = self.features[name], self.pooled[name], side - WINDOW + 1
            planes, area = batch * count, out * out
            self.conv(queue, (out, out, planes), None, image, filters, features, channels, side, count)
            self.add_bias(queue, (planes * area,), None, features, bias, count, area)
            self.batch_norm(
                queue, (planes * area,), None, features, mean, variance, scale, shift, count, area
            )
            self.relu(queue, (planes * area,), None, features)
            self.max_pool(queue, (out // 2, out // 2, planes), None, features, pooled, out)
            image, channels, side = pooled, count, out // 2

        x, inputs = image, channels * side * side
        for name, width in WIDTHS.items():
            (weights, bias), hidden = self.parameters[name], self.hidden[name]
            self.dense(queue, (width, batch), None, x, weights, hidden, inputs, width)
            self.add_bias(queue, (batch * width,), None, hidden, bias, width, 1)
            if name != "dense3":
                self.relu(queue, (batch * width,), None, hidden)
            x, inputs = hidden, width
        self.softmax(queue, (batch,), None, x, self.result, inputs)

    def download(self) -> Array:
        probabilities = np.empty((self.batch, WIDTHS["dense3"]), np.float32)
        cl.enqueue_copy(self.queue, probabilities, self.result)
        return probabilities


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    """Random images, and the parameters of an untrained network."""
    _, channels, side, _ = shape
    layers = {}
    for name, count in FILTERS.items():
        filters = normal(rng, (count, channels, WINDOW, WINDOW)) * math.sqrt(2 / channels) / WINDOW
        bias, mean, shift = 0.1 * normal(rng, (3, count))
        variance, scale = uniform(rng, 0.5, 1.5, (2, count))
        layers[name] = [filters, bias, mean, variance, scale, shift]
        channels, side = count, (side - WINDOW + 1) // 2
    inputs = channels * side * side
    for name, width in WIDTHS.items():
        layers[name] = [normal(rng, (inputs, width)) / math.sqrt(inputs), 0.1 * normal(rng, (width,))]
        inputs = width
    return normal(rng, shape), layers


WORKLOAD = Workload(
    name="cnn",
    title="Small CNN (OpenCL)",
    description=(
        "LeNet-5 on one image, with a hand-written kernel for each operator. Launches cost more than the "
        "arithmetic does. Fuse each layer with its bias, normalisation and ReLU, then try for more."
    ),
    function=LeNet,
    shapes={"small": (1, 1, 28, 28), "default": (1, 3, 32, 32), "large": (256, 3, 32, 32)},
    make_arguments=make_arguments,
    kind="opencl",
)
