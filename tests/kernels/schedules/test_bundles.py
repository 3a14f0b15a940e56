"""Chains with scans, and with rows that read their neighbours in a bundle, against NumPy."""

import os

import numpy as np
import pytest
from running import TARGETS, normal

import fusion_kernels as fk

pytestmark = pytest.mark.parametrize("target", TARGETS)

# Each takes and gives [bundles, span, width].
MIXERS = [
    lambda h: np.cumsum(h, axis=1) / h.shape[1],
    lambda h: np.cumsum(h[:, ::-1], axis=1)[:, ::-1] / h.shape[1],
    lambda h: np.cumsum(h, axis=2) / h.shape[2],
    lambda h: h * np.cumprod(1 + h[..., :1] / 16, axis=1),
    lambda h: np.cumsum(h.reshape(len(h), -1), axis=1).reshape(h.shape) / h[0].size,
    lambda h: h - h.mean(axis=1, keepdims=True),
    lambda h: h * np.exp(h[..., -1:]) / np.exp(h[..., -1:]).sum(axis=1, keepdims=True),
    lambda h: h + np.roll(h, 1, axis=1),
    lambda h: np.concatenate([h[:, -1:] / 2, h[:, :-1]], axis=1),
    lambda h: h * h[:, :1],
    lambda h: h - (h * h).mean(axis=(1, 2), keepdims=True),
]


def random_network(seed, dtype=np.float32, spans=(2, 3, 7, 8, 16, 25, 32, 50), counts=(2, 5, 37, 130)):
    """Layers with a mixer after each, or their gradient; and the arguments."""
    rng = np.random.default_rng(seed)
    bundles, span = int(rng.choice(counts)), int(rng.choice(spans))
    widths = [int(rng.choice([1, 3, 16, 20, 32])) for _ in range(rng.integers(3, 5))]
    mixers = [MIXERS[rng.integers(len(MIXERS))] for _ in widths[1:]]

    def network(weights, x, shift):
        h = x + np.sin(shift / np.linalg.norm(shift, axis=2, keepdims=True))
        for w, mixer in zip(weights, mixers, strict=True):
            rows = h.reshape(bundles * span, -1).astype(dtype) @ w.astype(dtype)
            h = mixer(np.tanh(rows).astype(np.float32).reshape(bundles, span, -1))
        return h.sum(axis=1)

    def loss(*arguments):
        return np.mean(network(*arguments) ** 2)

    weights = [normal(a, widths[n + 1], seed=n) * a**-0.5 for n, a in enumerate(widths[:-1])]
    function = fk.value_and_grad(loss) if seed % 2 else network
    return function, weights, normal(bundles, span, widths[0]), normal(bundles, 1, widths[0], seed=1)


def require_one_chain(target, function, *args):
    program = fk.Plan(fk.trace(function, *args)).with_options(target=target).fuse("*").compile()
    assert program.verify().failures == ()
    assert len(program.launches) <= 4


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("FUSION_EXPLORER_SEEDS", "0:2").split(":"))))
def test_random_mixing_within_bundles(target, seed):
    require_one_chain(target, *random_network(seed))


def test_scans_of_integers_and_of_inputs_feed_a_product(target):
    def network(x, first, second):
        counts = np.cumsum(np.cumsum(x, axis=1) @ first > 0, axis=1, dtype=np.int8)
        return counts, counts.astype(np.float32) @ second

    whole = np.round(normal(101, 6) * 3), np.round(normal(6, 200) * 3) + 1
    require_one_chain(target, network, np.abs(whole[0]), whole[1], normal(200, 5))


@pytest.mark.parametrize(
    "mixer",
    [
        lambda h: np.cumsum(h, axis=0),
        lambda h: np.roll(h, 1, axis=0),
        lambda h: np.roll(h.reshape(-1, 16), 1, axis=0),
        lambda h: h.transpose(1, 0, 2),
        lambda h: np.cumsum(h.reshape(2, 512, 16), axis=1),
    ],
    ids=["scan of bundles", "next bundle", "next row", "transposed", "too long"],
)
def test_mixing_between_bundles_is_refused(target, mixer):
    def network(x, w):
        return mixer(np.tanh(x @ w).reshape(32, 32, 16)).reshape(-1, 16) @ w

    plan = fk.Plan(fk.trace(network, normal(1024, 16), normal(16, 16))).with_options(target=target)
    assert [refusal.rule for refusal in plan.check("*")] == ["chain"]
