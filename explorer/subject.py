"""What is being explored, and how a script would get hold of it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY, OPENCL_GALLERY, TRAINING_GALLERY, Workload

from .errors import LoadError


@dataclass(frozen=True)
class Subject:
    plan: fk.Plan
    """The plan to open on."""
    title: str
    description: str = ""
    imports: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """Lines of Python that leave the graph in `graph`; empty if there is no telling where it came from."""


def from_workload(workload: Workload) -> Subject:
    plan = fk.Plan(workload.graph())
    if OPENCL_GALLERY.get(workload.name) is workload:
        return Subject(
            plan,
            workload.title,
            workload.description,
            imports=("from fusion_kernels.workloads import OPENCL_GALLERY",),
            setup=(f'graph = OPENCL_GALLERY["{workload.name}"].graph()',),
        )
    galleries = {"GALLERY": GALLERY, "TRAINING_GALLERY": TRAINING_GALLERY}
    home = next((name for name, gallery in galleries.items() if gallery.get(workload.name) is workload), None)
    if home is None:
        return Subject(plan, workload.title, workload.description)
    return Subject(
        plan,
        workload.title,
        workload.description,
        imports=(f"from fusion_kernels.workloads import {home}",),
        setup=(
            f'workload = {home}["{workload.name}"]',
            "graph = fk.trace(workload.function, *workload.arguments())",
        ),
    )


def from_call(
    target: object, args: tuple[Any, ...], kwargs: Mapping[str, Any], namespace: Mapping[str, Any]
) -> Subject:
    """The subject of `Explorer(target, *args, **kwargs)`. The caller's namespace lends the script names."""
    if isinstance(target, Subject | Workload | fk.Graph | fk.Plan) and (args or kwargs):
        raise LoadError(f"A {type(target).__name__} holds its example inputs. Pass it without arguments.")
    if isinstance(target, Subject):
        return target
    if isinstance(target, Workload):
        return from_workload(target)
    if isinstance(target, fk.Graph | fk.Plan):
        plan = target if isinstance(target, fk.Plan) else fk.Plan(target)
        name = _name_of(plan.graph, namespace)
        setup = [f"# Run this where `{name}` is defined."] + [f"graph = {name}"] * (name != "graph")
        return Subject(plan, plan.graph.name, setup=tuple(setup) if name else ())
    if not callable(target):
        raise LoadError(
            f"Cannot explore a {type(target).__name__}. Pass a function and its example inputs, as in "
            "Explorer(f, x, w), or a Graph, a Plan or a Workload."
        )
    graph = fk.trace(target, *args, **kwargs)
    return Subject(fk.Plan(graph), graph.name, setup=_trace_lines(target, args, kwargs, namespace))


def _trace_lines(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any], names: Mapping[str, Any]
) -> tuple[str, ...]:
    spelled = [_spell(value, names) for value in (function, *args, *kwargs.values())]
    if not all(spelled):
        return ()
    keywords = [""] * (1 + len(args)) + [f"{keyword}=" for keyword in kwargs]
    call = ", ".join(f"{keyword}{text}" for keyword, text in zip(keywords, spelled, strict=True))
    return (f"# Run this where `{spelled[0]}` and its arguments are defined.", f"graph = fk.trace({call})")


def _spell(value: object, namespace: Mapping[str, Any]) -> str | None:
    is_literal = type(value) in (bool, int, str, type(None)) or (
        type(value) is float and abs(value) <= sys.float_info.max
    )
    return repr(value) if is_literal else _name_of(value, namespace)


def _name_of(value: object, namespace: Mapping[str, Any]) -> str | None:
    return next((name for name, held in namespace.items() if held is value and name[0] != "_"), None)
