"""Attention as people write it. Queries, keys and values are `[batch, heads, length, size]`."""

import numpy as np


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def scores(q, k):
    return q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5


def causal(s):
    return np.tri(*s.shape[-2:], s.shape[-1] - min(s.shape[-2:]), dtype=bool)


def plain(q, k, v):
    return softmax(scores(q, k)) @ v


def masked(q, k, v):
    s = scores(q, k)
    return softmax(np.where(causal(s), s, -np.inf)) @ v


def divided_after(q, k, v):
    s = scores(q, k)
    e = np.exp(s - s.max(axis=-1)[..., None])
    return e @ v / e.sum(axis=-1)[..., None]


def reciprocal(q, k, v):
    s = scores(q, k)
    e = np.exp(s - s.max(axis=-1, keepdims=True))
    return (e * (1 / e.sum(axis=-1, keepdims=True))) @ v


def never_divided(q, k, v):
    s = scores(q, k)
    return np.exp(s - s.max(axis=-1, keepdims=True)) @ v


def no_maximum(q, k, v):
    e = np.exp(scores(q, k))
    return e / e.sum(axis=-1, keepdims=True) @ v


def no_maximum_divided_after(q, k, v):
    e = np.exp(scores(q, k))
    return e @ v / e.sum(axis=-1, keepdims=True)


def by_logarithms(q, k, v):
    s = scores(q, k)
    s = s - s.max(axis=-1, keepdims=True)
    return np.exp(s - np.log(np.exp(s).sum(axis=-1, keepdims=True))) @ v


def promoted(q, k, v):
    return softmax(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) @ v


def mixed_precision(q, k, v):
    return softmax(scores(q, k).astype(np.float32)).astype(v.dtype) @ v


def safe(q, k, v):
    p = softmax(scores(q, k))
    return np.where(np.isnan(p), 0, p) @ v


def zeroed(q, k, v):
    s = scores(q, k)
    top = s.max(axis=-1, keepdims=True)
    e = np.exp(s - top)
    return np.where(top == -np.inf, 0, e / e.sum(axis=-1, keepdims=True)) @ v


def dropped_out(q, k, v):
    p = softmax(scores(q, k))
    return np.where(causal(p), p * 1.25, 0) @ v


def transposed(q, k, v):
    return (v.swapaxes(-1, -2) @ softmax(k @ q.swapaxes(-1, -2) / 4, axis=-2)).swapaxes(-1, -2)


def heads_last(q, k, v):
    q, k, v = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    p = softmax(np.einsum("bqhd,bkhd->bqkh", q, k) / 4, axis=2)
    return np.einsum("bqkh,bkhd->bqhd", p, v).reshape(*q.shape[:2], -1)


def grouped(q, k, v):
    q = np.stack([q, -q, q / 2], axis=2)
    p = softmax(np.einsum("bghqd,bgkd->bghqk", q, k) / 4)
    return np.einsum("bghqk,bgkd->bqghd", p, v)


def repeated_keys(q, k, v):
    return plain(q, *(np.repeat(x[:, :1], x.shape[1], axis=1) for x in (k, v)))


def shared_keys(q, k, v):
    return softmax(scores(q, k[0, 0])) @ v


def shared_values(q, k, v):
    return softmax(scores(q, k)) @ v[0, 0]


def one_head(q, k, v):
    return plain(q[0, 0], k[0, 0], v[0, 0])


def one_query(q, k, v):
    return softmax(k[0, 0] @ q[0, 0, 0] / 4) @ v[0, 0]


def biased(q, k, v):
    s = scores(q, k)
    distance = np.arange(s.shape[-2])[:, None] - np.arange(s.shape[-1])
    return softmax(5 * np.tanh(s / 5) + v[0, 0, :, 0][np.abs(distance) % v.shape[-2]]) @ v


def surrounded(q, k, v):
    def rotated(x):
        return x * np.cos(x) + np.roll(x, x.shape[-1] // 2, axis=-1) / 2

    out = plain(rotated(q), rotated(k), np.maximum(v, 0))
    return np.tanh(out).transpose(0, 2, 1, 3) * q[..., 0].transpose(0, 2, 1)[..., None], out > 100


def with_scores(q, k, v):
    s = scores(q, k)
    return softmax(s) @ v, s


def with_weights(q, k, v):
    p = softmax(scores(q, k))
    return p @ v, p.swapaxes(-1, -2) * 2


def with_logsumexp(q, k, v):
    s = scores(q, k)
    top = s.max(axis=-1, keepdims=True)
    e = np.exp(s - top)
    total = e.sum(axis=-1, keepdims=True)
    return e / total @ v, (top + np.log(total))[..., 0]


def with_statistics(q, k, v):
    p = softmax(scores(q, k))
    return p @ v, (p * p).sum(axis=-1), p.std(axis=-1), (p > 2).any(axis=-1)


ONLINE = (
    *(plain, masked, divided_after, reciprocal, never_divided, no_maximum_divided_after, promoted),
    *(
        mixed_precision,
        safe,
        zeroed,
        dropped_out,
        transposed,
        heads_last,
        grouped,
        repeated_keys,
        shared_keys,
    ),
    *(shared_values, one_head, one_query, biased, surrounded, with_scores, with_logsumexp),
)
CASES = (*ONLINE, no_maximum, by_logarithms, with_weights, with_statistics)


def operands(rows, keys, size=8, columns=8, dtype=np.float32, leading=(2, 3), seed=0):
    rng = np.random.default_rng(seed)
    shapes = (rows, size), (keys, size), (keys, columns)
    return [rng.standard_normal((*leading, *shape)).astype(dtype) for shape in shapes]
