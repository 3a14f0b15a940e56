"""The rates from which a real device's times are predicted. No kernel of a plan has a part in them."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np
import pyopencl as cl

from ..graph.device import DeviceSpec
from ..graph.ops import ELEMENTWISE
from ..planning.prediction.rates import TIMED_OPERATIONS, Rates
from ..schedules.machine import Machine
from ..targets.spelling import Speller
from .builds import build_program
from .devices import find_device, queue_of
from .memory import allocate, mapped
from .roofs import MATRIX_LANES, Roofs, kept, roofs

_SOURCE = Path(__file__).with_name("calibration.cl")
_ROUNDS = 7
_SAMPLE_S = 1e-3
_LAUNCHES = 32
_SHORT_S = 25e-6
"""A kernel that the host can queue faster than the device runs it."""
_TRANSFER_BYTES = 32 << 20


def rates_of(device: DeviceSpec) -> Rates:
    """Measured on first use, and kept as long as the roofs are. A sub-device has those of its parent."""
    whole = find_device(device.parent or device)
    limits = roofs(whole)
    method = _SOURCE.read_text() + repr(limits)
    return kept(Rates, whole, method, lambda: _Bench(whole, limits).rates(), refresh=False)


class _Bench:
    def __init__(self, device: DeviceSpec, limits: Roofs) -> None:
        self.device, self.queue, self.is_cpu = device, queue_of(device), device.target == "cpu"
        machine = Machine(device, device.target, strict=False)
        self.width, self.local = machine.width(4), machine.item.high + 1
        self.groups = device.compute_units * (8 if self.is_cpu else 16)
        self.lanes = {"float32": self.width if self.is_cpu else 1}
        if device.has_float64:
            self.lanes["float64"] = self.width // 2 if self.is_cpu else 1
        lanes = self.lanes | {"float16": MATRIX_LANES}
        self.peaks_s = {name: 2 * lanes[name] / rate for name, rate in limits.peak_flops_per_s.items()}
        balance = limits.peak_flops_per_s["float32"] / limits.bandwidth_bytes_per_s
        self.program = build_program(device, self._sources(rounds=min(max(round(balance * 12 / 16), 1), 64)))

        large = min(max(2 * device.cache_bytes, 64 << 20 if self.is_cpu else 256 << 20), 256 << 20)
        self.large = 1 << min(large, device.max_allocation_bytes, device.memory_bytes // 8).bit_length() - 1
        self.buffers = [allocate(device, self.large) for _ in range(3)]
        for buffer in self.buffers:
            cl.enqueue_fill_buffer(self.queue, buffer, np.float32(1.2345), 0, self.large)
        self.trials: dict[Hashable, Callable[[], float]] = {}

    def _sources(self, rounds: int) -> list[str]:
        speller, kernels = Speller(self.device.target), []
        for name, width in self.lanes.items():
            dtype = np.dtype(name)
            ctype = speller.ctype(dtype, width)
            ramp = speller.pack([speller.literal(lane / 16, dtype) for lane in range(width)], dtype)
            for op in TIMED_OPERATIONS:
                operands = ["x", "y"][: getattr(ELEMENTWISE[op].numpy, "nin", 1)]
                text = speller.operation(op, operands, [dtype] * len(operands), dtype, width)
                kernels.append(f"DEAR({op}_{name}, {ctype}, {ramp}, {text})")
        lanes = ", ".join(f"X((k + {lane}))" for lane in range(self.width))
        defines = {"V": f"float{self.width}", "LOCAL": self.local, "ROUNDS": rounds, "LANES(X, k)": lanes}
        head = [f"#define {name} {value}" for name, value in defines.items()]
        return [speller.preamble(), *head, _SOURCE.read_text(), *kernels]

    def rates(self) -> Rates:
        sizes = [self.large >> shift for shift in range(10, -1, -1)]
        tables = [self.large >> shift for shift in range(12, -1, -2)]
        self._instructions()
        for size in tables:
            self._looped(("gather", size), "gather", 8, size // 4)
        for size in sizes:
            self._stream(("triad", size), "triad", size)
        for name in ("streamed", "mixed", "mixed_near"):
            self._stream(name, name, self.large)
        alone = self.large // (1 if self.is_cpu else 64)
        self._launches("alone", self._kernel("streamed", alone // (4 * self.width * self.local), 1), 1, 1)
        self._commands()
        with mapped(self.queue, self._pinned(), self._transfer_bytes, cl.map_flags.WRITE) as host:
            self._transfers(host)
            times = self._times()

        launch_s, lone_s = (
            max(times["short", groups] - times["long", groups] / _LAUNCHES, 0.0)
            for groups in (self.groups, 1)
        )
        # A CPU reads a line before it writes to it.
        streams = 4 if self.is_cpu else 3
        net_s = [max(times["triad", size] - launch_s, times["triad", size] / 4) for size in sizes]
        byte_s = [own / (streams * self._passed(size)) for own, size in zip(net_s, sizes, strict=True)]
        parts = times["streamed"], times["mixed_near"]
        return Rates(
            units=self.device.compute_units,
            enqueue_s=times["enqueue"],
            launch_s=launch_s,
            lone_launch_s=lone_s,
            signal_s=max(times["signal"] - times["short", 1], 0.0),
            wait_s=times["wait"],
            instruction_s=self.peaks_s | {name[1]: t for name, t in times.items() if name[:1] == ("each",)},
            byte_s=[[3 * size, min(byte_s[place:])] for place, size in enumerate(sizes)],
            gather_s=[[size, times["gather", size]] for size in tables],
            streamed_byte_s=times["streamed"] / (3 * self.large),
            item_byte_s=times["alone"] * self.local / (3 * alone),
            overlap=float(np.clip((sum(parts) - times["mixed"]) / min(parts), 0, 1)),
            link_byte_s=times["link", self._transfer_bytes] / self._transfer_bytes,
            link_latency_s=times["link", 4],
        )

    def _times(self) -> dict[Hashable, float]:
        """The lower quartiles. Benchmarks take turns, so that a disturbance spoils one sample of each."""
        rounds = [[trial() for trial in self.trials.values()] for _ in range(_ROUNDS)]
        return dict(zip(self.trials, map(float, np.percentile(rounds, 25, axis=0)), strict=True))

    def _kernel(self, name: str, turns: int, n: int) -> cl.Kernel:
        kernel = cl.Kernel(self.program, name)
        kernel.set_args(*self.buffers, np.int32(turns), np.uint32(n))
        return kernel

    def _enqueue(self, kernel: cl.Kernel, groups: int, times: int = 1) -> None:
        for _ in range(times):
            cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * self.local,), (self.local,))

    def _time_s(self, action: Callable[[], object], wait: bool = True) -> float:
        self.queue.finish()
        started = time.perf_counter()
        action()
        if wait:
            self.queue.finish()
        return time.perf_counter() - started

    def _turns(self, name: str, n: int, groups: int, wanted_s: float) -> int:
        """With which a launch takes about so long."""
        turns, kernel = 1, self._kernel(name, 0, n)
        empty_s = min(self._time_s(lambda: self._enqueue(kernel, groups)) for _ in range(3))
        while True:
            kernel = self._kernel(name, turns := 4 * turns, n)
            taken_s = min(self._time_s(lambda: self._enqueue(kernel, groups)) for _ in range(2)) - empty_s  # noqa: B023
            if taken_s > _SAMPLE_S / 4 or turns >= 1 << 24:
                return max(round(turns * wanted_s / max(taken_s, _SAMPLE_S / 4)), 1)

    def _launches(self, key: Hashable, kernel: cl.Kernel, groups: int, times: int, events: int = 1) -> None:
        """A trial of launches back to back. It gives the time for each of a launch's events."""

        def trial() -> float:
            if times > 1:
                self._enqueue(kernel, groups)  # This fills the caches.
            return self._time_s(lambda: self._enqueue(kernel, groups, times)) / (times * events)

        self.trials[key] = trial

    def _looped(self, key: Hashable, name: str, per_turn: int, n: int = 0) -> None:
        turns = self._turns(name, n, self.groups, _SAMPLE_S)
        events = turns * per_turn * self.groups * self.local
        self._launches(key, self._kernel(name, turns, n), self.groups, 2, events)

    def _instructions(self) -> None:
        words, near = 1 if self.is_cpu else self.width, 8 * self.local * (8 if self.is_cpu else 2) - 1
        for name, per_turn in {"load": 8 * words, "store": 8 * words, "scalar": 10, "dependent": 8}.items():
            self._looped(("each", name), name, per_turn, near)
        self._looped(("each", "lane"), "lane", 2 * self.width, near if self.is_cpu else 0x800)
        self._looped(("each", "local"), "local_load", 8 * self.width, 8 * self.local)
        self._looped(("each", "barrier"), "barriers", 2)
        self._looped(("each", "atomic"), "atomic", 1, 1 << 18)
        for name in self.lanes:
            for op in TIMED_OPERATIONS:
                self._looped(("each", f"{op} {name}"), f"{op}_{name}", 1)

    def _passed(self, size: int) -> int:
        """The bytes of each array that one launch goes through. A GPU is done with few too soon to time."""
        return size if self.is_cpu else self.large

    def _stream(self, key: Hashable, name: str, size: int) -> None:
        vectors = size // (4 * self.width * self.local)
        turns = max(vectors // self.groups, 1) if self.is_cpu else 1
        kernel, passed = self._kernel(name, turns, vectors // turns), self._passed(size)
        times = min(max((32 << 20) // passed, 1 if self.is_cpu else 4), _LAUNCHES)
        self._launches(key, kernel, vectors // turns * (passed // size), times)

    def _commands(self) -> None:
        """Many short kernels differ from one long one by what lies between them."""
        for groups in (self.groups, 1):
            turns = self._turns("dependent", 0, groups, _SHORT_S)
            short = self._kernel("dependent", turns, 0)
            self._launches(("short", groups), short, groups, _LAUNCHES)
            self._launches(("long", groups), self._kernel("dependent", turns * _LAUNCHES, 0), groups, 1)
        empty, word = self._kernel("dependent", 0, 0), np.zeros(1, np.int32)
        queues = self.queue, cl.CommandQueue(self.queue.context, self.queue.device)

        def alternate() -> None:
            events: list[cl.Event] = []
            for turn in range(1, _LAUNCHES + 1):
                size = (self.local,)
                events = [cl.enqueue_nd_range_kernel(queues[turn % 2], short, size, size, None, events)]
                queues[turn % 2].flush()

        def wait() -> None:
            for _ in range(_LAUNCHES):
                cl.enqueue_copy(self.queue, word, self.buffers[0])

        def enqueue() -> None:
            self._enqueue(empty, self.groups, _LAUNCHES)

        self.trials["enqueue"] = lambda: self._time_s(enqueue, wait=False) / _LAUNCHES
        self.trials["signal"] = lambda: self._time_s(alternate) / _LAUNCHES
        self.trials["wait"] = lambda: self._time_s(wait) / _LAUNCHES

    @property
    def _transfer_bytes(self) -> int:
        return min(_TRANSFER_BYTES, self.large)

    def _pinned(self) -> cl.Buffer:
        return cl.Buffer(self.queue.context, cl.mem_flags.ALLOC_HOST_PTR, self._transfer_bytes)

    def _transfers(self, host: np.ndarray[tuple[int, ...], np.dtype[np.uint8]]) -> None:
        def there_and_back(nbytes: int) -> None:
            cl.enqueue_copy(self.queue, host[:nbytes], self.buffers[0])
            cl.enqueue_copy(self.queue, self.buffers[1], host[:nbytes])

        self.trials["link", 4] = lambda: self._time_s(lambda: there_and_back(4)) / 2
        self.trials["link", host.size] = lambda: self._time_s(lambda: there_and_back(host.size)) / 2
