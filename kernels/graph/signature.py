"""Between a Python call and a graph's flat inputs and outputs."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import ArgumentError
from . import trees
from .arguments import RETRACE, Arguments, ArraySlot, ScalarSlot
from .host import Arithmetic, Guards
from .interleaved import as_complex, as_real
from .node import Node
from .sharing import Overlap, have_distinct_owners, overlaps, significant_strides


@dataclass(frozen=True)
class Output:
    """A result that the graph computes."""

    place: int
    scalar_type: type | None = None
    """Set where the function returns a scalar and not an array."""
    is_complex: bool = False
    """Whether the graph's output holds a complex array's parts, along a last axis of two."""


@dataclass(frozen=True)
class ReturnedArgument:
    """A result that is one of the caller's own arrays."""

    place: int


@dataclass(frozen=True)
class Known:
    """A result that does not depend on the arguments."""

    value: Any


@dataclass(frozen=True)
class Structure:
    """All that may refer to the user's classes and objects."""

    arguments: Arguments
    result: Any
    """A tree whose leaves are `Output`, `ReturnedArgument` and `Known`."""


@dataclass(frozen=True)
class Memory:
    """What tracing assumed about the memory of the array arguments, each known by its place in the inputs."""

    arrays: tuple[int, ...]
    written: tuple[int, ...]
    """The targets of the graph's writes."""
    assigned: tuple[int, ...]
    """All that the function assigns to, even if it restores them or writes them through another name."""
    shared: Mapping[tuple[int, int], Overlap]
    """The overlaps that involve an assigned argument."""
    strides: Mapping[int, tuple[int, ...]]
    """Of the arguments whose layout decided between a view and a copy, where that matters."""
    interleaved: tuple[int, ...] = ()
    """The complex ones, whose inputs hold their parts along a last axis of two."""


