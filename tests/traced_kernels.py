"""Random kernels whose accesses the device itself records. Nothing here shares code with the analysis.

One text is built twice. As the user's kernel, `AT(p)` is `*p`. In the traced one it writes its line, its
work-item and its address into a log, and stands for a cell that holds arbitrary data. The traced kernel runs
in groups of one and computes its local ids, since PoCL 7.1 miscompiles some of these loops in larger groups.
"""

import random
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

BUFFER_BYTES = 4096
KINDS = ("read", "write", "flop", "barrier")
_APART = 1 << 50
_LOG_ENTRIES = 1 << 17

_HELPERS = """
typedef struct { int first; short second[3]; } record;
constant int table[8] = {3, -1, 4, 1, 5, 9, 2, 6};
int folded(int x, int n) { if (x < 0) return -x; if (x >= n) return 2 * n - 2 - x; return x; }
void advance(int *x, int by) { if (by > 2) { *x -= 1; return; } *x += by; }
"""
_PLAIN = """
#define KERNEL(name) kernel void name(global int *a, global int *b, int n, uint m)
#define READ(p) (*(p))
#define WRITE(p) *(p) = 1
#define FLOP sum += 1.0f
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
"""
_TRACED = f"""
#define KERNEL(name) kernel void name(global long *log, global int *count, int n, uint m, uint4 shape)
#define a ((global int *)log)
#define b ((global int *)((global char *)log + {_APART}L))
int note(global long *log, global int *count, int line, int kind, global int *p) {{
    int at = atomic_inc(count);
    long address = (long)p - (long)log;
    if (at < {_LOG_ENTRIES}) {{
        global long *entry = log + 6 * at;
        entry[0] = line, entry[1] = kind, entry[5] = address;
        entry[2] = get_global_id(0) - get_global_offset(0);
        entry[3] = get_global_id(1) - get_global_offset(1);
        entry[4] = get_global_id(2) - get_global_offset(2);
    }}
    return (int)(((uint)address * 2654435761u >> 9) % 23) - 4;
}}
#define READ(p) note(log, count, __LINE__, 0, p)
#define WRITE(p) note(log, count, __LINE__, 1, p)
#define FLOP note(log, count, __LINE__, 2, a)
#define get_local_id(d) ((get_global_id(d) - get_global_offset(d)) % shape.s##d)
#define get_group_id(d) ((get_global_id(d) - get_global_offset(d)) / shape.s##d)
#define BARRIER note(log, count, __LINE__, 3, a)
"""


@dataclass(frozen=True)
class Sample:
    name: str
    body: str
    size: tuple[int, int, int]
    local: tuple[int, int, int]
    offset: tuple[int, int, int]
    n: int
    m: int

    def source(self, prelude=_PLAIN):
        """The body starts on the same line under either prelude."""
        return prelude + _HELPERS + "\n" * (40 - prelude.count("\n")) + self.text

    @property
    def text(self):
        return f"KERNEL({self.name}) {{\n{self.body}\n}}\n"


@dataclass(frozen=True)
class Event:
    line: int
    kind: str
    item: tuple[int, int, int]
    parameter: int
    address: int


