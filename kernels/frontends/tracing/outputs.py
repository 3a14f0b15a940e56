"""From what the function returned, and what it did to its arguments, to the graph's outputs and writes."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from ...graph import trees
from ...graph.kinds import SOURCES, VIEWS
from ...graph.node import Origin
from ...graph.signature import Known, Output, ReturnedArgument
from . import pairs, values
from .inputs import Inputs
from .masked import Masked
from .recorder import Value, refusal
from .scalars import HostScalar
from .stand_in import StandIn
from .tables import Table
from .tracer import Tracer


class Outputs:
    def __init__(self, result: Any, inputs: Inputs, origin: Origin | None) -> None:
        self._origin = origin
        self._taken: set[Value] = set()
        self._seen: dict[int, tuple[Any, Output]] = {}
        self._arguments = {id(inputs.leaves[place].stand_in): place for place in inputs.arrays}
        self.values: list[Value] = []
        self.labels: list[str] = []
        self.writes: dict[int, Value] = {}
        for place, storage in inputs.storages.items():
            twins = [alias.target.argument for alias in storage.aliases if alias.is_exact]
            if storage.version and not any(twin in self.writes for twin in twins):
                final = storage.read(())
                if final is not inputs.leaves[place].value:
                    self.writes[place] = self._stored(final)
        self.tree = trees.describe(result, "result", self._leaf)

    def _leaf(self, item: Any, path: str) -> Output | ReturnedArgument | Known:
        if isinstance(item, Masked):
            if item.mask.from_arrays:
                raise refusal(
                    f"The shape of `{path}`, a selection `x[mask]`, depends on the data.",
                    "Return np.where(mask, x, 0) or the mask itself, and select outside the traced function.",
                    item.origin,
                )
            item = item.with_known_mask()
        if id(item) in self._arguments:
            return ReturnedArgument(self._arguments[id(item)])
        if not isinstance(item, StandIn) or item.is_known:
            return self._known(item, path)
        if id(item) not in self._seen:
            self._seen[id(item)] = item, self._output(item, path)
        return self._seen[id(item)][1]

    def _output(self, item: Any, path: str) -> Output:
        self.labels.append(path)
        if isinstance(item, HostScalar):
            self.values.append(item.read())
            return Output(len(self.values) - 1, type(item.example))
        self.values.append(self._stored(item.read()))
        scalar_type = item.dtype.type if item.is_scalar else None
        return Output(len(self.values) - 1, scalar_type, is_complex=item.dtype.kind == "c")

    def _stored(self, value: Value) -> Value:
        value = pairs.interleaved(value) if value.dtype.kind == "c" else value
        return exclusive(value, self._taken, self._origin)

    def _known(self, item: Any, path: str) -> Known:
        if isinstance(item, Tracer | Table):
            item = item.plain() if isinstance(item, Table) else item.concrete()
        if isinstance(item, np.ndarray) and item.dtype != object:
            return Known(item.copy(order="K"))
        if isinstance(item, Iterator) or _hides_traced_values(item):
            raise refusal(
                f"`{path}` is a {type(item).__name__}, which cannot carry traced values out of the function.",
                "Return arrays, or tuples, lists, dicts and dataclasses of them.",
                self._origin,
            )
        return Known(item)


def exclusive(value: Value, taken: set[Value], origin: Origin | None) -> Value:
    """The value, in a buffer that a kernel fills and that no other result has."""
    behind = value.behind_reshapes()
    if behind.op in SOURCES or behind.op in VIEWS or behind in taken:
        behind = values.copy(value)
        behind.origin, value = origin, behind
    taken.add(behind)
    return value


def _hides_traced_values(root: Any) -> bool:
    pending = [root]
    seen: set[int] = set()
    while pending and len(seen) < 10_000:
        item = pending.pop()
        if isinstance(item, StandIn):
            if not item.is_known:
                return True
        elif id(item) not in seen and not isinstance(item, type | str | bytes | int | float):
            seen.add(id(item))
            is_object_array = isinstance(item, np.ndarray) and item.dtype == object
            pending += (
                item.flat if is_object_array else gc.get_referents(item) if not _is_shared(item) else ()
            )
    return False


def _is_shared(item: Any) -> bool:
    """Modules and their globals belong to no one result."""
    return isinstance(item, ModuleType) or (isinstance(item, dict) and "__builtins__" in item)
