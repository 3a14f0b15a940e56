"""Lowered values as the statements of a kernel that a user could have written."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...frontends.opencl import syntax as c
from ...frontends.opencl.types import INT, LONG, UINT, ULONG, VOID, Pointer, Scalar, scalar_of
from ...graph.graph import Graph
from ...graph.node import DType, Node, Origin
from ..builder import BOOL, closure
from ..index import Index, Var, constant
from ..ir import Block, Branch, Let, Value
from ..passes import BLOCK
from ..scope import Scope
from .array_indices import Indices, index_type

_HALF, _UINT8, _UINT16 = np.dtype(np.float16), np.dtype(np.uint8), np.dtype(np.uint16)


def register_type(dtype: DType) -> Scalar:
    """A bool is an `int` that is 0 or 1, and float16 a `float` that holds a half-precision value."""
    return INT if dtype == BOOL else Scalar("float") if dtype == _HALF else scalar_of(dtype)


def identifier(node: str) -> str:
    text = "_".join(re.findall("[A-Za-z0-9]+", node))[-48:]
    return text if text[:1].isalpha() else f"n{text}"


def pointer_to(node: Node, *, const: bool) -> c.Variable:
    element = scalar_of(_UINT8 if node.dtype == BOOL else node.dtype)
    return c.Variable(identifier(node.name), Pointer(element, "global", const))


def by_value(node: Node) -> c.Variable:
    """It takes the bytes of the node's dtype, though OpenCL has no argument of type `bool` or `half`."""
    passed = _UINT8 if node.dtype == BOOL else _UINT16 if node.dtype == _HALF else node.dtype
    return c.Variable(identifier(node.name), scalar_of(passed), const=True)


def _name(variable: c.Variable, origin: Origin | None = None) -> c.Name:
    return c.Name(variable.type, variable, origin=origin)


def _literal(number: object, dtype: DType) -> c.Literal:
    value = dtype.type(number)
    return c.Literal(register_type(dtype), float(value) if dtype.kind == "f" else int(value))


def _assign(variable: c.Variable, value: c.Expression, origin: Origin | None) -> c.Statement:
    return c.Evaluate(c.Assign(variable.type, "", _name(variable), value, origin=origin), origin=origin)


