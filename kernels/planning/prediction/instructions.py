"""What a launch asks of a device: the time of its instructions, and the bytes that it reads and writes."""

from __future__ import annotations

import math
from collections import Counter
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

_FREE = frozenset({"literal", "scalar", "register", "exact", "copy", "positive", "conjugate"})
_LIKE = {"reciprocal": "divide", "cos": "sin", "float_power": "power"}
_SHORT_POWERS = {-1: "divide", 0.5: "sqrt", **dict.fromkeys(range(5), "multiply")}
_STEPS = {"maximum": 3, "minimum": 3, "clip": 6, "window": 2}
"""Instructions, where they are not the flops: a maximum also has to pass a NaN on."""
_INDEX_STEPS = {"div": 2, "mod": 4, "clamp": 4}
_SECTOR_BYTES = 32


@dataclass
class Work:
    groups: int
    items: int
    compute_s: float = 0.0
    """If the whole device shares it."""
    serial_s: float = 0.0
    """What a work-group takes if it has a compute unit to itself; at most, over the kinds of group."""
    read: Counter[ir.Buffer] = field(default_factory=Counter)
    written: Counter[ir.Buffer] = field(default_factory=Counter)
    """Bytes of global memory, repeats included."""
    gathered: Counter[ir.Buffer] = field(default_factory=Counter)
    """Accesses to global memory at places that were read from memory."""
    streams: bool = False


