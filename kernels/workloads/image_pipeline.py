"""Developing a photograph with PyOpenCL: eight small kernels in two programs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .workload import Shape, Workload

COLOUR = """
#define PIXEL (get_global_id(1) * get_global_size(0) + get_global_id(0))

float4 reinhard(float4 colour, float white)
{
    return colour * (1.0f + colour / (white * white)) / (1.0f + colour);
}

__kernel void decode(__global const uchar4 *photo, __global float4 *linear)
{
    float4 value = convert_float4(photo[PIXEL]) * (1.0f / 255.0f);
    linear[PIXEL] = value * value;
}

__kernel void white_balance(__global const float4 *linear, __global float4 *balanced, float red, float blue)
{
    balanced[PIXEL] = linear[PIXEL] * (float4)(red, 1.0f, blue, 1.0f);
}

__kernel void luminance(__global const float4 *colour, __global float *luma)
{
    luma[PIXEL] = dot(colour[PIXEL].xyz, (float3)(0.2126f, 0.7152f, 0.0722f));
}

__kernel void tone_map(__global float4 *colour, float exposure, float white)
{
    colour[PIXEL] = reinhard(exposure * colour[PIXEL], white);
}

__kernel void encode(__global const float4 *colour, __global uchar4 *developed)
{
    uchar4 value = convert_uchar4_sat(255.0f * sqrt(colour[PIXEL]) + 0.5f);
    value.w = 255;
    developed[PIXEL] = value;
}
"""

FILTERS = """
#define RADIUS 1

__constant float GAUSSIAN[2 * RADIUS + 1] = {0.25f, 0.5f, 0.25f};

__kernel void blur(__global const float *luma, __global float *blurred, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0.0f;
    for (int dy = -RADIUS; dy <= RADIUS; dy++) {
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            int row = clamp(y + dy, 0, height - 1), column = clamp(x + dx, 0, width - 1);
            sum += GAUSSIAN[dy + RADIUS] * GAUSSIAN[dx + RADIUS] * luma[row * width + column];
        }
    }
    blurred[y * width + x] = sum;
}

__kernel void sharpen(__global const float4 *colour, __global const float *luma,
                      __global const float *blurred, __global float4 *sharp, int width, float amount)
{
    int i = get_global_id(1) * width + get_global_id(0);
    sharp[i] = fmax(colour[i] + amount * (luma[i] - blurred[i]), 0.0f);
}

__kernel void vignette(__global float4 *colour, int width, int height, float strength)
{
    int x = get_global_id(0), y = get_global_id(1);
    float u = (x + 0.5f) / width - 0.5f, v = (y + 0.5f) / height - 0.5f;
    colour[y * width + x] *= 1.0f - strength * (u * u + v * v);
}
"""


class ImagePipeline:
    def __init__(self, queue: cl.CommandQueue, pixels: NDArray[np.uint8]) -> None:
        self.queue, self.pixels = queue, pixels
        self.height, self.width, _ = pixels.shape
        context = queue.context
        colour, filters = cl.Program(context, COLOUR).build(), cl.Program(context, FILTERS).build()
        self._programs = colour, filters  # On Intel's CPU driver, a kernel does not keep its program alive.
        self.decode, self.white_balance, self.luminance = (
            colour.decode,
            colour.white_balance,
            colour.luminance,
        )
        self.tone_map, self.encode = colour.tone_map, colour.encode
        self.blur, self.sharpen, self.vignette = filters.blur, filters.sharpen, filters.vignette
        self.white_balance.set_scalar_arg_dtypes([None, None, np.float32, np.float32])
        self.tone_map.set_scalar_arg_dtypes([None, np.float32, np.float32])
        self.blur.set_scalar_arg_dtypes([None, None, np.int32, np.int32])
        self.sharpen.set_scalar_arg_dtypes([None, None, None, None, np.int32, np.float32])
        self.vignette.set_scalar_arg_dtypes([None, np.int32, np.int32, np.float32])

        def image(bytes_per_pixel: int) -> cl.Buffer:
            return cl.Buffer(context, cl.mem_flags.READ_WRITE, bytes_per_pixel * self.width * self.height)

        self.photo, self.result = image(4), image(4)
        self.linear, self.balanced, self.sharp = image(16), image(16), image(16)
        self.luma, self.blurred = image(4), image(4)
        self.temporaries = [self.linear, self.balanced, self.luma, self.blurred, self.sharp]

    def upload(self) -> None:
        cl.enqueue_copy(self.queue, self.photo, self.pixels)

    def enqueue(self) -> None:
        queue, size = self.queue, (self.width, self.height)
        self.decode(queue, size, None, self.photo, self.linear)
        self.white_balance(queue, size, None, self.linear, self.balanced, 1.1, 0.9)
        self.luminance(queue, size, None, self.balanced, self.luma)
        self.blur(queue, size, None, self.luma, self.blurred, *size)
        self.sharpen(queue, size, None, self.balanced, self.luma, self.blurred, self.sharp, self.width, 1.5)
        self.vignette(queue, size, None, self.sharp, *size, 0.8)
        self.tone_map(queue, size, None, self.sharp, 1.6, 2.0)
        self.encode(queue, size, None, self.sharp, self.result)

    def download(self) -> NDArray[np.uint8]:
        developed = np.empty_like(self.pixels)
        cl.enqueue_copy(self.queue, developed, self.result)
        return developed


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    """A test card: squares of random colours, with grain."""
    height, width = shape
    squares = rng.integers(32, 224, (-(-height // 32), -(-width // 32), 4), dtype=np.uint8)
    card = squares.repeat(32, axis=0).repeat(32, axis=1)[:height, :width]
    pixels = card + rng.integers(0, 16, card.shape, dtype=np.uint8)
    pixels[..., 3] = 255
    return (pixels,)


WORKLOAD = Workload(
    name="image_pipeline",
    title="Image pipeline (OpenCL)",
    description=(
        "Eight hand-written kernels. Fuse them all: the blur reads its neighbours, so the kernels before it "
        "are computed again at each one. Click the switch on an edge to keep that buffer or let it go."
    ),
    function=ImagePipeline,
    shapes={"small": (192, 256), "default": (768, 1024), "large": (3072, 4096)},
    make_arguments=make_arguments,
    kind="opencl",
)
