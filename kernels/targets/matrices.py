"""NVIDIA's matrix instructions, and float16 arithmetic on two values at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..schedules.ir import LoadWords, MatrixMultiply, Register, Store, Value, Word
from .values import ValuePrinter

_HALF = np.dtype(np.float16)
_PAIRED = {
    "add": "add.rn",
    "subtract": "sub.rn",
    "multiply": "mul.rn",
    "maximum": "max.NaN",
    "minimum": "min.NaN",
}
_TESTS = {"greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le", "equal": "eq"}
_SHAPES = {"f16": "m16n8k16", "tf32": "m16n8k8"}


def _pair_function(name: str, instruction: str) -> str:
    return f"""\
#ifndef FK_PAIR_{name}
#define FK_PAIR_{name}
static inline uint fk_pair_{name}(uint a, uint b) {{
    uint result;
    asm("{instruction}.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    return result;
}}
#endif
"""


def _multiply_macro(kind: str) -> str:
    return f"""\
#ifndef FK_MMA_{kind}
#define FK_MMA_{kind}(c0, c1, c2, c3, a0, a1, a2, a3, b0, b1) {{ \\
    float s0 = c0, s1 = c1, s2 = c2, s3 = c3; \\
    asm volatile("mma.sync.aligned.{_SHAPES[kind]}.row.col.f32.{kind}.{kind}.f32 " \\
        "{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};" \\
        : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1)); \\
    c0 = s0; c1 = s1; c2 = s2; c3 = s3; }}
#endif
"""


def _fetch_function(count: int) -> str:
    names = "abcd"[:count]
    places, results = ", ".join(f"%{n}" for n in range(count)), ", ".join(f'"=r"({name})' for name in names)
    return f"""\
#ifndef FK_FETCH{count}
#define FK_FETCH{count}
// Volatile, since the driver would else load every bias ahead of the loop over blocks, and spill them.
static inline uint{count} fk_fetch{count}(__global const half *address) {{
    uint {", ".join(names)};
    asm volatile("ld.global.v{count}.b32 {{{places}}}, [%{count}];" : {results} : "l"(address));
    return (uint{count})({", ".join(names)});
}}
#endif
"""


DEFINITIONS = {
    **{f"fk_fetch{count}(": _fetch_function(count) for count in (2, 4)},
    **{f"fk_pair_{op}(": _pair_function(op, instruction) for op, instruction in _PAIRED.items()},
    **{f"fk_pair_{op}(": _pair_function(op, f"set.{test}.u32") for op, test in _TESTS.items()},
    **{f"FK_MMA_{kind}(": _multiply_macro(kind) for kind in _SHAPES},
    "fk_pack(": """\
#ifndef FK_PACK
#define FK_PACK
static inline uint fk_pack(float first, float second) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}
#endif
""",
    "fk_tf32(": """\
#ifndef FK_TF32
#define FK_TF32
static inline float fk_tf32(float value) {
    uint bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return as_float(bits);
}
#endif
""",
    "fk_unpack(": """\
