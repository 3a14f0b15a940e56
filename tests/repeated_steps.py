"""Functions of two float32 vectors and a number of steps, which between them use all that a loop can do."""

import random
from dataclasses import dataclass

import numpy as np

import fusion_kernels as fk
from fusion_kernels.graph import trees

TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)


def leaves(tree):
    found = []
    trees.describe(tree, "", lambda leaf, _: found.append(leaf))
    return found


def diffusion(u, v, n):
    """A stencil, which cannot be computed in place, with the time and with code around it."""
    source = v * 0.5

    def step(state):
        u, t = state
        return u + 0.25 * (np.roll(u, 1) - u) + np.float32(np.sin(t)) * source * t, t + 0.125

    u, t = fk.repeat(step, (u - 1, 0), n)
    return u * t + source, t


def leapfrog(u, v, n):
    return fk.repeat(lambda s: (s[1], np.roll(s[1], 1) - s[0]), (u, v), n)


def exchange(u, v, n):
    """Nothing is computed: the state changes places, stays, repeats itself, or is set from outside."""
    return fk.repeat(lambda s: [s[1], s[0], s[2], s[0], v, s[2]], [u, v, u, v, u, v], n)


@dataclass
class Field:
    values: np.ndarray
    name: str
    total: float


def in_place(u, v, n):
    def step(field):
        field.values[0] = field.values[-1]
        field.values[1:] += 1
        field.total += field.values.sum()
        return field

    field = fk.repeat(step, Field(u, "heat", 0.0), n)
    return field.values, np.float32(field.total), u + v


def indexed(u, v, n):
    def step(state):
        hit = np.arange(len(u)) == state["i"]
        return {"i": state["i"] + 1, "x": np.where(hit, v[state["i"]] + TABLE[state["i"] % 3][1], state["x"])}

    return fk.repeat(step, {"i": 0, "x": np.zeros_like(u)}, n)


def nested(u, v, n):
    """The inner count changes with the outer step, and a second loop follows."""

    def outer(state):
        a, i = state
        b = a * 0.5
        return fk.repeat(lambda x: np.roll(x, 1) * 0.5 + b - a, v, i) + a[::-1] * 0.25, i + 1

    a, i = fk.repeat(outer, (u, 0), n)
    return fk.repeat(lambda x: np.roll(x, -1) + a, v, i // 2)


def unused(u, v, n):
    """Only the first is wanted. It needs the second, and nothing needs the third."""
    return fk.repeat(lambda s: (s[0] + s[1], s[1] * 0.5, np.sin(s[2])), (u, v, v), n)[0]


def written(u, v, n):
    v[:] = fk.repeat(lambda x: (x.reshape(2, -1).T + 1).reshape(-1), v, n)
    return u * fk.repeat(lambda k: k * 2, 1, n)


def descent(u, v, n):
    def loss(w):
        return ((w - v) ** 2).sum()

    return fk.repeat(lambda w: w - 0.125 * fk.grad(loss)(w), u, n)


CASES = (diffusion, leapfrog, exchange, in_place, indexed, nested, unused, written)


def random_loops(seed):
    """Loops in and after each other, of exact arithmetic on integers."""

    def block(rng, pool, scalars, depth):
        pool = list(pool)
        for _ in range(rng.randint(1, 4)):
            a, b, kind = rng.choice(pool), rng.choice(pool), rng.randrange(9 if depth < 2 else 6)
            if kind == 0:
                pool.append(a + b * rng.choice(scalars))
            elif kind == 1:
                pool.append(np.roll(a, 1) - b)
            elif kind == 2:
                pool.append(a[::-1])
            elif kind == 3:
                pool.append(a.copy())
                pool[-1][1:3] = b[:2]
            elif kind == 4:
                pool.append(a[b & 7] ^ a.sum(dtype=a.dtype))
            elif kind == 5:
                pool.append(a * 3 + 1)
            else:
                pool += loop(rng, pool, scalars, depth)
        return pool

    def loop(rng, pool, scalars, depth):
        own, size = rng.random(), rng.randint(1, 3)

        def step(state):
            rng, (*arrays, i) = random.Random(own), state
            made = block(rng, [*pool[-2:], *arrays], [*scalars, i], depth + 1)
            return *(rng.choice(made[-4:]) for _ in range(size - 1)), made[-1], i + 1

        return fk.repeat(step, (*rng.choices(pool, k=size), 0), rng.choice(scalars))[:-1]

    def function(u, v, n):
        rng = random.Random(seed)
        before = block(rng, [u, v], [n, 3], 2)
        return block(rng, [*before, *loop(rng, before, [n], 0)], [n, 2], 1)[-3:]

    return function
