"""Where trials run: on this machine, or on the like devices of a Dask cluster's workers."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from ...errors import DeviceError
from ...graph.device import DeviceSpec
from ...planning.tuning import hardware_name
from ...runtime.devices import find_device
from .sandbox import POLL_S, Cargo, Sandbox, Stopped, alone_on
from .trials import Result, Trial

Task = tuple[Cargo, Trial]
Answers = Iterator[tuple[int, tuple[Result, ...]]]
"""The place of each task and its results, as they come."""

_CENSUS_S = 1.0


class Site(Protocol):
    hardware: str
    """With the driver. Timings are compared only within one site."""
    width: int
    """How many trials it runs at a time."""

    def run(self, tasks: Sequence[Task], timeout_s: float, stops: Callable[[], bool]) -> Answers: ...

    def close(self) -> None: ...


def _described(device: DeviceSpec) -> str:
    return f"{hardware_name(device)}, driver {device.driver}"


class Here:
    width = 1

    def __init__(self, devices: Sequence[DeviceSpec]) -> None:
        self._devices, self._sandbox = [find_device(device) for device in devices], Sandbox()
        self.hardware = "; ".join(dict.fromkeys(map(_described, devices)))

    def run(self, tasks: Sequence[Task], timeout_s: float, stops: Callable[[], bool]) -> Answers:
        device = None if self._devices[1:] else self._devices[0].id
        for place, (cargo, trial) in enumerate(tasks):
            with alone_on(self._devices, stops):
                results = self._sandbox.run(cargo, trial, device, timeout_s, stops)
            yield place, results

    def close(self) -> None:
        self._sandbox.close()


@dataclass(frozen=True)
class Seat:
    """A device that a worker has declared."""

    worker: str
    resource: str
    device: DeviceSpec


def seats(client: Any) -> list[Seat]:
    if not all(hasattr(client, method) for method in ("submit", "run", "scheduler_info")):
        raise DeviceError(f"`client` is a distributed.Client, not {type(client).__name__}.")
    answers = client.run(_declared, on_error="ignore")
    found = [Seat(worker, *pair) for worker, own in sorted(answers.items()) for pair in own]
    if not found:
        raise DeviceError(
            "No worker has this package and declares a device that it has. Start each with its devices as "
            'resources, as in: dask worker SCHEDULER --resources "gpu:0=1".'
        )
    return found


class Cluster:
    """Dask gives the tasks of a lost worker to the others, and results are stored as they arrive."""

    def __init__(self, client: Any, like: Sequence[Seat]) -> None:
        self._client, self._seats, self._token = client, like, uuid.uuid4().hex
        self.hardware, self.width = _described(like[0].device), len(like)
        self._cargoes: dict[str, Any] = {}

    @classmethod
    def sites(cls, client: Any, among: Sequence[Seat]) -> list[Cluster]:
        kinds = dict.fromkeys(_described(seat.device) for seat in among)
        return [cls(client, [seat for seat in among if _described(seat.device) == kind]) for kind in kinds]

    def run(self, tasks: Sequence[Task], timeout_s: float, stops: Callable[[], bool]) -> Answers:
        waiting, running, counted = list(range(len(tasks))), dict[Seat, tuple[int, Any]](), time.monotonic()
        try:
            while waiting or running:
                if stops():
                    raise Stopped
                for seat in [seat for seat in self._seats if seat not in running][: len(waiting)]:
                    place = waiting.pop(0)
                    running[seat] = place, self._submit(seat, *tasks[place], timeout_s)
                for seat, (place, future) in list(running.items()):
                    if future.done():
                        del running[seat]
                        yield place, future.result()
                time.sleep(POLL_S)
                if time.monotonic() - counted > _CENSUS_S:
                    counted = time.monotonic()
                    for lost in [seat for seat in running if seat not in self._census()]:
                        waiting.insert(0, running.pop(lost)[0])
        finally:
            with suppress(Exception):
                self._client.cancel([future for _, future in running.values()])

    def _census(self) -> Sequence[Seat]:
        """A worker that its nanny has restarted takes part again."""
        if {seat.worker for seat in self._seats} - set(self._client.nthreads()):
            with suppress(DeviceError):
                self._seats = []
                self._seats = [
                    seat for seat in seats(self._client) if _described(seat.device) == self.hardware
                ]
        if not self._seats:
            raise DeviceError(f"No worker with {self.hardware} is left. The results so far are in the store.")
        return self._seats

    def _submit(self, seat: Seat, cargo: Cargo, trial: Trial, timeout_s: float) -> Any:
        client = self._client
        if cargo.digest not in self._cargoes:  # A task, unlike scattered data, outlives its worker.
            self._cargoes = {cargo.digest: client.submit(Cargo, cargo.digest, cargo.pickled, pure=False)}
        arguments = self._token, seat.device.id, self._cargoes[cargo.digest], trial, timeout_s
        return client.submit(
            _conduct, *arguments, workers=[seat.worker], resources={seat.resource: 1}, pure=False
        )

    def close(self) -> None:
        self._cargoes = {}
        with suppress(Exception):  # The cluster may be gone.
            self._client.run(_leave, self._token, on_error="ignore")


# What follows runs on the workers.

_sandboxes: dict[tuple[str, str], tuple[Sandbox, threading.Event]] = {}


def _declared(dask_worker: Any) -> list[tuple[str, DeviceSpec]]:
    found = []
    for resource in dask_worker.state.total_resources:
        if resource.lower().partition(":")[0] in ("cpu", "gpu", "accelerator"):
            with suppress(DeviceError):
                found.append((resource, find_device(resource)))
    return found


def _conduct(token: str, device: str, cargo: Cargo, trial: Trial, timeout_s: float) -> tuple[Result, ...]:
    sandbox, left = _sandboxes.setdefault((token, device), (Sandbox(), threading.Event()))
    try:
        with alone_on([find_device(device)], left.is_set):
            return sandbox.run(cargo, trial, device, timeout_s, left.is_set)
    except Stopped:
        return ()


def _leave(token: str) -> None:
    for key in [key for key in list(_sandboxes) if key[0] == token]:
        sandbox, left = _sandboxes.pop(key)
        left.set()
        sandbox.close()
