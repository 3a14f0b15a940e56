"""A case study: a training step, its settings at each size, and the loop that runs it on a device."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..frontends.tracing import trace
from ..graph.device import DeviceSpec
from ..planning.automatic import auto_plan
from ..planning.plan import Plan
from ..runtime.devices import find_device
from ..runtime.memory import to_device
from ..runtime.program import Program
from .optimiser import Settings, mapped
from .workload import Array, Shape, Workload

S = TypeVar("S", bound=Settings)
Device = str | DeviceSpec | None

_STEPS_IN_FLIGHT = 50


@dataclass(frozen=True)
class Run(Generic[S]):
    """A finished training."""

    settings: S
    program: Program
    parameters: Any
    losses: Array
    """Of each step's batch."""
    quality: float
    build_s: float
    """Tracing, planning, building and the first step."""
    step_s: float
    """The mean over the other steps, by the clock, with Python's share."""

    @property
    def launches(self) -> int:
        return len(self.program.launches)


@dataclass(frozen=True, eq=False)
class Study(Generic[S]):
    name: str
    title: str
    description: str
    step: Callable[..., Any]
    """Takes a `State`, the data and the settings. It changes the state, and returns the loss."""
    sizes: Mapping[str, S]
    prepare: Callable[[np.random.Generator, S], tuple[Any, ...]]
    """The first state, and the data."""
    judge: Callable[[Any, S, Device], float]
    """The quality of trained parameters."""
    unit: str
    """`dB` of PSNR, or `%` of relative error."""

    @cached_property
    def workload(self) -> Workload:
        """One step, for the gallery. Its shapes are the batch and the width."""
        shapes: dict[str, Shape] = {size: (each.batch, each.width) for size, each in self.sizes.items()}
        sizes = {shape: size for size, shape in shapes.items()}
        return Workload(
            self.name,
            self.title,
            self.description,
            self.step,
            shapes,
            lambda rng, shape: self.arguments(self.sizes[sizes[shape]], rng),
        )

    def settings(self, size: str | None = None, device: Device = None, **changes: Any) -> S:
        """Those of a size, with changes. With no size, that of `chosen_size`."""
        size = size or chosen_size(device)
        if size not in self.sizes:
            raise ArgumentError(f"There is no size {size!r}. Choose from {', '.join(self.sizes)}.")
        return self._changed(self.sizes[size], changes)

    def arguments(self, settings: S, rng: np.random.Generator | None = None) -> tuple[Any, ...]:
        return *self.prepare(rng or np.random.default_rng(0), settings), settings

    def plan(self, settings: S, *, fused: bool = True, device: Device = None) -> Plan:
        plan = Plan(trace(self.step, *self.arguments(settings)), device)
        return auto_plan(plan) if fused else plan

    def train(self, settings: S, *, fused: bool = True, device: Device = None) -> Run[S]:
        """Nothing comes back from the device until the last step is done."""
        arguments = mapped(partial(to_device, device=device), self.arguments(settings))
        started = time.perf_counter()
        program = self.plan(settings, fused=fused, device=device).compile()
        losses = [program(*arguments)]
        program.finish()
        built = time.perf_counter()
        for number in range(1, settings.steps):
            losses.append(program(*arguments))
            if number % _STEPS_IN_FLIGHT == 0:  # So that Ctrl-C is heard.
                program.finish()
        program.finish()
        step_s = (time.perf_counter() - built) / max(settings.steps - 1, 1)
        parameters = mapped(lambda array: array.get(), arguments[0].parameters)
        curve = np.array([loss.get() for loss in losses])
        quality = self.judge(parameters, settings, device)
        return Run(settings, program, parameters, curve, quality, built - started, step_s)

    def sweep(
        self, settings: S, values: Mapping[str, Sequence[int]], device: Device = None
    ) -> dict[str, list[Run[S]]]:
        """For each named setting, a training at each of its values, with the other settings as given."""
        train = cache(partial(self.train, device=device))
        return {name: [train(self._changed(settings, {name: v})) for v in values[name]] for name in values}

    def _changed(self, settings: S, changes: Mapping[str, Any]) -> S:
        if unknown := [name for name in changes if name not in vars(settings)]:
            known = ", ".join(vars(settings))
            raise ArgumentError(f"{self.name} has no setting {unknown[0]!r}. Choose from {known}.")
        return replace(settings, **changes)

    def summary(self, run: Run[S]) -> str:
        return (
            f"{run.quality:.2f} {self.unit} after {run.settings.steps:,} steps on {run.program.plan.device}: "
            f"{run.launches} launches and {run.step_s * 1e3:.3g} ms a step"
        )


def chosen_size(device: Device = None) -> str:
    """What `FUSION_EXPLORER_STUDY_SIZE` says; otherwise `large` on a GPU and `default` elsewhere."""
    suited = "large" if find_device(device).kind == "gpu" else "default"
    return os.environ.get("FUSION_EXPLORER_STUDY_SIZE") or suited


def psnr(picture: Array, truth: Array) -> float:
    """In dB, for values from 0 to 1."""
    return float(-10 * np.log10(np.mean((picture - truth) ** 2, dtype=np.float64)))


def relative_error(values: Array, truth: Array) -> float:
    """In per cent, by the L2 norm."""
    return float(100 * np.linalg.norm(values - truth) / np.linalg.norm(truth))
