"""What is being explored, and how a script would get hold of it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import fusion_kernels as fk
from fusion_kernels import workloads
from fusion_kernels.workloads import Workload

from ..errors import LoadError
from ..units import array_type, count, dimensions
from .resizing import lengths, stretched

_GALLERIES: dict[str, dict[str, Workload]] = {
    name: getattr(workloads, name) for name in workloads.__all__ if name.endswith("GALLERY")
}
WORKLOADS = {
    name: workload
    for gallery in (workloads.GALLERY, workloads.OPENCL_GALLERY, *_GALLERIES.values())
    for name, workload in gallery.items()
}
"""All that the app offers, the simplest first."""
_MOST_INPUTS = 4


Sizes = str | Mapping[Any, Any]
"""The name of a workload's size; or new lengths, by a model's dimensions or by the axes' old lengths."""


@dataclass(frozen=True)
class Resizing:
    remake: Callable[[Sizes], Subject]
    now: Sizes
    labels: Mapping[Any, str]
    """For each name of a size, or each key of `now`."""


@dataclass(frozen=True)
class Subject:
    plan: fk.Plan
    """The plan to open on."""
    title: str
    description: str = ""
    imports: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """Lines of Python that leave the graph in `graph`; empty if there is no telling where it came from."""
    resizing: Resizing | None = None


@dataclass(frozen=True)
class Unsized:
    """A model's file, which cannot be opened until the user has given more sizes."""

    path: str
    sizes: Mapping[str, int]
    missing: tuple[str, ...]


def from_workload(workload: Workload, size: Sizes = "default") -> Subject:
    if not isinstance(size, str):
        raise fk.ArgumentError(f"A workload's size is one of {', '.join(workload.shapes)}.")
    labels = {name: f"{name}, {dimensions(shape)}" for name, shape in workload.shapes.items()}
    resizing = Resizing(partial(from_workload, workload), size, labels)
    subject = Subject(fk.Plan(workload.graph(size)), workload.title, workload.description, resizing=resizing)
    home = next((name for name, held in _GALLERIES.items() if held.get(workload.name) is workload), None)
    if home is None:
        return subject
    return replace(
        subject,
        imports=(f"from fusion_kernels.workloads import {home}",),
        setup=(f'graph = {home}["{workload.name}"].graph({"" if size == "default" else repr(size)})',),
    )


def from_model(
    model: str | os.PathLike[str] | bytes,
    examples: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    name: str = "model.onnx",
) -> Subject:
    """An ONNX model. One that is given as bytes is called `name`, and can reach no file."""
    graph = fk.from_onnx(model, examples, sizes=sizes)
    path = name if isinstance(model, bytes) else os.path.abspath(model)
    inputs = ", ".join(f"{each} {array_type(graph[each])}" for each in graph.inputs[:_MOST_INPUTS])
    description = count(len(graph.kernels), "node") + f", on {'your' if examples else 'seeded'} inputs: "
    setup = f"graph = fk.from_onnx({path!r}{f', sizes={dict(sizes)!r}' if sizes else ''})"

    def remake(new: Sizes) -> Subject:
        if examples:
            return from_model(model, stretched(dict(examples), _mapping(new), lengths(graph)), name=name)
        return from_model(model, sizes={**(sizes or {}), **_mapping(new)}, name=name)

    labels: Mapping[Any, str] = lengths(graph) if examples else {key: key for key in sizes or ()}
    return Subject(
        fk.Plan(graph),
        os.path.basename(path),
        description + inputs + ", ..." * (len(graph.inputs) > _MOST_INPUTS),
        setup=() if examples else (setup,),
        resizing=Resizing(remake, {key: key if examples else (sizes or {})[key] for key in labels}, labels)
        if labels
        else None,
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
    if isinstance(target, str | os.PathLike | bytes):
        if len(args) > 1 or kwargs.keys() - {"sizes"}:
            raise LoadError('A model opens as Explorer("model.onnx", examples) or with sizes={"batch": 1}.')
        return from_model(target, *args, **kwargs)
    if isinstance(target, fk.Graph | fk.Plan):
        plan = target if isinstance(target, fk.Plan) else fk.Plan(target)
        name = _name_of(plan.graph, namespace)
        setup = [f"# Run this where `{name}` is defined."] + [f"graph = {name}"] * (name != "graph")
        return Subject(plan, plan.graph.name, setup=tuple(setup) if name else ())
    if not callable(target):
        raise LoadError(
            f"Cannot explore a {type(target).__name__}. Pass a function and its example inputs, as in "
            "Explorer(f, x, w), or a Graph, a Plan, a Workload or the path of an ONNX model."
        )
    graph = fk.trace(target, *args, **kwargs)
    axes = lengths(graph)

    def remake(new: Sizes) -> Subject:
        new_args, new_kwargs = stretched((args, dict(kwargs)), _mapping(new), axes)
        return from_call(target, new_args, new_kwargs, {})

    resizing = Resizing(remake, {length: length for length in axes}, axes) if axes else None
    return Subject(
        fk.Plan(graph), graph.name, setup=_trace_lines(target, args, kwargs, namespace), resizing=resizing
    )


def _mapping(sizes: Sizes) -> Mapping[Any, Any]:
    if not isinstance(sizes, Mapping):
        raise fk.ArgumentError(
            "Give the new sizes as a mapping, such as {1024: 4096}, or {'batch': 8} for a model."
        )
    return sizes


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
