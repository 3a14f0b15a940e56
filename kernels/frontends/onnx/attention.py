"""Attention and rotary embeddings."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from .table import Array, cast, choice, element_type, indexed, is_known, operator, widened


def _split_heads(x: Array, heads: int | None) -> Array:
    """`[batch, head, position, feature]`."""
    if x.ndim == 4:
        return x
    if not heads:
        raise ValueError("an input with three axes needs the number of heads")
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def _joined_heads(x: Array) -> Array:
    batch, heads, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * width)


def _shared_by(x: Array, heads: int) -> Array:
    """Keys or values, each head repeated for the queries' heads that use it."""
    batch, own, *rest = x.shape
    if heads % own:
        raise ValueError(f"{heads} heads of queries cannot share {own} of keys and values")
    return (
        x
        if own == heads
        else np.broadcast_to(x[:, :, None], (batch, own, heads // own, *rest)).reshape(batch, heads, *rest)
    )


def _masked(scores: Array, mask: Array, conditions: list[Array], opset: int) -> Array:
    """A mask that is too short hides the remaining keys. In opset 23 one of length 1 broadcasts instead."""
    if mask is not None:
        broadcasts = mask.ndim == 0 or (opset < 24 and mask.shape[-1] == 1)
        if not broadcasts and (missing := scores.shape[-1] - mask.shape[-1]):
            if missing < 0:
                raise ValueError(f"the mask is for {mask.shape[-1]} keys, and there are {scores.shape[-1]}")
            widths = [*[(0, 0)] * (mask.ndim - 1), (0, missing)]
            mask = np.pad(mask, widths, constant_values=False if mask.dtype == bool else -np.inf)
        if mask.dtype == bool:
            conditions = [*conditions, mask]
        else:
            scores = scores + cast(mask, scores.dtype)
    return np.where(reduce(np.logical_and, conditions), scores, -np.inf) if conditions else scores


@operator("Attention")
def _attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    lengths: Array = None,
    *,
    is_causal: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softmax_precision: int = 10,
    qk_matmul_output_mode: int = 0,
    opset: int,
) -> tuple[Array, ...]:
    q, k, v = (
        _split_heads(query, q_num_heads),
        _split_heads(key, kv_num_heads),
        _split_heads(value, kv_num_heads),
    )
    if (past_key is None) != (past_value is None) or (past_key is not None and lengths is not None):
        raise ValueError("past_key and past_value come together, and without nonpad_kv_seqlen")
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    heads, queries, width = q.shape[1:]

    transposed = np.swapaxes(_shared_by(k, heads), -1, -2)
    scale = 1 / math.sqrt(width) if scale is None else scale
    if q.dtype == np.float16 and scale > 0:  # Scaling first keeps the scores in range.
        raw = np.matmul(q * math.sqrt(scale), transposed * math.sqrt(scale))
    else:
        raw = np.matmul(q, transposed) * scale
    capped = softcap * np.tanh(raw / softcap) if softcap > 0 else raw

    columns, conditions = np.arange(k.shape[2], dtype=np.int32), []
    rows = np.arange(queries, dtype=np.int32)[:, None] + (0 if past_key is None else past_key.shape[2])
    if lengths is not None:
        lengths = lengths.reshape(-1, 1, 1, 1)
        rows, conditions = rows + (lengths - queries), [columns < lengths]
    if is_causal or right_window_size >= 0:
        conditions.append(columns <= rows + (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        conditions.append(columns >= rows - left_window_size)
    biased = _masked(capped, mask, conditions, opset)
    if biased.shape != raw.shape:
        raise ValueError(f"the mask does not broadcast to the scores' shape, {list(raw.shape)}")

    scores = cast(biased, np.result_type(biased.dtype, element_type(softmax_precision)))
    peak = np.max(scores, -1, keepdims=True)
    powers = np.exp(scores - peak)
    weights = powers / np.sum(powers, -1, keepdims=True)
    is_sure = mask is None and all(map(is_known, conditions))
    if not is_sure or (conditions and not reduce(np.logical_and, conditions).any(-1).all()):
        weights = np.where(peak == -np.inf, 0, weights)  # A query that may see no key gives zeros.
    result = cast(np.matmul(cast(weights, v.dtype), _shared_by(v, heads)), q.dtype)
    shown = (raw, capped, biased, weights)[choice("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)]
    return _joined_heads(result) if query.ndim == 3 else result, k, v, cast(shown, q.dtype)


@operator("RotaryEmbedding")
def _rotary_embedding(
    x: Array,
    cosines: Array,
    sines: Array,
    positions: Array = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = _split_heads(x, num_heads)
    turned = rotary_embedding_dim or heads.shape[-1]
    cosine, sine = (
        widened(each if positions is None else indexed(each, positions))[:, None] for each in (cosines, sines)
    )
    parts = (
        (slice(0, turned, 2), slice(1, turned, 2))
        if interleaved
        else (slice(turned // 2), slice(turned // 2, turned))
    )
    real, imaginary = (heads[..., part] for part in parts)
    pair = [cosine * real - sine * imaginary, sine * real + cosine * imaginary]
    result = cast(np.stack(pair, -1 if interleaved else -2), x.dtype).reshape(*heads.shape[:-1], turned)
    if turned < heads.shape[-1]:
        result = np.concatenate([result, heads[..., turned:]], -1)
    return _joined_heads(result) if x.ndim == 3 else result