@dataclass(frozen=True, eq=False)
class Signature:
    names: tuple[str, ...]
    """Of the graph's inputs."""
    labels: tuple[str, ...]
    """A readable label per output."""
    host_nodes: tuple[Node, ...]
    guards: Guards | None
    memory: Memory
    stored_structure: Structure | bytes | None
    """Unpickling a signature leaves this as bytes, so that a worker needs none of the user's classes."""

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One value per input of the graph. Raises `ArgumentError` if the graph does not hold for this call.

        No value overlaps another that is written: where the call's arguments do so, as they did when traced,
        the one that is only read comes back as a copy.
        """
        values = self.structure.arguments.leaves(args, kwargs)
        self.check_guards(values)
        if self.memory.strides:
            self._check_layouts(values)
        if self.memory.assigned:
            self._check_writes(values)
        for place in self.memory.interleaved:
            values[place] = as_real(values[place])
        return values

    @property
    def is_flat(self) -> bool:
        """Whether `bind` gives back positional arguments that are as traced, and share no memory."""
        arguments, memory = self.structure.arguments, self.memory
        is_plain = all(type(form) in (ArraySlot, ScalarSlot) for form in arguments.forms)
        return (
            is_plain
            and arguments.is_positional
            and not (memory.shared or memory.strides or memory.interleaved)
        )

    def check_guards(self, values: Sequence[Any]) -> None:
        if self.guards is not None:
            self.guards.check({name: values[place] for place, name in self._parameters})

    def scalars(self, values: Sequence[Any]) -> dict[str, Any]:
        """The value of every host node, from one value per input."""
        arithmetic = self._arithmetic
        known = arithmetic.literals.copy()
        for place, name in self._parameters:
            known[name] = values[place]
        if arithmetic.steps:
            arithmetic.run(known)
        return known

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        return Arithmetic(self.host_nodes)

    @cached_property
    def _parameters(self) -> list[tuple[int, str]]:
        arrays = set(self.memory.arrays)
        return [(place, name) for place, name in enumerate(self.names) if place not in arrays]

    def results(self, values: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What the function returns, from one value per output of the graph."""
        result = self.structure.result
        if type(result) is Output and result.scalar_type is None and not result.is_complex:
            return values[0]
        if type(result) is Known and result.value is None:
            return None
        if self._returns_flat_tuple:
            return tuple(values)
        leaves: list[Any] = []

        def fill(leaf: Output | ReturnedArgument | Known) -> Any:
            if isinstance(leaf, Output):
                value = as_complex(values[leaf.place]) if leaf.is_complex else values[leaf.place]
                return value if leaf.scalar_type is None else _as_scalar(value, leaf.scalar_type)
            if isinstance(leaf, Known):
                return leaf.value.copy(order="K") if isinstance(leaf.value, np.ndarray) else leaf.value
            if not leaves:
                leaves.extend(self.structure.arguments.leaves(args, kwargs))
            return leaves[leaf.place]

        return trees.build(result, fill)

    @property
    def has_complex(self) -> bool:
        """Whether a call handles complex numbers on the host."""
        results: list[Any] = []
        trees.build(self.structure.result, results.append)
        scalars = (*self.host_nodes, *(self.guards.nodes if self.guards else ()))
        return (
            bool(self.memory.interleaved)
            or any(node.dtype.kind == "c" for node in scalars)
            or any(isinstance(leaf, Output) and leaf.is_complex for leaf in results)
        )

    @cached_property
    def _returns_flat_tuple(self) -> bool:
        places = tuple(range(len(self.labels)))
        return bool(self.structure.result == trees.Branch(tuple, places, tuple(map(Output, places))))

    def _check_layouts(self, values: list[Any]) -> None:
        for place, traced in self.memory.strides.items():
            if (given := significant_strides(values[place])) != traced:
                raise ArgumentError(
                    f"Argument `{self.names[place]}` has strides {given} but was traced with {traced}, and "
                    f"what the function does depends on this layout. {RETRACE}"
                )

    def _check_writes(self, values: list[Any]) -> None:
        memory = self.memory
        for place in memory.assigned:
            value = values[place]
            if (0 in value.strides and repeats_elements(value)) or (
                isinstance(value, np.ndarray) and not value.flags.writeable
            ):
                raise ArgumentError(
                    f"Argument `{self.names[place]}` is read-only or broadcast, but the function writes "
                    "to it. Pass a copy."
                )
        if not memory.shared and have_distinct_owners(values, memory.arrays):
            return
        shared = overlaps({place: values[place] for place in memory.arrays}, memory.assigned)
        if shared != memory.shared:
            pair = next(
                pair for pair in (*shared, *memory.shared) if shared.get(pair) != memory.shared.get(pair)
            )
            now = "share memory" if pair in shared else "share no memory"
            then = "sharing it in another way" if pair in shared else "sharing some"
            raise ArgumentError(
                f"Arguments `{self.names[pair[0]]}` and `{self.names[pair[1]]}` {now} but were traced as "
                f"{then if pair in memory.shared else 'separate'}, and the function writes to one. {RETRACE}"
            )
        for pair in shared:
            for place in pair:
                if place not in memory.written:
                    values[place] = values[place].copy()

    @cached_property
    def structure(self) -> Structure:
        stored = self.stored_structure
        if isinstance(stored, Structure):
            return stored
        try:
            structure: Structure = pickle.loads(stored or b"")
        except (EOFError, AttributeError, ImportError) as error:
            raise ArgumentError(
                "This graph was unpickled without the classes of its arguments or results, so it cannot be "
                "called. Define them at the top level of a module, or trace the function in this process."
            ) from error
        return structure

    def __reduce__(self) -> tuple[Any, ...]:
        stored = self.stored_structure
        if isinstance(stored, Structure):
            try:
                stored = pickle.dumps(stored)
            except Exception:  # a user's object may refuse in any way
                stored = None
        return Signature, (self.names, self.labels, self.host_nodes, self.guards, self.memory, stored)


def repeats_elements(array: Any) -> bool:
    """Whether an array is broadcast along some axis."""
    return (
        0 in array.strides
        and array.size > 0
        and any(step == 0 and extent > 1 for extent, step in zip(array.shape, array.strides, strict=True))
    )


def _as_scalar(value: Any, scalar_type: type) -> Any:
    if type(value) is scalar_type:
        return value
    if isinstance(value, np.ndarray):
        value = value[()]
    return scalar_type(value) if isinstance(value, np.generic) else value