def trace(queue, samples):
    """For each sample, its events in an order that each work-item kept; or None if they were too many."""
    empty = Sample("", "", *[(1, 1, 1)] * 3, 0, 0)
    head = empty.source(_TRACED).removesuffix(empty.text)
    first = head.count("\n") + 1
    text = head + "".join(f"#line {first}\n{sample.text}" for sample in samples)
    crashes = "Intel" in queue.device.platform.name  # when it optimises these kernels
    program = cl.Program(queue.context, text).build(["-w", *["-cl-opt-disable"] * crashes])
    log = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 48 * _LOG_ENTRIES)
    for sample in samples:
        count = np.zeros(1, np.int32)
        counter = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=count)
        arguments = log, counter, np.int32(sample.n), np.uint32(sample.m), np.uint32([*sample.local, 0])
        cl.Kernel(program, sample.name)(
            queue, sample.size, (1, 1, 1), *arguments, global_offset=sample.offset
        )
        cl.enqueue_copy(queue, count, counter)
        if count[0] > _LOG_ENTRIES:
            yield None
            continue
        entries = np.zeros((count[0], 6), np.int64)
        if count[0]:
            cl.enqueue_copy(queue, entries, log)
        yield [
            Event(line, KINDS[kind], (x, y, z), second := int(at > _APART // 2), at - second * _APART)
            for line, kind, x, y, z, at in entries.tolist()
        ]


def random_sample(seed):
    rng = random.Random(seed)
    local = rng.choice([(1, 1, 1), (4, 1, 1), (3, 1, 1), (2, 2, 1), (2, 1, 2)])
    groups = rng.choice([(1, 1, 1), (3, 1, 1), (5, 1, 1), (2, 2, 1), (2, 1, 2)])
    size = tuple(a * b for a, b in zip(local, groups, strict=True))
    offset = rng.choice([(0, 0, 0), (0, 0, 0), (3, 1, 0)])
    return Sample(
        f"k{seed}", _Writer(rng).kernel(), size, local, offset, rng.randint(1, 12), rng.randint(1, 9)
    )


class _Writer:
    """Signed values stay far from overflow, and all loops end, so the kernels' meaning is defined."""

    def __init__(self, rng):
        self.rng = rng
        self.counters = []
        self.has_data = rng.random() < 0.4
        self.has_barriers = rng.random() < 0.25
        self.ids = rng.choice([["get_global_id"], ["get_global_id", "get_local_id", "get_group_id"]])

    def kernel(self):
        start = [
            "int i = get_global_id(0), u = 0, v = n, d = 1; uint w = m; uchar c = 250; size_t s = i;",
            "float sum = 0; int2 at = (int2)(i, 1); int list[4] = {i, 2}; record r = {1, {2, 3}};",
            "global int *p = a + 16, *q = b + i;",
            f"d = READ(b + {self.pick('i', 0)});" if self.has_data else "",
        ]
        return "\n".join([*start, self.block(3, False, 5), f"WRITE({self.pointer()});"])

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def small(self):
        return self.rng.randint(1, 5)

    def atom(self):
        if self.counters and self.rng.random() < 0.4:
            return self.rng.choice(self.counters)
        if self.has_data and self.rng.random() < 0.1:
            return "d"
        return self.pick(
            *("i", "i", "u", "v", "n", "d", str(self.small()), str(self.small())),
            lambda: f"(int){self.rng.choice(self.ids)}({self.rng.choice('0012')})",
            lambda: self.pick(
                "c", "at.x", "at.y", "r.first", "r.second[1]", "(int)(w % 64)", "(int)(s & 31)"
            ),
        )

    def value(self, depth=2):
        if depth == 0 or self.rng.random() < 0.25:
            return self.atom()
        x, y, k = self.value(depth - 1), self.value(depth - 1), self.small()
        return self.pick(
            *(f"({x} + {y})", f"({x} - {y})", f"({x} * {k})", f"({x} + {k})", f"({x} - {k})"),
            *(f"({x} / {self.pick(k, -k, 'n')})", f"({x} % {self.pick(k, -k, 'n')})", f"({x} >> {k // 2})"),
            f"({x} {self.pick('&', '|', '^')} {self.pick(k, ~k, 12, y)})",
            self.pick(
                f"min(+{x}, +{y})", f"max(+{x}, +{y})", f"clamp(+{x}, 1, 7)", f"(int)abs({x})", f"(~{x})"
            ),
            self.pick(f"({x} % 8 * ({y} % 8))", f"mad24({x} % 64, 3, +{y})", f"(1 << ({x} & 3))", f"(-{x})"),
            self.pick(
                f"(uchar){x}", f"(char)({x} * 50)", f"(int)((uint){x} % {k}u)", f"(int)((uint){x} >> 28)"
            ),
            self.pick(f"table[{x} & 7]", f"list[{x} & 3]", f"folded({x}, n)", f"select(+{x}, +{y}, i & 1)"),
            self.pick(f"((int2)({x}, {y}) + at).yx.x", f"((int2)({x}, 2) < at).x", f"convert_uchar_sat({x})"),
            lambda: self.pick(f"({self.test(depth - 1)} ? {x} : {y})", self.test(depth - 1)),
        )

    def test(self, depth=1):
        x, y, op = self.value(depth), self.value(0), self.pick("<", "<", ">=", "==", "!=", ">")
        if depth and self.rng.random() < 0.25:
            return (
                f"({self.pick('', '!')}{self.test(depth - 1)} {self.pick('&&', '||')} {self.test(depth - 1)})"
            )
        return self.pick(
            *[f"({x} {op} {y})"] * 4, f"(s - {self.small()} < n)", f"({x} < m)", f"(w - 3 {op} m)"
        )

    def pointer(self):
        base = self.pick("a", "a", "b", "p", "q", lambda: f"({self.test(0)} ? p : q)")
        return self.pick(
            *[f"{base} + {self.value()}"] * 4,
            *(f"{base} + i", f"{base} + i", base, f"&{base}[s - 1]"),
            f"(global int *)((global char *){base} + 2 * {self.atom()})",
            f"&((global record *){base})[{self.atom()}].first",
        )

    def block(self, depth, in_loop, most=3):
        return "\n".join(self.statement(depth, in_loop) for _ in range(self.rng.randint(1, most)))

    def statement(self, depth, in_loop):
        roll = self.rng.random()
        if depth and roll < 0.23:
            return self.loop(depth)
        if depth and roll < 0.35:
            otherwise = self.pick("", lambda: f" else {{\n{self.block(depth - 1, in_loop)}\n}}")
            return f"if {self.test()} {{\n{self.block(depth - 1, in_loop)}\n}}{otherwise}"
        if depth and roll < 0.39:
            labels = self.rng.sample(["case 0", "case 1", "case 3", "default"], 3)
            cases = (
                f"{label}: {{\n{self.block(0, in_loop, 2)}\n}} {self.pick('break;', '')}" for label in labels
            )
            return f"switch ({self.value(1)}) {{\n" + "\n".join(cases) + "\n}"
        if roll < 0.48:
            return f"if {self.test()} {self.pick('break', 'continue', 'return') if in_loop else 'return'};"
        if roll < 0.72:
            return self.assignment()
        if roll < 0.8:
            return "BARRIER;" if self.has_barriers else "FLOP;"
        read = f"d = READ({self.pointer()});" if self.has_data else f"(void)READ({self.pointer()});"
        return self.pick(read, lambda: f"WRITE({self.pointer()});")

    def assignment(self):
        k, x = self.small(), self.value(1)
        return self.pick(
            *(f"u = {x} % 100;", f"v = clamp(+{x}, -50, 50);", f"u += {k};", "v--;", f"u = (u + {k}) % 7;"),
            *(f"w -= {k};", f"c += {k};", "s--;", f"w = w * 3 + {k};", f"p += {k};", "q--;", "p = q;"),
            *(f"advance(&u, {x} % 4);", f"list[{x} & 3] = {self.atom()};", "at = at.yx;", f"at.y += {k};"),
            *(f"r.second[{k % 3}] = {x};", "{ global int *t = p; p = q; q = t; }", "((char *)&v)[0] = 1;"),
        )

    def loop(self, depth):
        j, k = f"j{len(self.counters)}", self.small()
        start, bound = f"{self.value(1)} % 6", self.pick("n", str(k), "i", "n - i", f"{self.atom()} % 8")
        limit = self.pick("n", "i", k)
        head, tail = self.pick(
            *[(f"for (int {j} = {self.pick(0, start)}; {j} < {bound}; {j} += {self.pick(1, k)}) {{", "}")]
            * 3,
            (f"for (int {j} = i; {j} < 2 * n; {j} += get_global_size(0)) {{", "}"),
            (f"for (int {j} = {bound}; {j} >= {start}; {j}--) {{", "}"),
            (f"for (int {j} = {self.pick('n', 'i')}; {j} > 0; {j} >>= 1) {{", "}"),
            (f"for (int {j} = 1; {j} < 9 && {self.test(0)}; {j} *= 2) {{", "}"),
            (f"for (int {j} = 0; {j} != {self.pick('n', 'i')}; {j}++) {{", "}"),
            (f"for (uchar {j} = 253; {j} != {k}; {j}++) {{", "}"),
            (f"{{ int {j} = {start}; do {{ {j}++;", f"}} while ({j} < {bound}); }}"),
            (f"{{ int {j} = {k}; while ({j}--) {{", "} }"),
            (
                f"for (int {j} = 0; ; {j}++) {{\nif ({j} * {self.pick(2, j)} > {limit}) break;",
                "}",
            ),
        )
        self.counters.append(j)
        body = self.block(depth - 1, True)
        self.counters.pop()
        return f"{head}\n{body}\n{tail}"