class Body:
    """Work-item `item` computes `result`, and stores it in element `item` of `root`."""

    def __init__(
        self, graph: Graph, root: Node, item: Var, result: Value, parameters: Mapping[str, c.Variable]
    ) -> None:
        self._graph, self._root, self._item, self._result = graph, root, item, result
        self._parameters = parameters
        self._values = closure([result])
        self._held: dict[Value, c.Variable] = {}
        self._first_reader = {need: value.node for value in self._values[::-1] for need in value.needs}
        indices = [value.index for value in self._values if value.index is not None]
        # A loop's counter passes the end of its row by less than the row's length.
        counters = [constant(2 * v.detail.extent) for v in self._values if v.op == "reduce"]
        self._indices = Indices(index_type([item.index + 1, *indices, *counters]), self._read)

    def write(self, columns: Mapping[int, Var]) -> c.Block:
        """`columns` has the variable that runs along the rows of each length."""
        indices, origin = self._indices, self._root.origin
        own = c.Builtin(ULONG, "get_global_id", (c.Literal(UINT, 0),))
        indices.variables[self._item] = self._declare("i", c.Cast(indices.type, own), origin)
        for value in self._values:
            if value.op == "scalar":
                self._held[value] = self._scalar(value)
        scope = Scope()
        for value in self._values:
            if value.op == "reduce":
                self._reduce(value, columns[value.detail.extent], scope)
        self._statements(scope.compute([self._result]))
        self._add(c.Evaluate(self._store(), origin=origin))
        return c.Block(tuple(indices.statements), origin=origin)

    def _add(self, statement: c.Statement) -> None:
        self._indices.statements.append(statement)

    def _declare(self, name: str, initial: c.Expression, origin: Origin | None) -> c.Variable:
        variable = c.Variable(name, initial.type, const=True)
        self._add(c.Declare(variable, initial, origin=origin))
        return variable

    def _origin(self, value: Value) -> Origin | None:
        """A load belongs to the line that reads, not to the one that made the array."""
        node = self._first_reader.get(value, self._root.name) if value.op == "load" else value.node
        return self._graph[node].origin or self._root.origin

    def _read(self, value: Value) -> c.Expression:
        if value.op == "literal":
            return _literal(value.detail, value.dtype)
        if value.op == "test" and value.index is not None:
            return self._indices.test(value.index)
        return _name(self._held[value])

    def _scalar(self, value: Value) -> c.Variable:
        given = self._parameters[value.detail]
        if value.dtype == BOOL:
            return self._declare(f"{given.name}_val", c.Cast(INT, _name(given)), None)
        if value.dtype == _HALF:
            widened = c.Operation(register_type(_HALF), "from_half_bits", (_name(given),), (_UINT16,), _HALF)
            return self._declare(f"{given.name}_val", widened, None)
        return given

    def _statements(self, block: Block) -> None:
        for statement in block:
            assert isinstance(statement, Let | Branch)
            value = statement.value
            if isinstance(statement, Branch):
                self._branch(statement)
            elif value.op != "test":
                name = identifier(value.node) + ("_val" if value.op == "load" else "")
                self._held[value] = self._declare(name, self._expression(value), self._origin(value))

    def _branch(self, branch: Branch) -> None:
        value, origin = branch.value, self._origin(branch.value)
        chosen = self._held[value] = c.Variable(identifier(value.node), register_type(value.dtype))
        test, arms = self._read(value.args[0]), []
        for block, result in zip((branch.then, branch.otherwise), value.args[1:], strict=True):
            with self._indices.block() as arm:
                self._statements(block)
                self._add(_assign(chosen, self._read(result), origin))
            arms.append(c.Block(tuple(arm), origin=origin))
        self._add(c.Declare(chosen, origin=origin))
        self._add(c.If(test, *arms, origin=origin))

    def _expression(self, value: Value) -> c.Expression:
        kind, origin = register_type(value.dtype), self._origin(value)
        if value.index is not None:
            if value.op == "load":
                return self._load(value, value.index)
            return c.Cast(LONG, self._indices(value.index), origin=origin)
        arguments = tuple(map(self._read, value.args))
        if value.op == "choose":
            return c.Conditional(kind, *arguments, origin=origin)
        dtypes = tuple(argument.dtype for argument in value.args)
        return c.Operation(kind, value.op, arguments, dtypes, value.dtype, origin=origin)

    def _load(self, value: Value, index: Index) -> c.Expression:
        origin, at = self._origin(value), self._indices(index)
        pointer = _name(self._parameters[value.detail.name], origin)
        if value.dtype == _HALF:
            arguments = c.Cast(ULONG, at, implicit=True), pointer
            return c.Builtin(register_type(_HALF), "vload_half", arguments, origin=origin)
        if value.dtype == BOOL:
            byte = c.Cast(INT, c.Element(scalar_of(_UINT8), pointer, at, origin=origin), implicit=True)
            return c.Binary(INT, "!=", byte, c.Literal(INT, 0), origin=origin)
        return c.Element(scalar_of(value.dtype), pointer, at, origin=origin)

    def _store(self) -> c.Expression:
        root, origin = self._root, self._root.origin
        pointer, value = _name(self._parameters[root.name], origin), self._read(self._result)
        at = _name(self._indices.variables[self._item])
        if root.dtype == _HALF:
            arguments = value, c.Cast(ULONG, at, implicit=True), pointer
            return c.Builtin(VOID, "vstore_half", arguments, origin=origin)
        if root.dtype == BOOL:
            value = c.Cast(scalar_of(_UINT8), value)
        return c.Assign(
            value.type, "", c.Element(value.type, pointer, at, origin=origin), value, origin=origin
        )

    def _reduce(self, value: Value, column: Var, scope: Scope) -> None:
        self._statements(scope.hoist(value.args, [column]))
        steps = [1]
        # As in the `rows` schedule, a long sum is a sum of blocks, so that its error grows slowly.
        while value.detail.combine == "add" and value.dtype.kind == "f" and steps[0] * BLOCK <= column.high:
            steps.insert(0, steps[0] * BLOCK)
        self._held[value] = self._loops(value, column, scope.child().compute(value.args), steps, None)
        scope.known.add(value)

    def _loops(
        self, value: Value, column: Var, term: Block, steps: Sequence[int], outer: c.Variable | None
    ) -> c.Variable:
        """A loop for each of `steps`, over the block that starts at `outer`; and its total."""
        indices, origin, reduction = self._indices, self._origin(value), value.detail
        kind, step = indices.type, steps[0]
        total = c.Variable(identifier(value.node), register_type(value.dtype))
        counter = c.Variable("col" if step == 1 else "block", kind)
        with indices.block() as body:
            if step == 1:
                indices.variables[column] = counter
                self._statements(term)
                part = self._read(value.args[0])
            else:
                part = _name(self._loops(value, column, term, steps[1:], counter))
            dtypes = value.dtype, value.dtype
            both = c.Operation(total.type, reduction.combine, (_name(total), part), dtypes, value.dtype)
            self._add(_assign(total, both, origin))
        stop = indices.number(reduction.extent)
        if outer is not None:
            end = c.Binary(kind, "+", _name(outer), indices.number(step * BLOCK))
            stop = c.Builtin(kind, "min", (end, stop)) if reduction.extent % (step * BLOCK) else end
        start = c.Declare(counter, indices.number(0) if outer is None else _name(outer), origin=origin)
        test = c.Binary(INT, "<", _name(counter), stop)
        advance = c.Assign(kind, "+", _name(counter), indices.number(step))
        self._add(c.Declare(total, _literal(reduction.identity, value.dtype), origin=origin))
        self._add(c.Loop((start,), test, advance, c.Block(tuple(body), origin=origin), origin=origin))
        return total
