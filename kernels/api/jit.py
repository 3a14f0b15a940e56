"""`jit`: trace, plan and build on first use."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, overload

from pyopencl.array import Array

from ..errors import ArgumentError
from ..frontends.tracing import is_tracing, trace
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..planning.automatic import auto_plan
from ..planning.donation import Donate, named_arguments
from ..planning.plan import Plan
from ..runtime.devices import device_of
from ..runtime.program import Program

Function: TypeAlias = Callable[..., Any]
PlanSource: TypeAlias = str | os.PathLike[str] | Plan | None
Static: TypeAlias = str | int | Iterable[str | int]

_MAX_PROGRAMS = 32


@overload
def jit(
    function: Function,
    /,
    *,
    plan: PlanSource = None,
    device: str | DeviceSpec | None = None,
    static: Static = (),
    donate: Donate = (),
) -> Function: ...
@overload
def jit(
    *,
    plan: PlanSource = None,
    device: str | DeviceSpec | None = None,
    static: Static = (),
    donate: Donate = (),
) -> Callable[[Function], Function]: ...
def jit(
    function: Function | None = None,
    /,
    *,
    plan: PlanSource = None,
    device: str | DeviceSpec | None = None,
    static: Static = (),
    donate: Donate = (),
) -> Any:
    """Run a NumPy function as fused kernels, under a saved plan or else the automatic one.

    It is traced again for arguments of other shapes or dtypes, and for other values of those that tracing
    needed or that `static` names. `device` overrides where the plan runs. `donate` is as for `Plan.compile`.
    """
    if function is None:
        return functools.partial(jit, plan=plan, device=device, static=static, donate=donate)
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not {function!r}. A plan is given as jit(plan=...).")
    if not isinstance(static, int | Iterable):
        raise ArgumentError(f"static takes names or positions of arguments, not {static!r}.")
    fixed = (static,) if isinstance(static, str | int) else tuple(static)
    donated = named_arguments(donate)
    follows_arrays = plan is None and device is None
    programs: list[Program] = []
    lock = threading.Lock()

    def known(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Program, list[Any]] | None:
        """The latest program that fits a call, and the call's values for it."""
        for program in programs[::-1]:
            try:
                values = program.plan.graph.signature.bind(args, kwargs)
            except ArgumentError:
                continue
            if not follows_arrays or _home(values) in (None, program.plan.device):
                return program, values
        return None

    def new(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Program, list[Any]]:
        if "static" in kwargs:
            raise ArgumentError(
                "Tracing keeps the keyword `static` for itself. Pass that argument by position."
            )
        graph = trace(function, *args, static=fixed, **kwargs)
        values = graph.signature.bind(args, kwargs)
        program = _planned(graph, plan, _home(values) if follows_arrays else device).compile(donate=donated)
        programs[:] = [*programs[1 - _MAX_PROGRAMS :], program]
        return program, values

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return function(*args, **kwargs)
        if programs and not kwargs:
            latest = programs[-1]
            if latest._shortcut and (results := latest._shortcut(args)) is not None:
                return latest.plan.graph.signature.results(results, args, kwargs)
        found = known(args, kwargs)
        if found is None:
            with lock:  # Another thread may have built it meanwhile.
                found = known(args, kwargs) or new(args, kwargs)
        program, values = found
        return program._call(values, args, kwargs)

    return jitted


def _home(values: Iterable[Any]) -> DeviceSpec | None:
    """Where the first device array lies."""
    for value in values:
        if isinstance(value, Array):
            return device_of(value.queue)
    return None


def _planned(graph: Graph, plan: PlanSource, device: str | DeviceSpec | None) -> Plan:
    if plan is None:
        return auto_plan(Plan(graph, device))
    devices = dict.fromkeys(("cpu", "gpu", "accelerator"), device) if device else None
    if isinstance(plan, Plan):
        return Plan.from_json(plan.to_json(), graph, devices=devices)
    return Plan.load(plan, graph, devices=devices)
