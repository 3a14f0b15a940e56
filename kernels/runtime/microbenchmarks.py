"""Measures a device's rates. No kernel of a plan has a part in them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from functools import partial
from statistics import median

import numpy as np
import pyopencl as cl

from ..errors import DeviceError
from ..graph.ops import ELEMENTWISE
from ..planning.prediction.rates import TIMED_OPERATIONS, Rates
from ..schedules.machine import Machine, floor_power
from ..targets.spelling import Speller
from .builds import build_program
from .devices import queue_of
from .memory import allocate, pinned
from .roofs import MATRIX_LANES, roofs, source_of
from .trials import SAMPLE_S, Trials

SOURCE = "calibration.cl"
_LAUNCHES = 32
_SHORT_S = 25e-6
"""A kernel that the host can queue faster than the device runs it."""
_CHAIN = 34
"""The instructions in a turn of the kernel `chains`."""
_STEADY, _BUSY = 16, 1.4
"""A device is busy if a launch that is so many times as long is slower by this factor."""
_KERNEL_COUNTS = 32, 64, 128, 132
_TRANSFER_BYTES = 1 << 20, 4 << 20, 16 << 20
_LEAST_BYTES = 16 << 20
"""The kernels that stay in the nearest cache spread their work-groups over so much."""


class Bench:
    def __init__(self, machine: Machine) -> None:
        self.device = device = machine.device
        self.queue, self.is_cpu = queue_of(device), machine.is_cpu
        self.width, self.local = machine.width(4), machine.item.high + 1
        self.groups = device.compute_units * (8 if self.is_cpu else 16)
        self.lanes = {"float32": self.width if self.is_cpu else 1}
        if device.has_float64:
            self.lanes["float64"] = self.width // 2 if self.is_cpu else 1
        self.matrix_s = {}
        if device.has_tensor_cores:
            self.matrix_s["float16"] = 2 * MATRIX_LANES / roofs(device).peak_flops_per_s["float16"]

        large = min(max(2 * device.cache_bytes, 64 << 20 if self.is_cpu else 256 << 20), 256 << 20)
        self.large = floor_power(min(large, device.max_allocation_bytes, device.memory_bytes // 8))
        if self.large < _LEAST_BYTES:
            raise DeviceError(f"{device} has too little memory for the microbenchmarks behind a prediction.")
        self.buffers = [allocate(device, self.large) for _ in range(3)]
        for buffer in self.buffers:
            cl.enqueue_fill_buffer(self.queue, buffer, np.float32(1.2345), 0, self.large)
        program = build_program(device, self._sources(machine.target))
        self.trials = Trials(self.queue, program, self.buffers, self.local)

    def _sources(self, target: str) -> list[str]:
        speller, kernels = Speller(target), []
        for name, width in self.lanes.items():
            dtype = np.dtype(name)
            ctype = speller.ctype(dtype, width)
            ramp = speller.pack([speller.literal(lane / 16, dtype) for lane in range(width)], dtype)
            kernels.append(f"PEAK({name}, {ctype}, {ramp})")
            for op in TIMED_OPERATIONS:
                operands = ["x", "y"][: getattr(ELEMENTWISE[op].numpy, "nin", 1)]
                text = speller.operation(op, operands, [dtype] * len(operands), dtype, width)
                kernels.append(f"DEAR({op}_{name}, {ctype}, {ramp}, {text})")
        lanes = ", ".join(f"X((k + {lane}))" for lane in range(self.width))
        defines = {"V": f"float{self.width}", "LOCAL": self.local, "LANES(X, k)": lanes}
        head = [f"#define {name} {value}" for name, value in defines.items()]
        return [speller.preamble(), *head, source_of(SOURCE), *kernels]

    def rates(self) -> Rates:
        sizes = [self.large >> shift for shift in range(10, -1, -1)]
        tables = [self.large >> shift for shift in range(12, -1, -2)]
        alone = self.large // (1 if self.is_cpu else 64)
        self._instructions()
        self._memory(sizes, tables, alone)
        self._commands()
        self._transfers()
        times, was_busy = self._times()
        resident, reload_s = self._residence() if self.is_cpu else (0, 0.0)

        def net_s(key: Hashable, overhead_s: float) -> float:
            """A difference of two noisy times must stay a time."""
            return max(times[key] - overhead_s, times[key] / 4)

        launch_s, lone_launch_s = (
            max(times["short", groups] - times["long", groups] / _LAUNCHES, 0.0)
            for groups in (self.groups, 1)
        )
        streams = 4 if self.is_cpu else 3  # A CPU reads a line before it writes to it.
        byte_s = [net_s(("triad", size), launch_s) / (streams * self._passed(size)) for size in sizes]
        parts, step_s = (times["streamed"], times["mixed_near"]), times["dependent"]
        latency_s = {name: net_s(("latency", name), step_s) for name in _family(times, "latency")}
        # What a compiler makes of a loop that it does not vectorise lies between these two.
        scalar_s = math.sqrt(times["one_product"] * times["eight_products"])
        return Rates(
            units=self.device.compute_units,
            enqueue_s=times["enqueue"],
            launch_s=launch_s,
            lone_launch_s=lone_launch_s,
            resident_kernels=resident,
            reload_s=reload_s,
            signal_s=max(times["signal"] - times["short", 1], 0.0),
            wait_s=times["wait"],
            instruction_s=self.matrix_s | _family(times, "each") | {"scalar": scalar_s},
            latency_s=latency_s | {"multiply-add": step_s},
            window=_CHAIN * max(_CHAIN * step_s / times["chains"] - 1, 1),
            byte_s=[[3 * size, min(byte_s[place:])] for place, size in enumerate(sizes)],
            gather_s=[[size, times["gather", size]] for size in tables],
            streamed_byte_s=times["streamed"] / (3 * self.large),
            item_byte_s=times["alone"] * self.local / (3 * alone),
            overlap=min(max((sum(parts) - times["mixed"]) / min(parts), 0.0), 1.0),
            link_byte_s=[[size, net_s(("link", size), times["link", 4]) / size] for size in _TRANSFER_BYTES],
            link_latency_s=times["link", 4],
            was_busy=was_busy,
        )

    def _times(self) -> tuple[dict[Hashable, float], bool]:
        """Also whether other work took a share of the device. That slows a long launch, while some short
        ones slip through: then the shortest samples are the nearest to the truth."""
        self._looped("steady", "dependent", 8, length=_STEADY)
        samples = self.trials.samples_s()
        was_busy = median(samples["steady"]) > _BUSY * min(samples["dependent"])
        return {key: (min if was_busy else median)(own) for key, own in samples.items()}, was_busy

    def _looped(self, key: Hashable, name: str, per_turn: int, n: int = 0, length: int = 1) -> None:
        turns = self.trials.turns(name, n, self.groups, length * SAMPLE_S)
        events = turns * per_turn * self.groups * self.local
        self.trials.launches(key, self.trials.kernel(name, turns, n), self.groups, 2, events)

    def _instructions(self) -> None:
        words, near = (1, 63) if self.is_cpu else (self.width, 16 * self.local - 1)
        for name in ("load", "store"):
            self._looped(("each", name), name, 8 * words, near)
        self._looped(("each", "lane"), "lane", 2 * self.width, near)
        self._looped(("each", "local"), "local_load", 8 * self.width)
        self._looped(("each", "barrier"), "barriers", 2)
        self._looped(("each", "atomic"), "atomic", 1, 1 << 18)
        self._looped("one_product", "one_product", 10, near)
        self._looped("eight_products", "eight_products", 8 * 9, near)
        self._looped("dependent", "dependent", 8)
        self._looped("chains", "chains", 1, 7)
        for name in self.lanes:
            self._looped(("each", name), name, 12)
            for op in TIMED_OPERATIONS:
                self._looped(("each", f"{op} {name}"), f"{op}_{name}", 1)
                if self.is_cpu:
                    self._looped(("latency", f"{op} {name}"), f"{op}_{name}", 1, 1)

    def _memory(self, sizes: list[int], tables: list[int], alone: int) -> None:
        for size in tables:
            self._looped(("gather", size), "gather", 8, size // 4)
        for size in sizes:
            self._stream(("triad", size), "triad", size)
        for name in ("streamed", "mixed", "mixed_near"):
            self._stream(name, name, self.large)
        turns = alone // (4 * self.width * self.local)
        self.trials.launches("alone", self.trials.kernel("streamed", turns, 1), 1, 1)

    def _passed(self, size: int) -> int:
        """The bytes of each array that one launch goes through. A GPU is done with few too soon to time."""
        return size if self.is_cpu else self.large

    def _stream(self, key: Hashable, name: str, size: int) -> None:
        vectors, passed = size // (4 * self.width * self.local), self._passed(size)
        turns = max(vectors // self.groups, 1) if self.is_cpu else 1
        groups, times = vectors // turns, min(max((32 << 20) // passed, 1 if self.is_cpu else 4), _LAUNCHES)
        self.trials.launches(key, self.trials.kernel(name, turns, groups), groups * (passed // size), times)

    def _commands(self) -> None:
        """Many short kernels differ from one long one by what lies between them."""
        trials = self.trials
        for groups in (self.groups, 1):
            turns = trials.turns("dependent", 0, groups, _SHORT_S)
            short = trials.kernel("dependent", turns, 0)
            trials.launches(("short", groups), short, groups, _LAUNCHES)
            trials.launches(("long", groups), trials.kernel("dependent", turns * _LAUNCHES, 0), groups, 1)
        word = np.zeros(1, np.int32)
        queues, size = (cl.CommandQueue(self.queue.context, self.queue.device), self.queue), (self.local,)

        def alternate() -> None:
            events: list[cl.Event] = []
            for queue in queues * (_LAUNCHES // 2):
                events = [cl.enqueue_nd_range_kernel(queue, short, size, size, None, events)]
                queue.flush()

        def wait() -> None:
            for _ in range(_LAUNCHES):
                cl.enqueue_copy(self.queue, word, self.buffers[0])

        trials.add("enqueue", partial(trials.enqueue, short, 1, _LAUNCHES), _LAUNCHES, wait=False)
        trials.add("signal", alternate, _LAUNCHES)
        trials.add("wait", wait, _LAUNCHES)

    def _transfers(self) -> None:
        host = pinned(self.queue, max(_TRANSFER_BYTES))

        def there_and_back(nbytes: int) -> None:
            cl.enqueue_copy(self.queue, host[:nbytes], self.buffers[0])
            cl.enqueue_copy(self.queue, self.buffers[1], host[:nbytes])

        for nbytes in (4, *_TRANSFER_BYTES):
            action = partial(there_and_back, nbytes)
            self.trials.add(("link", nbytes), action, 2, warm=action)

    def _residence(self) -> tuple[int, float]:
        """A CPU's driver may keep only so many kernels loaded: PoCL keeps 128. Returns the most that were
        seen to take turns at no cost, and the cost with more."""
        names = [f"k{number}" for number in range(_KERNEL_COUNTS[-1])]
        program = build_program(
            self.device, (f"__kernel void {name}(__global int *a) {{}}" for name in names)
        )
        kernels = [cl.Kernel(program, name) for name in names]
        for kernel in kernels:
            kernel.set_arg(0, self.buffers[0])

        def run(count: int) -> None:
            for kernel in kernels[:count]:
                self.trials.enqueue(kernel, 1)

        times_s = {}
        for count in _KERNEL_COUNTS:
            run(count)
            times_s[count] = min(self.trials.time_s(partial(run, count)) for _ in range(5)) / count
        least_s = min(times_s.values())
        resident = max(count for count, own in times_s.items() if own <= 4 * least_s)
        return resident, times_s[len(names)] - least_s if resident < len(names) else 0.0


def _family(times: Mapping[Hashable, float], family: str) -> dict[str, float]:
    return {key[1]: own for key, own in times.items() if isinstance(key, tuple) and key[0] == family}
