"""What a launch asks of a device: the time of its instructions, and the bytes that it reads and writes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...graph.device import DeviceSpec
from ...graph.node import DType
from ...graph.ops import ELEMENTWISE
from ...schedules import ir
from ...schedules.index import Derived, Index, Loaded, Var
from ...schedules.machine import WARP, ceil_div
from .rates import TIMED_OPERATIONS, Rates
from .sampling import Stretch, stretches
from .window import Step, turn_s

_FREE = frozenset({"literal", "scalar", "register", "exact", "copy", "positive", "conjugate"})
_LIKE = {"reciprocal": "divide", "cos": "sin", "float_power": "power"}
_SHORT_POWERS = {-1: "divide", 0.5: "sqrt"} | {float(power): "multiply" for power in range(5)}
_STEPS = {"maximum": 3, "minimum": 3, "clip": 6, "window": 2}
"""Instructions, where they are not the flops: a maximum also has to pass a NaN on."""
_LOGIC = frozenset(
    {"where", "choose", "negative", "absolute", "fabs", "maximum", "minimum", "clip", "window"}
)
_INDEX_STEPS = {"div": 2, "mod": 4, "clamp": 4}
_SECTOR_BYTES = 32


@dataclass
class Work:
    groups: int
    items: int
    code: int = 0
    """A hash that tells kernels apart."""
    compute_s: float = 0.0
    """If the whole device shares it."""
    beside_s: float = 0.0
    """The part of that during which memory can be on its way. A CPU fetches only what a loop asks for."""
    serial_s: float = 0.0
    """What the dearest work-group takes on one compute unit."""
    read: Counter[ir.Buffer] = field(default_factory=Counter)
    written: Counter[ir.Buffer] = field(default_factory=Counter)
    """Bytes of global memory, repeats included."""
    gathered: Counter[ir.Buffer] = field(default_factory=Counter)
    """Accesses to global memory at places that were read from memory."""
    streams: bool = False


def work_of(kernel: ir.Kernel, device: DeviceSpec, rates: Rates) -> Work:
    work = Work(kernel.global_size // kernel.local_size, kernel.global_size)
    for nest in kernel.nests:
        nest_s = 0.0
        for stretch in stretches(kernel, nest):
            tally = _Tally(stretch, work, device, rates)
            nest_s += (own_s := tally.time_s())
            work.beside_s += own_s if tally.reaches_memory or not tally.is_cpu else 0.0
            work.code = hash((work.code, tally.count, *map(_form, stretch.statements)))
        work.compute_s += nest_s
        work.serial_s = max(work.serial_s, nest_s * rates.units / (nest.group.high + 1))
    return work


def _form(statement: ir.Statement) -> object:
    """Enough of it to tell kernels apart, without the names of nodes."""
    if not isinstance(statement, ir.Let):
        parts = (getattr(part, "number", part) for part in vars(statement).values())
        return type(statement).__name__, *(part for part in parts if isinstance(part, Index | int))
    value = statement.value
    operands = (repr(arg.detail) if arg.op == "literal" else arg.number for arg in value.args)
    return value.op, value.dtype.char, value.index, *operands


class _Tally:
    """One stretch. Arithmetic has pipes of its own, beside those for memory accesses and indices."""

    def __init__(self, stretch: Stretch, work: Work, device: DeviceSpec, rates: Rates) -> None:
        self.stretch, self.work, self.count, self.rates = stretch, work, stretch.walk.count, rates
        self.cost, self.is_cpu, self.device = rates.instruction_s, device.kind == "cpu", device
        self.steps: list[Step] = []
        self.access_s = self.waiting_s = 0.0
        self.derived: dict[Derived, int] = {}
        self.reaches_memory = False

    def time_s(self) -> float:
        for statement in self.stretch.statements:
            self._statement(statement)
        loop, arithmetic_s = self.stretch.loop, sum(step.busy_s for step in self.steps)
        integers = sum(_INDEX_STEPS[atom.op] * lanes for atom, lanes in self.derived.items())
        integers += 2 * bool(loop and not loop.unroll)
        if self.is_cpu:
            other_s = self.access_s + integers * self.cost["scalar"]
            turn = max(arithmetic_s, other_s, turn_s(self.steps, self.rates.window))
        else:  # Other work-items hide latencies, but integers take the place of floats.
            turn = max(arithmetic_s + integers * self.cost["float32"], self.access_s)
        return self.count * (turn + self.waiting_s)

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Let(value) if value.op == "load" and value.index is not None:
                self._access("load", value.detail, value.index, value.lanes, value, value.needs)
            case ir.Let(value):
                self._value(value)
            case ir.Store(buffer, index, value, lanes):
                self._access("store", buffer, index, lanes, None, (value,))
                self.work.streams |= statement.stream
            case ir.Bind(_, index):
                self._index(index, None)
            case ir.Accumulate(register, reduction, source):
                self._operation(
                    reduction.combine, register.dtype, register.width, register, (register, source)
                )
            case ir.MultiplyAdd(register, left, right):
                self._operation("fma", register.dtype, register.width, register, (register, left, right))
            case ir.MatrixMultiply():
                self.steps.append(Step(None, (), 1, self.cost["float16"], 0.0))
            case ir.LoadWords(registers, buffer):
                self.access_s += len(registers) * self.cost["local"]
                if not buffer.is_on_chip:
                    self.work.read[buffer] += round(4 * len(registers) * self.count)
            case ir.AtomicAdd(buffer):
                self.waiting_s += self.cost["atomic"]
                self.work.written[buffer] += round(buffer.dtype.itemsize * self.count)
            case ir.Barrier():
                self.waiting_s += self.cost["barrier"]
            case ir.Combine(value, register, items):
                for before in range((register.width // value.width * items).bit_length() - 1):
                    operands = (value if before else register,)
                    self._operation(value.detail.combine, value.dtype, value.width, value, operands)
                self.access_s += math.log2(items) * value.width * self.cost["local"]
                self.waiting_s += 2 * self.cost["barrier"] * (items > WARP)
            case ir.Keep(register) | ir.Recall(register) if self.is_cpu:
                kind = "store" if isinstance(statement, ir.Keep) else "load"
                self.access_s += self._pieces(register.dtype, register.width) * self.cost[kind]
            case ir.Prefetch():
                self.access_s += self.cost["load"]
                self.reaches_memory = True
            case ir.Report(_, value):
                self._operation("clip", value.dtype, value.width, None, (value,))

    def _pieces(self, dtype: DType, width: int) -> int:
        """The instructions for a vector."""
        nbytes = width * max(dtype.itemsize, 4)
        return ceil_div(nbytes, max(self.device.vector_bytes, 8)) if self.is_cpu else width

    def _value(self, value: ir.Value) -> None:
        op, dtype = value.op, max((one.dtype for one in (value, *value.args)), key=lambda one: one.itemsize)
        if value.index is not None:
            self._index(value.index, value.lanes)
        if op == "power" and value.args[1].op == "literal":
            op = _SHORT_POWERS.get(value.args[1].detail, op)
        if op in _FREE:
            self.steps.append(Step(value, (value.detail,) if op == "register" else value.args, 0, 0.0, 0.0))
        else:
            self._operation(op, dtype, value.width, value, value.args)

    def _operation(
        self, op: str, dtype: DType, width: int, result: Hashable, operands: Sequence[Hashable]
    ) -> None:
        op, kind = _LIKE.get(op, op), "float64" if dtype == np.float64 else "float32"
        flops = max(ELEMENTWISE[op].flops, 1) if op in ELEMENTWISE else 1
        if dtype.kind == "f" and op in TIMED_OPERATIONS:
            rate, latency, times = f"{op} {kind}", f"{op} {kind}", 1.0
        elif dtype.kind == "f" and flops >= ELEMENTWISE["exp"].flops:
            rate, latency, times = f"exp {kind}", f"exp {kind}", flops / ELEMENTWISE["exp"].flops
        else:  # A float16 is computed as a float32, and rounded there and back.
            flops = _STEPS.get(op, flops) + 2 * (dtype == np.float16)
            rate, latency, times = kind, "multiply-add", flops
        if flops >= ELEMENTWISE["exp"].flops:
            flops = max(flops, round(times * self.cost[rate] / self.cost[kind]))
        # Logic takes a cycle, where arithmetic on floats takes about four.
        waits = times if dtype.kind == "f" and op not in _LOGIC else times / 4
        pieces, latency_s = self._pieces(dtype, width), waits * self.rates.latency_s.get(latency, 0.0)
        self.steps.append(Step(result, operands, flops * pieces, times * self.cost[rate] * pieces, latency_s))

    def _index(self, index: Index, lanes: Var | None) -> None:
        for atom in index.atoms():
            if isinstance(atom, Derived) and atom.variables & self.stretch.walk.moving:
                self.derived[atom] = lanes.high + 1 if lanes and lanes in atom.variables else 1

    def _access(
        self,
        kind: str,
        buffer: ir.Buffer,
        index: Index,
        lanes: Var | None,
        result: Hashable,
        operands: Sequence[Hashable],
    ) -> None:
        self._index(index, lanes)
        width, itemsize = lanes.high + 1 if lanes else 1, buffer.dtype.itemsize
        apart, words = lanes is not None and index.stride(lanes) != 1, ceil_div(width * itemsize, 4)
        places = [atom for atom in index.atoms() if isinstance(atom, Loaded)]
        jumps = float(any(atom.variables & self.stretch.walk.moving for atom in places))
        if self.is_cpu:
            count = width if apart else self._pieces(buffer.dtype, width)
            own_s = count * self.cost["lane" if apart else kind]
            self.access_s += own_s
            latency_s = max(self.rates.latency_s["multiply-add"], own_s)
            self.steps.append(Step(result, operands, count, 0.0, latency_s))
        elif buffer.is_on_chip:  # A GPU keeps private arrays in registers.
            self.access_s += words * self.cost["local"] * (buffer.role == "local")
        else:
            jumps = 1.0 if apart else self._uncoalesced(index, max(_SECTOR_BYTES // itemsize, width))
            self.access_s += max(words * self.cost[kind], jumps * (width if apart else 1) * self.cost["lane"])
        if not buffer.is_on_chip:
            self.reaches_memory = True
            (self.work.read if kind == "load" else self.work.written)[buffer] += round(
                width * itemsize * self.count
            )
            if places:
                each = width if any(lanes in atom.variables for atom in places) else 1
                self.work.gathered[buffer] += round(jumps * each * self.count)

    def _uncoalesced(self, index: Index, near: int) -> float:
        """How often neighbouring work-items are more than `near` elements apart."""
        own, neighbours = self.stretch.walk.at(index)
        return float(np.average(abs(own - neighbours) > near, weights=self.stretch.walk.weights))
