"""Softmax and normalisations."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .layouts import by_element
from .reductions import REDUCTIONS, Axes, extreme
from .table import Array, Unsupported, cast, choice, element_type, operator, widened


def _trailing(x: Array, axis: int) -> Axes:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _softmax_axes(x: Array, axis: int | None, opset: int) -> Axes:
    """Before opset 13, all the axes from `axis` on."""
    if opset < 13:
        return _trailing(x, 1 if axis is None else axis)
    return (normalize_axis_index(-1 if axis is None else axis, x.ndim),)


@operator("Softmax")
def _softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    axes, wide = _softmax_axes(x, axis, opset), widened(x)
    powers = np.exp(wide - extreme(np.max, wide, axes, True))
    return cast(powers / np.sum(powers, axes, keepdims=True), x.dtype)


@operator("LogSoftmax")
def _log_softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    axes, wide = _softmax_axes(x, axis, opset), widened(x)
    shifted = wide - extreme(np.max, wide, axes, True)
    # The largest term is one. Leaving it out of the sum keeps a result near zero exact.
    is_peak = shifted == 0
    ties = np.sum(is_peak.astype(wide.dtype), axes, keepdims=True) - 1
    others = np.sum(np.where(is_peak, 0, np.exp(shifted)), axes, keepdims=True)
    return cast(shifted - np.log1p(others + ties), x.dtype)


def _working(x: Array, stash_type: int) -> Array:
    """In the type that the statistics are computed in, which is never narrower than the data's."""
    return cast(x, np.result_type(x.dtype, element_type(stash_type)))


def _standardised(x: Array, axes: Axes, epsilon: float, stash_type: int = 1) -> tuple[Array, Array, Array]:
    """With the mean and the reciprocal of the deviation."""
    wide = _working(x, stash_type)
    mean = np.mean(wide, axes, keepdims=True)
    centred = wide - mean
    factor = 1 / np.sqrt(np.mean(np.square(centred), axes, keepdims=True) + epsilon)
    return cast(centred * factor, x.dtype), mean, factor


@operator("LayerNormalization")
def _layer_norm(
    x: Array, scale: Array, bias: Array = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, ...]:
    normal, *statistics = _standardised(x, _trailing(x, axis), epsilon, stash_type)
    scaled = normal * scale if bias is None else normal * scale + bias
    return scaled, *(cast(each, element_type(stash_type)) for each in statistics)


@operator("RMSNormalization")
def _rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    wide = _working(x, stash_type)
    factor = 1 / np.sqrt(np.mean(np.square(wide), _trailing(x, axis), keepdims=True) + epsilon)
    return cast(wide * factor, scale.dtype) * scale


@operator("InstanceNormalization")
def _instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    per_channel = (x.shape[1], *[1] * (x.ndim - 2))
    normal = _standardised(x, _trailing(x, 2), epsilon)[0]
    return normal * scale.reshape(per_channel) + bias.reshape(per_channel)


@operator("GroupNormalization")
def _group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Array:
    """Before opset 21 a group has one scale, and since then a channel."""
    grouped = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    shape = num_groups, grouped.shape[2] if opset >= 21 else 1, 1
    normal = _standardised(grouped, (2, 3), epsilon, stash_type)[0]
    return (normal * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@operator("LRN")
def _local_response_norm(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    if size < 1:
        raise ValueError(f"size is {size}, and not at least 1")
    if size > 256:
        raise Unsupported("a size beyond 256")
    wide, channels = widened(x), x.shape[1]
    squares = np.pad(np.square(wide), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    first, *others = (squares[:, start : start + channels] for start in range(size))
    return cast(wide * (bias + alpha / size * sum(others, first)) ** -beta, x.dtype)


@operator("LpNormalization")
def _lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    wide = widened(x)
    norm = REDUCTIONS[f"L{choice('p', p, 1, 2)}"](wide, (axis,), True)
    return cast(np.where(norm == 0, 0, wide / norm), x.dtype)


@operator("BatchNormalization")
def _batch_normalisation(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    named_outputs: int,
) -> Array:
    """With known statistics, this is one multiply-add for each element."""
    if named_outputs > 1 and not training_mode:
        raise Unsupported("the training outputs of opsets before 14")
    channels = x.shape[1] if x.ndim > 1 else 1
    if any(each.shape != (channels,) for each in (scale, bias, mean, variance)):
        raise ValueError(f"its statistics do not have one element for each of {channels} channels")
    wide, running = np.result_type(x.dtype, np.float32), []
    if training_mode:
        others = tuple(axis for axis in range(x.ndim) if axis != 1)
        own = np.mean(widened(x), others), np.var(widened(x), others)
        for old, new in zip((mean, variance), own, strict=True):
            running.append(cast(old * momentum + new * (1 - momentum), old.dtype))
        mean, variance = own
    factor = cast(scale, wide) / np.sqrt(cast(variance, wide) + epsilon)
    shift = cast(bias, wide) - cast(mean, wide) * factor
    factor, shift = (each.reshape(channels, *[1] * (x.ndim - 2)) for each in (factor, shift))
    return by_element(lambda x, a, b: cast(x * a + b, x.dtype), x, factor, shift), *running