def work_of(kernel: ir.Kernel, device: DeviceSpec, rates: Rates) -> Work:
    work = Work(kernel.global_size // kernel.local_size, kernel.global_size)
    for nest in kernel.nests:
        nest_s = sum(_Tally(one, work, device, rates).time_s() for one in stretches(kernel, nest))
        work.compute_s += nest_s
        work.serial_s = max(work.serial_s, nest_s * rates.units / (nest.group.high + 1))
    return work


class _Tally:
    """One stretch. Arithmetic, memory accesses and indices have pipes of their own."""

    def __init__(self, stretch: Stretch, work: Work, device: DeviceSpec, rates: Rates) -> None:
        self.stretch, self.work, self.count = stretch, work, stretch.walk.count
        self.cost, self.is_cpu, self.vector_bytes = (
            rates.instruction_s,
            device.kind == "cpu",
            device.vector_bytes,
        )
        self.arithmetic_s = self.access_s = self.waiting_s = 0.0
        self.updates: Counter[ir.Register] = Counter()
        self.derived: dict[Derived, int] = {}

    def time_s(self) -> float:
        for statement in self.stretch.statements:
            self._statement(statement)
        loop = self.stretch.loop
        steps = sum(_INDEX_STEPS[atom.op] * lanes for atom, lanes in self.derived.items())
        index_s = (steps + 2 * bool(loop and not loop.unroll)) * self.cost[
            "scalar" if self.is_cpu else "float32"
        ]
        if not self.is_cpu:  # Other work-items hide latencies, but integers take the place of floats.
            return self.count * (max(self.arithmetic_s + index_s, self.access_s) + self.waiting_s)
        chained_s = max(self.updates.values(), default=0) * self.cost["dependent"]
        return self.count * (max(self.arithmetic_s, self.access_s + index_s, chained_s) + self.waiting_s)

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Let(value) if value.op == "load" and value.index is not None:
                self._access("load", value.detail, value.index, value.lanes)
            case ir.Let(value):
                self._value(value)
            case ir.Store(buffer, index, _, lanes):
                self._access("store", buffer, index, lanes)
                self.work.streams |= statement.stream
            case ir.Bind(_, index):
                self._index(index, None)
            case ir.Accumulate(register, reduction):
                self._operation(reduction.combine, register.dtype, register.width)
                self.updates[register] += 1
            case ir.MultiplyAdd(register):
                self._operation("fma", register.dtype, register.width)
                self.updates[register] += 1
            case ir.MatrixMultiply():
                self.arithmetic_s += self.cost["float16"]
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
                halvings = math.log2(register.width / value.width)
                self._operation(value.detail.combine, value.dtype, value.width, halvings + math.log2(items))
                self.access_s += math.log2(items) * value.width * self.cost["local"]
                self.waiting_s += halvings * self.cost["dependent"] if self.is_cpu else 0
                self.waiting_s += 2 * self.cost["barrier"] * (items > WARP)
            case ir.Keep(register) | ir.Recall(register) if self.is_cpu:
                kind = "store" if isinstance(statement, ir.Keep) else "load"
                self.access_s += self._pieces(register.dtype, register.width) * self.cost[kind]
            case ir.Prefetch():
                self.access_s += self.cost["load"]
            case ir.Report():
                self.arithmetic_s += 2 * self.cost["float32"]

    def _pieces(self, dtype: DType, width: int) -> int:
        return ceil_div(width * max(dtype.itemsize, 4), max(self.vector_bytes, 4)) if self.is_cpu else width

    def _value(self, value: ir.Value) -> None:
        op, dtype = value.op, max((one.dtype for one in (value, *value.args)), key=lambda one: one.itemsize)
        if value.index is not None:
            self._index(value.index, value.lanes)
        if op == "power" and value.args[1].op == "literal":
            op = _SHORT_POWERS.get(value.args[1].detail, op)
        if op not in _FREE:
            self._operation(op, dtype, value.width)

    def _operation(self, op: str, dtype: DType, width: int, times: float = 1) -> None:
        op, kind = _LIKE.get(op, op), "float64" if dtype == np.float64 else "float32"
        flops = ELEMENTWISE[op].flops if op in ELEMENTWISE else 1
        if dtype.kind == "f" and op in TIMED_OPERATIONS:
            each_s = self.cost[f"{op} {kind}"]
        elif dtype.kind == "f" and flops >= ELEMENTWISE["exp"].flops:
            each_s = self.cost[f"exp {kind}"] * flops / ELEMENTWISE["exp"].flops
        else:  # A float16 is computed as a float32, and rounded there and back.
            each_s = self.cost[kind] * (_STEPS.get(op, max(flops, 1)) + 2 * (dtype == np.float16))
        self.arithmetic_s += times * each_s * self._pieces(dtype, width)

    def _index(self, index: Index, lanes: Var | None) -> None:
        for atom in index.atoms():
            if isinstance(atom, Derived) and atom.variables & self.stretch.walk.moving:
                self.derived[atom] = lanes.high + 1 if lanes in atom.variables and lanes else 1

    def _access(self, kind: str, buffer: ir.Buffer, index: Index, lanes: Var | None) -> None:
        self._index(index, lanes)
        width, itemsize = lanes.high + 1 if lanes else 1, buffer.dtype.itemsize
        apart = lanes is not None and index.stride(lanes) != 1
        if self.is_cpu:
            self.access_s += (
                width * self.cost["lane"] if apart else self._pieces(buffer.dtype, width) * self.cost[kind]
            )
        elif buffer.role != "private":  # A GPU keeps those in registers.
            words = ceil_div(width * itemsize, 4)
            if buffer.role == "local":
                self.access_s += words * self.cost["local"]
            elif apart:
                self.access_s += width * self.cost["lane"]
            else:
                scattered = self._uncoalesced(index, max(_SECTOR_BYTES // itemsize, width))
                self.access_s += max(words * self.cost[kind], scattered * self.cost["lane"])
        if not buffer.is_on_chip:
            (self.work.read if kind == "load" else self.work.written)[buffer] += round(
                width * itemsize * self.count
            )
            if places := [atom for atom in index.atoms() if isinstance(atom, Loaded)]:
                each = width if any(lanes in atom.variables for atom in places) else 1
                self.work.gathered[buffer] += round(each * self.count)

    def _uncoalesced(self, index: Index, near: int) -> float:
        """How often neighbouring work-items are more than `near` elements apart."""
        walk = self.stretch.walk
        own, neighbours = walk.at(index)
        return float(np.average(abs(own - neighbours) > near, weights=walk.weights))
