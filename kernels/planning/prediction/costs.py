"""The time of one launch or transfer that has the machine to itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

from ...graph.device import DeviceSpec
from ...schedules.group import Schedule
from ...schedules.source.schedule import SourceSchedule
from .caches import reuse_distances
from .launches import Launch, described, from_source, generated
from .rates import Rates, read_off
from .simulation import Cost

_NOTHING = Cost(0.0, 0.0, 0.0)


class Costs:
    def __init__(self, rates_of: Callable[[DeviceSpec], Rates]) -> None:
        """`rates_of` is asked only about real devices."""
        self.rates_of = cache(rates_of)

    def launch(
        self, schedule: Schedule | SourceSchedule, part: int, piece: Callable[[Any], Hashable]
    ) -> Launch:
        """`piece` says which memory a buffer of the IR, or a value of users' kernels, lies in."""
        device = (schedule.subgraph.machine if isinstance(schedule, Schedule) else schedule.machine).device
        if device.description:
            return described(schedule, device, device.description)
        if isinstance(schedule, Schedule):
            return generated(schedule, part, self.rates_of(device), piece)
        return from_source(schedule, self.rates_of(device), piece)

    def in_turn(self, launches: Sequence[Launch]) -> list[Cost]:
        """Of launches that follow each other over and over. Each finds the caches as others left them."""
        found: dict[int, Cost] = {}
        for hardware in {hardware_of(launch.device) for launch in launches}:
            own = {at: one for at, one in enumerate(launches) if hardware_of(one.device) == hardware}
            data = reuse_distances([launch.touched for launch in own.values()])
            code = reuse_distances([{launch.code: 1} for launch in own.values()])
            for (at, launch), distances, kernels in zip(own.items(), data, code, strict=True):
                found[at] = self._alone(launch, distances, kernels[launch.code])
        return [found[at] for at in range(len(launches))]

    def _alone(self, launch: Launch, distances: Mapping[Hashable, int], kernels: int) -> Cost:
        device = launch.device
        if given := device.description:
            work_s = max(launch.compute_s, launch.least_bytes / given.bandwidth_bytes_per_s)
            return Cost(0.0, given.launch_s, work_s, {(device.id, "units"): 1.0})
        rates = self.rates_of(device)
        if launch.streamed_bytes:
            whole_s = (launch.streamed_bytes + launch.moved.total()) * rates.streamed_byte_s
        else:
            whole_s = sum(n * read_off(rates.byte_s, distances[piece]) for piece, n in launch.moved.items())
        if device.kind == "cpu":  # A few cores cannot draw all of the bandwidth.
            cores = min(launch.groups, device.compute_units)
            drawn = max(cores * rates.streamed_byte_s / rates.item_byte_s, cores / rates.units)
            memory_s = whole_s / min(drawn, 1.0)
        else:  # Nor can a few work-items, each of which waits for its loads.
            memory_s = max(whole_s, launch.accessed_bytes / launch.items * rates.item_byte_s)
        compute_s = launch.compute_s / launch.busy
        work_s = compute_s + memory_s - rates.overlap * min(launch.beside_s / launch.busy, memory_s)
        latency_s = rates.lone_launch_s if launch.groups == 1 else rates.launch_s
        latency_s += rates.reload_s if kernels > rates.resident_kernels else 0.0
        return Cost(rates.enqueue_s, latency_s, work_s, self._shares(launch, compute_s, whole_s, work_s))

    def _shares(
        self, launch: Launch, compute_s: float, memory_s: float, work_s: float
    ) -> dict[Hashable, float]:
        """A core that waits for memory is taken all the same. A GPU's unit has room for other work-groups."""
        device, hardware = launch.device, hardware_of(launch.device)
        if not work_s:
            return {}
        busy = launch.busy * (1 if device.kind == "cpu" else compute_s / work_s)
        own = min(busy * self.rates_of(device).units / device.compute_units, 1.0)
        return {
            (device.id, "units"): own,
            (hardware, "all units"): busy,
            (hardware, "memory"): memory_s / work_s,
        }

    def copy(self, device: DeviceSpec, nbytes: int) -> Cost:
        """Within a device."""
        if given := device.description:
            return Cost(
                0.0, given.launch_s, 2 * nbytes / given.bandwidth_bytes_per_s, {(device.id, "units"): 1.0}
            )
        rates = self.rates_of(device)
        each_s = read_off(rates.link_byte_s, nbytes) if device.kind == "cpu" else 2 * rates.streamed_byte_s
        return Cost(
            rates.enqueue_s, rates.lone_launch_s, nbytes * each_s, {(hardware_of(device), "memory"): 1.0}
        )

    def link(self, device: DeviceSpec, nbytes: int, way: str = "") -> Cost:
        """Between a device and the host's memory. Each `way` has the link to itself."""
        if given := device.description:
            return Cost(0.0, given.link_latency_s, nbytes / given.link_bytes_per_s, {(device.id, way): 1.0})
        rates = self.rates_of(device)
        shares: dict[Hashable, float] = {(hardware_of(device), way): 1.0}
        if device.kind == "cpu":  # One core copies.
            shares = {(device.id, "units"): 1 / device.compute_units, ("cpu", "all units"): 1 / rates.units}
        return Cost(
            rates.enqueue_s, rates.link_latency_s, nbytes * read_off(rates.link_byte_s, nbytes), shares
        )

    def transfer(self, source: DeviceSpec, destination: DeviceSpec, nbytes: int) -> tuple[Cost, Cost]:
        """The read into the host's memory, and the write from there. A described link is taken to reach a
        CPU's memory directly."""
        is_direct = source.is_described or destination.is_described
        read, write = (
            _NOTHING if is_direct and device.kind == "cpu" else self.link(device, nbytes, way)
            for device, way in ((source, "out"), (destination, "in"))
        )
        return read, write

    def crossing_s(self, device: DeviceSpec, nbytes: int) -> float:
        """For an argument or a result that is a NumPy array. A CPU works on those where they lie."""
        return self.link(device, nbytes).alone_s if nbytes and device.kind != "cpu" else 0.0

    def check(self, device: DeviceSpec) -> Cost:
        if given := device.description:
            return Cost(0.0, given.link_latency_s, 0.0)
        return Cost(self.rates_of(device).enqueue_s, self.rates_of(device).wait_s, 0.0)

    def signal_s(self, device: DeviceSpec) -> float:
        return 0.0 if device.is_described else self.rates_of(device).signal_s


def hardware_of(device: DeviceSpec) -> str:
    """All of a machine's CPU devices run on the same cores."""
    return "cpu" if device.kind == "cpu" else device.parent or device.id
