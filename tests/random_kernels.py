"""Seeded sequences of launches over a few integer buffers. Each launch is in bounds and free of races."""

import math
import random
from dataclasses import dataclass

from kernel_legality import has_race
from kernel_statements import Access, For, GlobalBarrier, If, IfOdd, Let, ReturnIf, Step, Text, View, trace

# A range, and work-group sizes that divide it.
SHAPES = [
    ((64,), [(8,), (16,), (32,)]),
    ((96,), [(8,), (16,), (12,)]),
    ((128,), [(16,), (32,), (4,)]),
    ((16, 8), [(4, 4), (8, 2), (16, 1)]),
    ((8, 8), [(4, 4), (8, 1), (2, 8)]),
    ((12, 6), [(4, 2), (6, 3)]),
    ((8, 4, 4), [(4, 2, 2), (8, 1, 1), (2, 4, 1)]),
]
ALIGNMENT = 32  # Of a sub-buffer, in elements.
LOADS = ["load"] * 6 + ["load through a pointer", "load in a helper", "load in a helper", "load a byte"]
STORES = ["store"] * 6 + ["store in a helper", "update"]

EXCHANGE = """\
shared[l] = v;
barrier(CLK_LOCAL_MEM_FENCE);
v += 3 * shared[{items} - 1 - l];"""
TREE = """\
local uint sums[{items}];
sums[l] = v;
for (int reach = 1; reach < {items}; reach *= 2) {{
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l % (2 * reach) == 0 && l + reach < {items}) sums[l] += sums[l + reach];
}}
barrier(CLK_LOCAL_MEM_FENCE);
v = sums[0];"""


@dataclass
class Sequence:
    seed: int
    lengths: dict
    order: list
    """A permutation, for indirect indices. It is the buffer `order`, which is never written."""
    steps: list
    traces: list
    temporaries: list
    shares_a_program: bool
    """If not, each kernel has its own, and they and their helpers all have the same names."""


def random_sequence(seed):
    rng = random.Random(seed)
    shape, locals_ = rng.choice(SHAPES)
    n = math.prod(shape)
    lengths = {f"m{k}": n + rng.choice([0, 0, ALIGNMENT, n]) for k in range(rng.randint(3, 7))}
    order = rng.sample(range(n), n)
    writer = Writer(rng, shape, locals_, lengths)
    steps, traces, count = [], [], rng.choice([2, 2, 3, 3, 4, 5])
    while len(steps) < count:
        step = writer.transfer() if rng.random() < 0.07 else writer.kernel()
        try:
            touches = trace(step, order)
        except IndexError:
            continue
        if any(touch.kind != "r" for touch in touches) and not has_race(step, touches):
            steps.append(step)
            traces.append(touches)
            writer.written += sorted({touch.element[0] for touch in touches if touch.kind != "r"})
    temporaries = [
        m for m in lengths if m in writer.written and m != writer.written[-1] and rng.random() < 0.6
    ]
    return Sequence(seed, lengths, order, steps, traces, temporaries, rng.random() < 0.8)


