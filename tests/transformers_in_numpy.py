"""Transformer blocks in NumPy, with seeded weights."""

import numpy as np
from attention_cases import softmax


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def linear(x, weight, bias):
    return x @ weight + bias


def attend(q, k, v, heads, mask):
    q, k, v = (x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3) for x in (q, k, v))
    out = softmax(mask(q @ k.transpose(0, 1, 3, 2) / q.shape[-1] ** 0.5)) @ v
    return out.transpose(0, 2, 1, 3).reshape(len(out), out.shape[2], -1)


def bert(x, w, heads, padding):
    mixed = attend(*(linear(x, *w[name]) for name in "qkv"), heads, lambda s: s + padding)
    x = layer_norm(x + linear(mixed, *w["out"]), *w["first"])
    return layer_norm(x + linear(gelu(linear(x, *w["up"])), *w["down"]), *w["second"])


def vit(x, w, heads, padding):
    h = layer_norm(x, *w["first"])
    x = x + linear(attend(*(linear(h, *w[name]) for name in "qkv"), heads, lambda s: s), *w["out"])
    return x + linear(gelu(linear(layer_norm(x, *w["second"]), *w["up"])), *w["down"])


def gpt(x, w, heads, padding):
    q, k, v = np.split(linear(layer_norm(x, *w["first"]), *w["qkv"]), 3, axis=-1)
    visible = np.tri(x.shape[1], dtype=bool)
    x = x + linear(attend(q, k, v, heads, lambda s: np.where(visible, s, -np.inf)), *w["out"])
    return x + linear(gelu(linear(layer_norm(x, *w["second"]), *w["up"])), *w["down"])


def transformer(block, layers, batch, length, width, heads):
    """A function, and its arguments."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return (rng.random(shape, np.float32) - 0.5) * 3 / shape[0] ** 0.5

    shapes = dict.fromkeys(("q", "k", "v", "out"), (1, 1)) | {"qkv": (1, 3), "up": (1, 4), "down": (4, 1)}
    weights = [
        {name: (random(k * width, n * width), random(n * width)) for name, (k, n) in shapes.items()}
        | {name: (1 + random(width), random(width)) for name in ("first", "second")}
        for _ in range(layers)
    ]

    def model(x, present):
        padding = (1 - present[:, None, None, :].astype(x.dtype)) * np.finfo(x.dtype).min
        for own in weights:
            x = block(x, own, heads, padding)
        return x

    return model, (rng.standard_normal((batch, length, width), np.float32), rng.random((batch, length)) < 0.8)
