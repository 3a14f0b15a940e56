"""The name, shape and dtype under which a storage appears in a graph."""

from __future__ import annotations

import keyword
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...frontends.opencl.types import Array, Pointer, Scalar, Struct, Type, Vector
from ...graph.node import DType, Shape
from .commands import Box, Command
from .sources import Source
from .storages import Storage, Storages

_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Layout:
    name: str
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Names:
    """Distinct names that can be keywords in a call."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken, self._repeats = {*taken, "budget_s"}, Counter[str]()

    def new(self, wanted: str) -> str:
        wanted = wanted if wanted.isidentifier() else "buffer"
        name = wanted = f"{wanted}_" if keyword.iskeyword(wanted) else wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted] + 1}"
        self._taken.add(name)
        return name


def layouts(storages: Storages, commands: Sequence[Command], taken: Iterable[str]) -> dict[int, Layout]:
    """For each storage that the commands use. One that is only copied to or from is like the other side."""
    names: dict[int, str] = {}
    dtypes: dict[int, set[DType]] = defaultdict(set)
    reach: dict[int, int] = defaultdict(int)
    copies = []
    for command in commands:
        used = {place: storages.add(each) for place, each in command.placed}
        for place, (number, offset, _) in used.items():
            dtypes.setdefault(number, set())
            if isinstance(box := command.geometry, Box):
                side = box.source if command.kind == "copy" and place == 0 else box.target
                reach[number] = max(reach[number], offset + box.end(side))
            elif isinstance(command.kind, Source) and command.kind.parameters:
                parameter = command.kind.parameters[place]
                names.setdefault(number, parameter.name.removesuffix("__base"))  # as PyOpenCL names its own
                if isinstance(parameter.type, Pointer):
                    dtypes[number] |= _elements(parameter.type.target)
        if command.kind == "copy":
            copies.append((used[0][0], used[1][0]))
    for source, target in (*copies, *reversed(copies)):
        dtypes[source], dtypes[target] = dtypes[source] or dtypes[target], dtypes[target] or dtypes[source]
    distinct, found = Names(taken), {}
    for number, own in dtypes.items():
        storage = storages.all[number]
        name = distinct.new(storage.name or names.get(number, "buffer"))
        found[number] = _layout(storage, name, own, reach[number])
    return found


def _elements(target: Type) -> set[DType]:
    """A struct that is all of one type counts as that type."""
    if isinstance(target, Vector | Array):
        return _elements(target.element)
    if isinstance(target, Struct):
        return {dtype for field in target.fields for dtype in _elements(field.type)}
    return {target.dtype if target.name != "bool" else _BYTE} if isinstance(target, Scalar) else set()


def _layout(storage: Storage, name: str, dtypes: set[DType], reach: int) -> Layout:
    dtype = next(iter(dtypes)) if len(dtypes) == 1 else _BYTE
    if storage.array is not None and storage.array[1].kind in "iuf" and storage.array[1].isnative:
        shape, dtype = storage.array
        if shape != (-1,):
            return Layout(name, shape, dtype)
    count, spare = divmod(storage.nbytes, dtype.itemsize)
    # A pool rounds sizes up to odd numbers, and the last bytes belong to nobody.
    if spare and not (storage.is_pooled and count and reach <= storage.nbytes - spare):
        return Layout(name, (storage.nbytes,), _BYTE)
    return Layout(name, (count,), dtype)
