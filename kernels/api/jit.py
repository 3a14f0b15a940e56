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
) -> Function: ...
@overload
def jit(
    *, plan: PlanSource = None, device: str | DeviceSpec | None = None, static: Static = ()
) -> Callable[[Function], Function]: ...
def jit(
    function: Function | None = None,
    /,
    *,
    plan: PlanSource = None,
    device: str | DeviceSpec | None = None,
    static: Static = (),
) -> Any:
    """Run a NumPy function as fused kernels, under a saved plan or else the automatic one.

    It is traced again for arguments of other shapes or dtypes, and for other values of those that tracing
    needed or that `static` names. `device` overrides where the plan runs.
    """
    if function is None:
        return functools.partial(jit, plan=plan, device=device, static=static)
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not {function!r}. A plan is given as jit(plan=...).")
    fixed = (static,) if isinstance(static, str | int) else tuple(static)
    programs: list[Program] = []
    lock = threading.Lock()

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return function(*args, **kwargs)
        for program in programs[::-1]:
            signature = program.plan.graph.signature
            try:
                values = signature.bind(args, kwargs)
            except ArgumentError:
                continue
            return signature.results(program._run(values), args, kwargs)
        with lock:
            program = _planned(
                trace(function, *args, static=fixed, **kwargs), args, kwargs, plan, device
            ).compile()
            programs[:] = [*programs[1 - _MAX_PROGRAMS :], program]
        return program(*args, **kwargs)

    return jitted


def _planned(
    graph: Graph,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    plan: PlanSource,
    device: str | DeviceSpec | None,
) -> Plan:
    if plan is None:
        homes = (
            device_of(value.queue) for value in graph.signature.bind(args, kwargs) if isinstance(value, Array)
        )
        return auto_plan(Plan(graph, device or next(homes, None)))
    devices = dict.fromkeys(("cpu", "gpu", "accelerator"), device) if device else None
    if isinstance(plan, Plan):
        return Plan.from_json(plan.to_json(), graph, devices=devices)
    return Plan.load(plan, graph, devices=devices)