class Writer:
    """Proposes launches. Most follow the habits of the sequence, as the kernels of one program would."""

    def __init__(self, rng, shape, locals_, lengths):
        self.rng, self.shape, self.locals, self.lengths = rng, shape, locals_, lengths
        self.n = math.prod(shape)
        self.local = rng.choice([None, *locals_, locals_[0]])
        self.offset = tuple(rng.randrange(5) for _ in shape) if self.chance(0.15) else (0,) * len(shape)
        self.daring = rng.choice([0.1, 0.3, 0.6])
        self.written = []

    def chance(self, probability):
        return self.rng.random() < probability

    def view(self, is_written):
        fresh = [m for m in self.lengths if m not in self.written]
        if is_written:
            choices = fresh[-1:] if fresh and self.chance(0.7) else list(self.lengths)
        else:
            choices = self.written[-2:] if self.written and self.chance(0.7) else list(self.lengths)[:2]
        buffer = self.rng.choice(choices)
        spare = self.lengths[buffer] - self.n
        if spare and self.chance(self.daring / 2):
            return View(buffer, self.rng.choice([0, ALIGNMENT]), self.n)
        return View(buffer, 0, self.lengths[buffer])

    def transfer(self):
        target, count = self.view(True), self.n // self.rng.choice([1, 1, 2])
        pointers = {"to": target} if self.chance(0.5) else {"from": self.view(False), "to": target}
        starts = {p: self.rng.choice([0, 0, 0, self.n - count]) for p in pointers}
        if len({view.buffer for view in pointers.values()}) < len(pointers):
            return self.transfer()
        body = [
            Access("store" if p == "to" else "load", p, f"get_global_id(0) + {starts[p]}") for p in pointers
        ]
        return Step("copy" if "from" in pointers else "fill", (count,), None, (0,), pointers, body, starts)

    def index(self, step, is_written):
        """Where the work-item that owns element `i` goes."""
        rng, n, width = self.rng, self.n, self.shape[0]
        if not self.chance(self.daring / (2 if is_written else 1)):
            return "i"
        shift = rng.choice([1, 1, 2, 5, width // 2, ALIGNMENT])
        choices = [f"i + {shift}", f"(i + {shift}) % n", "n - 1 - i", "2 * i", "2 * i + 1", "i * 5 % n"]
        choices += ["order[i]", "i ^ 1"]
        if len(self.shape) > 1:
            choices += [f"i % {width} * {n // width} + i / {width}"] * 2
        if step.local:
            run = step.local[0]
            choices += [f"i / {run} * {run} + {run - 1} - i % {run}", f"i - i % {run} + (i + 1) % {run}"] * 2
        if not is_written:
            choices += [f"min(i + {shift}, n - 1)", f"max(i - {shift}, 0)", "i / 2", "0", "i / 4 * 4"]
        index = rng.choice(choices)
        if "order" in index:
            step.pointers["order"] = View("order", 0, n)
        return index

    def pointer(self, step, is_written):
        name = "abcdefgh"[len(step.pointers)]
        earlier = [p for p in step.pointers if p != "order"]
        if earlier and self.chance(
            0.12
        ):  # In place: through the same parameter, or with a buffer passed twice.
            if self.chance(0.5):
                return self.rng.choice(earlier)
            step.pointers[name] = step.pointers[self.rng.choice(earlier)]
        else:
            step.pointers[name] = self.view(is_written)
        return name

    def load(self, step):
        form, pointer = self.rng.choice(LOADS), self.pointer(step, False)
        if not self.chance(self.daring / 2):
            return Access(form, pointer, self.index(step, False))
        return self.rng.choice(
            [
                For("k", -1, 2, 1, [Access(form, pointer, "clamp(i + k, 0, n - 1)")]),
                For("k", 0, "i % 3", 1, [Access(form, pointer, "i - k")]),
                For("k", 0, 4, 1, [Access(form, pointer, "i / 4 * 4 + k")]),
                If("i > 0 && i < n - 1", [Access(form, pointer, "i - 1"), Access(form, pointer, "i + 1")]),
                If("i + 4 <= n", [Access("vload", pointer, "i")]),
                IfOdd([Access(form, pointer, "i")]),
            ]
        )

    def store(self, step):
        pointer = self.pointer(step, True)
        if self.chance(0.06):
            return Access("atomic", pointer, self.rng.choice(["0", "i % 4", "i", "i / 4"]))
        store = Access(self.rng.choice(STORES), pointer, self.index(step, True))
        if not self.chance(0.15):
            return store
        return self.rng.choice([IfOdd([store]), If("i % 3 != 1", [store]), If("i >= 2", [store])])

    def kernel(self):
        rng, size, local, offset = self.rng, self.shape, self.local, self.offset
        style = rng.choice(["plain"] * 8 + ["guarded"] * 4 + ["together"] * 3 + ["loop", "loop", "vector"])
        if self.chance(0.12) or (style == "together" and not local):
            local = rng.choice([*self.locals, *[None] * (style != "together")])
        if self.chance(0.06):
            offset = tuple(rng.randrange(3) for _ in size)
        if style in ("loop", "vector") or self.chance(0.06):
            parts = 4 if style == "vector" else rng.choice([2, 4]) if style == "loop" else 1
            size, offset = (self.n // parts,), offset[:1]
            local = local and (math.gcd(math.prod(local), size[0]),)
        if style == "guarded" and self.chance(0.5):  # Rounded up, or only a part.
            unit = local[-1] if local else 1
            size = (*size[:-1], max(unit, size[-1] + unit * rng.choice([-1, 1, 2])))
        step = Step("kernel", size, local, offset, {}, [], cooperates=style == "together")
        body = [*self.opening(step), Text(f"uint v = i0 * 17 + {rng.randrange(99)};")]
        step.body = body + getattr(self, style)(step)
        return step

    def opening(self, step):
        """Defines `n`, and the work-item's number `i0`."""
        spelling = "(int)get_global_id({d})"
        if any(step.offset) and self.chance(0.8):
            spelling += " - (int)get_global_offset({d})"
        elif step.local and not any(step.offset) and self.chance(0.25):
            spelling = "get_group_id({d}) * get_local_size({d}) + get_local_id({d})"
        lets, number = [], ""
        for d in reversed(range(len(step.size))):
            lets.insert(0, Let("xyz"[d], spelling.format(d=d)))
            width = self.rng.choice([step.size[d], f"get_global_size({d})"])
            number = f"({number}) * {width} + {'xyz'[d]}" if number else "xyz"[d]
        if self.chance(0.6):
            step.scalars["n"] = self.n
        else:
            lets.append(Let("n", self.n))
        return [*lets, Let("i0", number)]

    def loads(self, step):
        return [self.load(step) for _ in range(self.rng.choice([0, 1, 1, 1, 1, 1, 2, 2]))]

    def work(self, step):
        body = [*self.loads(step), self.store(step)]
        if self.chance(0.15):
            body += [self.load(step), self.store(step)]
        return body

    def plain(self, step):
        return [Let("i", "i0"), *self.work(step)]

    def guarded(self, step):
        limit = self.rng.choice(["n", "n", "n - 5", "n / 2"])
        if self.chance(0.5):
            return [Let("i", "i0"), If(f"i < {limit}", self.work(step))]
        return [
            Let("i", "i0"),
            ReturnIf(f"i >= {limit}" + self.rng.choice(["", " || i < 1"])),
            *self.work(step),
        ]

    def loop(self, step):
        each = self.n // step.size[0]
        if self.chance(0.7):
            return [For("i", "i0", "n", "get_global_size(0)", self.work(step))]
        return [For("i", f"i0 * {each}", f"(i0 + 1) * {each}", 1, self.work(step))]

    def vector(self, step):
        load = Access(self.rng.choice(["load a vector", "vload"]), self.pointer(step, False), "i")
        store = Access(self.rng.choice(["store a vector", "vstore"]), self.pointer(step, True), "i")
        return [Let("i", "4 * i0"), load, store]

    def together(self, step):
        number = " + ".join(f"get_local_id({d}) * {math.prod(step.local[:d])}" for d in range(len(step.size)))
        body, items = [Let("i", "i0"), Let("l", number), *self.loads(step)], math.prod(step.local)
        match self.rng.choice(["exchange", "exchange", "tree", "leader", "global"]):
            case "exchange":
                return [*body, Text(EXCHANGE.format(items=items)), self.store(step)]
            case "tree":
                return [*body, Text(TREE.format(items=items)), self.store(step)]
            case "leader":
                return [*body, Text(TREE.format(items=items)), If("l == 0", [self.store(step)])]
        scratch = self.pointer(step, True)
        swap = [Access("store", scratch, "i"), GlobalBarrier(), Access("load", scratch, "i ^ 1")]
        return [*body, *swap, self.store(step)]
