"""From a list of commands to a graph."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import Refusal
from ...frontends.opencl.accesses import Analysis, UnanalysableError
from ...frontends.opencl.analysis import analyse_call, written_parameters
from ...frontends.opencl.calls import Call, MemoryArgument, Range, ValueArgument
from ...frontends.opencl.types import Scalar
from ...graph.device import DeviceSpec
from ...graph.graph import Graph
from ...graph.node import DType, Node, Origin
from ...graph.recorded import RecordedSignature
from .commands import Box, Command
from .layouts import Layout, Names
from .sources import Source
from .spans import Writer, writes_only_within
from .storages import Storages, Stretch
from .transfers import copy_kernel, fill_kernel

Slot = tuple[int, int]
"""The place of a command, and of an argument in it."""

_NO_VALUE = (), np.dtype(np.uint8)


def launch_names(stems: Iterable[str], counts: dict[str, int]) -> list[str]:
    names = []
    for stem in stems:
        counts[stem] = count = counts.get(stem, 0) + 1
        names.append(f"{stem}_{count}")
    return names


def partial_temporary(name: str) -> Refusal:
    reason = f"A temporary is only a part of `{name}`, whose rest may be written too, so all is stored."
    return Refusal("temporary", (), reason, "Give the temporary a buffer of its own.")


class Assembly:
    """Takes commands in order."""

    def __init__(
        self, storages: Storages, layouts: dict[int, Layout], names: Iterable[str], shares_values: bool = True
    ) -> None:
        """`names` are those of the commands to come. Unless it `shares_values`, only equal integers that
        the analysis relied on become one parameter, so the graph holds whatever the other values are."""
        self._storages, self._layouts, self._shares_values = storages, layouts, shares_values
        self._names = Names([*names, *(layout.name for layout in layouts.values())])
        self._inputs: dict[str, Node] = {}
        self._nodes: dict[str, Node] = {}
        self._examples: dict[str, Any] = {}
        self._constants: dict[str, NDArray[Any]] = {}
        self._shared: dict[tuple[str, DType, bytes], str] = {}
        self._writes: dict[str, str] = {}
        self._writers: dict[int, list[Writer]] = {}
        self._count = 0
        self._first: dict[int, str] = {}
        self._current: dict[int, str] = {}
        self.memories: dict[str, int] = {}
        """The storage of each `input` node."""
        self.slots: dict[str, tuple[Slot, int]] = {}
        """Where each parameter's bytes came from, and how often they stand in it."""
        self.pinned: dict[Slot, str] = {}

    def has(self, storage: int) -> bool:
        return storage in self._current

    def add_input(self, storage: int, contents: NDArray[np.uint8] | None) -> None:
        """Without contents, the example is a stand-in that takes no memory."""
        layout, image = self._layouts[storage], self._storages.all[storage].image
        name = self._names.new(layout.name) if self.has(storage) else layout.name
        attrs = {} if image is None else {"image": image}
        self._inputs[name] = Node(name, "input", (), layout.shape, layout.dtype, attrs)
        self._first[storage] = self._current[storage] = name
        self.memories[name] = storage
        if contents is None:
            self._examples[name] = np.broadcast_to(np.zeros((), layout.dtype), layout.shape)
        else:
            self._examples[name] = contents[: layout.nbytes].view(layout.dtype).reshape(layout.shape)

    def observe(self, storage: int) -> None:
        if (node := self._nodes.get(self._current.get(storage, ""))) is not None:
            self._nodes[node.name] = replace(node, attrs={**node.attrs, "observed": True})

    def add(self, command: Command, name: str, segment: int) -> None:
        (file, line), geometry = command.line, command.geometry
        origin = Origin(file, line, linecache.getline(file, line).strip())
        arguments = command.arguments.copy()
        for place, memory in command.placed:
            arguments[place] = self._storages.add(memory)
        if isinstance(command.kind, Source):
            assert isinstance(geometry, Range)
            self._launch(name, command.kind, geometry, arguments, origin, segment)
        else:
            assert isinstance(geometry, Box)
            self._transfer(name, command.kind, geometry, arguments, origin, segment)
        self._count += 1

    def _transfer(
        self, name: str, kind: str, box: Box, arguments: list[Any], origin: Origin, segment: int
    ) -> None:
        storage, offset, _ = arguments[0 if kind == "fill" else 1]
        layout, other = self._layouts[storage], arguments[1 if kind == "fill" else 0]
        target = storage, 0, layout.nbytes
        if kind == "fill":
            transfer = fill_kernel(box, offset, len(other), layout.dtype)
            leading = [target, other * transfer.repeats]
        elif kind == "copy":
            transfer = copy_kernel(box, other[1], offset, layout.dtype)
            leading = [(other[0], 0, self._layouts[other[0]].nbytes), target]
        else:
            data = other.data
            data = data if data.size % layout.dtype.itemsize else data.view(layout.dtype)
            constant = Node(f"{name}.data", "constant", (), data.shape, data.dtype, {}, origin)
            self._nodes[constant.name], self._constants[constant.name] = constant, data
            transfer, leading = copy_kernel(box, 0, offset, layout.dtype), [constant, target]
        leading += [ValueArgument(None, each) for each in transfer.positions]
        self._launch(name, transfer.source, transfer.range, leading, origin, segment, transfer.repeats)

    def _launch(
        self,
        name: str,
        source: Source,
        geometry: Range,
        given: Sequence[Any],
        origin: Origin,
        segment: int,
        repeats: int = 1,
    ) -> None:
        operands: dict[str, int] = {}
        arguments: list[Any] = list(given)
        for place, each in enumerate(given):
            if isinstance(each, tuple):
                storage, offset, nbytes = each
                operand = operands.setdefault(self._current[storage], len(operands))
                arguments[place] = MemoryArgument(
                    operand, offset, min(nbytes, self._layouts[storage].nbytes - offset)
                )
            elif isinstance(each, Node):
                arguments[place] = MemoryArgument(
                    operands.setdefault(each.name, len(operands)), 0, each.nbytes
                )
            elif isinstance(each, bytes):
                arguments[place] = ValueArgument(None, each)
        analysis, problem = _analysed(Call(source.code, source.name, geometry, tuple(arguments)))
        for place, each in enumerate(given):
            if isinstance(each, bytes):
                is_pinned = analysis is not None and place in analysis.pinned
                parameter = self._parameter(source, place, each, is_pinned, repeats)
                arguments[place] = ValueArgument(operands.setdefault(parameter, len(operands)), each)
        call = Call(source.code, source.name, geometry, tuple(arguments))
        attrs = {"call": call, "segment": segment, "problem": problem}
        self._nodes[name] = Node(name, "launch", tuple(operands), *_NO_VALUE, attrs, origin)

        written: dict[int, list[int]] = {}
        for place in sorted(written_parameters(call)):
            if isinstance(given[place], tuple):
                written.setdefault(given[place][0], []).append(place)
        for storage, places in written.items():
            first = self._inputs[self._first[storage]]
            attrs = {**first.attrs, "operand": arguments[places[0]].operand}
            result = Node(f"{name}.{first.name}", "result", (name,), first.shape, first.dtype, attrs, origin)
            self._nodes[result.name] = result
            self._current[storage] = self._writes[first.name] = result.name
            self._writers.setdefault(storage, []).append((call, analysis, places))

    def _parameter(self, source: Source, place: int, raw: bytes, is_pinned: bool, repeats: int) -> str:
        declared = source.parameters[place] if source.parameters else None
        dtype = np.dtype(f"V{len(raw)}")
        if declared and isinstance(declared.type, Scalar) and declared.type.size == len(raw):
            dtype = declared.type.dtype
        key, shares = (
            (declared.name if declared else f"arg{place}", dtype, raw),
            self._shares_values or is_pinned,
        )
        if not shares or (name := self._shared.get(key)) is None:
            name = self._names.new(key[0])
            self._inputs[name] = Node(name, "parameter", (), (), dtype)
            self._examples[name] = np.frombuffer(raw, dtype)[0]
            self.slots[name] = (self._count, place), repeats
            if shares:
                self._shared[key] = name
        if is_pinned:
            self.pinned[self._count, place] = name
        return name

    def temporaries(self, stretches: Sequence[Stretch]) -> tuple[frozenset[str], list[str]]:
        """The inputs that are written only within these stretches, and the others that these are part of."""
        whole, partial = set(), []
        for storage in dict.fromkeys(number for number, _, _ in stretches if number in self._writers):
            spans = [(start, start + size) for number, start, size in stretches if number == storage]
            if writes_only_within(self._writers[storage], spans):
                whole.add(self._first[storage])
            else:
                partial.append(self._first[storage])
        return frozenset(whole), partial

    def graph(
        self,
        name: str,
        device: DeviceSpec,
        temporaries: frozenset[str],
        queue: Any = None,
        handles: Sequence[Any] | None = None,
        obstacle: str = "",
    ) -> Graph:
        """`handles` has one entry per storage."""
        inputs = tuple(sorted(self._inputs.values(), key=lambda node: node.op == "parameter"))
        examples = tuple(self._examples[node.name] for node in inputs)
        defaults = tuple(
            example if node.op == "parameter" else handles and handles[self.memories[node.name]]
            for node, example in zip(inputs, examples, strict=True)
        )
        pinned = frozenset(self.pinned.values())
        return Graph(
            name,
            (*inputs, *self._nodes.values()),
            tuple(node.name for node in inputs),
            (),
            tuple(self._writes.items()),
            self._constants,
            examples,
            RecordedSignature(inputs, defaults, frozenset(self._writes), pinned, obstacle, queue),
            temporaries,
            device,
        )


def _analysed(call: Call) -> tuple[Analysis | None, str]:
    try:
        return analyse_call(call), ""
    except UnanalysableError as error:
        return None, str(error)