#ifndef FK_UNPACK
#define FK_UNPACK
static inline float2 fk_unpack(uint pair) {
    float first, second;
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(first), "=f"(second) : "r"(pair));
    return (float2)(first, second);
}
#endif
""",
}


class MatrixPrinter(ValuePrinter):
    """A vector of float16 is declared twice, as floats and as pairs of halves. Whichever form its operation
    gives comes first, and the driver drops the other if nothing uses it."""

    def __init__(self, target: str, index_type: str, in_place: Mapping[str, str]) -> None:
        super().__init__(target, index_type, in_place)
        self._pairs: dict[Value, str] = {}

    def declare(self, value: Value, expression: str) -> None:
        words = self._as_pairs(value) if value.width >= 4 else None
        if words is not None:
            name = self._pairs[value] = self.text.name((value, "pairs"), value.node, "pairs")
            self.text.line(f"const uint{value.width // 2} {name} = {words};")
            if value.dtype == _HALF:
                parts = ", ".join(f"fk_unpack({word})" for word in self._words(value, value.width))
                expression = f"(float{value.width})({parts})"
        super().declare(value, expression)

    def expression(self, value: Value) -> str:
        if value.op != "tf32":
            return super().expression(value)
        lanes = [f"fk_tf32({self.lane(value.args[0], lane)})" for lane in range(value.width)]
        return self.speller.pack(lanes, value.dtype)

    def store(self, store: Store) -> None:
        lanes = store.lanes
        start = store.index - lanes.index if lanes and store.index.stride(lanes) == 1 else None
        width = lanes.high + 1 if lanes else 1
        if (
            store.value.dtype != _HALF
            or width < 4
            or start is None
            or start.multiple % width
            or store.first_lane
        ):
            super().store(store)
            return
        space = store.buffer.role if store.buffer.is_on_chip else "global"
        address = f"{self.pointer(store.buffer, write=True)} + ({self.index(start)})"
        words = _vector(self._words(store.value, width))
        self.text.line(f"*(__{space} uint{width // 2} *)({address}) = {words};")

    def multiply(self, statement: MatrixMultiply) -> None:
        sums = [self._lane(register, lane) for register, lane in statement.sums]
        factors = [self._word(word) for word in (*statement.left, *statement.right)]
        self.text.line(f"FK_MMA_{statement.kind}({', '.join([*sums, *factors])});")

    def load_words(self, statement: LoadWords) -> None:
        """As volatile assembly: the driver would else load all weights ahead of a loop, and spill them.

        Nor is the load marked read-only (`.nc`): the assembler would keep its result for a later use.
        """
        names = [self.register(register) for register in statement.registers]
        count, address = len(names), f"{self.pointer(statement.buffer)} + ({self.index(statement.index)})"
        if statement.buffer.is_on_chip:
            instruction = f"ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * statement.transposed}.shared.b16"
            operand = f'"r"((uint)(size_t)({address})) : "memory"'
        else:
            instruction, operand = f"ld.global.v{count}.b32", f'"l"({address})'
        places = ", ".join(f"%{number}" for number in range(count))
        results = ", ".join(f'"=r"({name})' for name in names)
        self.text.line(f"uint {', '.join(names)};")
        self.text.line(f'asm volatile("{instruction} {{{places}}}, [%{count}];" : {results} : {operand});')

    def _lane(self, register: Register, lane: int) -> str:
        name = self.register(register)
        return f"{name}.s{lane:x}" if register.width > 1 else name

    def _word(self, word: Word) -> str:
        source, number = word
        if isinstance(source, Register):
            return self._lane(source, number)
        if source.dtype == _HALF:
            return self._words(source, 2 * number + 2)[number]
        return f"as_uint({self.lane(source, number)})"

    def _words(self, value: Value, width: int) -> list[str]:
        if value in self._pairs:
            return [f"{self._pairs[value]}.s{word:x}" for word in range(width // 2)]
        return [
            f"fk_pack({self.lane(value, lane)}, {self.lane(value, lane + 1)})" for lane in range(0, width, 2)
        ]

    def _as_pairs(self, value: Value) -> str | None:
        """A value's pairs, or for a comparison their masks, if one instruction gives each."""
        op, width, args = value.op, value.width, value.args
        if op in _PAIRED or op in _TESTS:
            if any(arg.dtype != _HALF for arg in args):
                return None
            operands = zip(*(self._words(arg, width) for arg in args), strict=True)
            return _vector([f"fk_pair_{op}({a}, {b})" for a, b in operands])
        if value.dtype != _HALF:
            return None
        if op == "astype" and args[0].dtype == np.float32:
            return _vector(self._words(args[0], width))
        if op == "negative":
            return f"{_vector(self._words(args[0], width))} ^ 0x80008000U"
        if op in ("where", "choose") and (args[0] in self._pairs or not args[0].lanes):
            test, then, otherwise = args[0], *(_vector(self._words(arm, width)) for arm in args[1:])
            if test.lanes:
                return f"({then} & {self._pairs[test]}) | ({otherwise} & ~{self._pairs[test]})"
            return f"{self.name(test)} ? {then} : {otherwise}"
        if op == "load" and value.index and value.lanes and value.index.stride(value.lanes) == 1:
            start = value.index - value.lanes.index
            if start.multiple % width == 0:
                address = f"{self.pointer(value.detail)} + ({self.index(start)})"
                return f"fk_fetch{width // 2}({address})"
        return None


def _vector(words: Sequence[str]) -> str:
    return f"(uint{len(words)})({', '.join(words)})"
