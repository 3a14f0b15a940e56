"""Runs a model's nodes in order. What is known folds, and the rest is recorded."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from ...errors import Error, ModelError, UnsupportedModelError
from ...graph.kinds import SOURCES, VIEWS
from ...graph.node import Origin
from ..tracing.recorder import NODE_LIMIT, Recorder, Value
from ..tracing.scopes import Scope
from ..tracing.tracer import Tracer
from . import naming, support
from .files import Model
from .folding import Folding
from .naming import plain
from .table import OPERATORS, Array, NotKnown, Unsupported, required

_MAX_NESTING = 32
_LOST: Any = object()
"""The result of a node that is not supported. The walk goes on, so that one message names all such nodes."""
_FAULTS = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, MemoryError, Error)


@dataclass(frozen=True)
class _Frame:
    """A graph, a branch or a call of a function."""

    values: ChainMap[str, Any]
    """By name: an array, or an initializer that has not been read yet."""
    opset: int
    path: tuple[str, ...] = ()
    attributes: Mapping[str, onnx.AttributeProto] | None = None
    """Those of the function's call."""
    depth: int = 0


class NeedsInputs(Exception):
    """The walk cannot go on unless these inputs of the model are known."""

    def __init__(self, value: Value, place: str) -> None:
        self.value, self.place = value, place


class Walk:
    def __init__(self, model: Model, recorder: Recorder) -> None:
        self._model, self._recorder = model, recorder
        self._functions = support.local_functions(model.proto)
        self._scopes: dict[tuple[str, ...], Scope] = {(): Scope("", None)}
        self._unsupported: Counter[str] = Counter()
        self._count, self._folding, self._is_survey = 0, Folding(), False
        self.operations: list[tuple[str, list[Value]]] = []
        """Each node's operator, with the kernel nodes that it made."""
        recorder.place, recorder.call_depth = (self._scopes[()], None), 1

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The model's outputs."""
        proto = self._model.proto
        with np.errstate(all="ignore"):
            outputs = self._graph(proto.graph, _Frame(ChainMap(), support.standard_opset(proto)), inputs)
        if self._unsupported:
            raise support.unsupported(self._model.label, self._unsupported)
        self._recorder.place = self._scopes[()], None
        return outputs

    def survey(self, inputs: Mapping[str, Array]) -> Counter[str]:
        """What else is refused in a model that is known to have obstacles. Inputs may be left out."""
        graph, self._is_survey = self._model.proto.graph, True
        missing = {each.name for each in graph.input} - {each.name for each in graph.initializer}
        try:
            self.run({**dict.fromkeys(missing, _LOST), **inputs})
        except UnsupportedModelError as error:
            return self._unsupported | Counter(error.operators)
        except ModelError:
            pass  # The obstacles are reported first.
        return self._unsupported

    def _graph(self, graph: onnx.GraphProto, frame: _Frame, inputs: Mapping[str, Array]) -> list[Array]:
        if graph.sparse_initializer:
            raise support.unsupported(self._model.label, {"sparse initializers": 1})
        frame.values.update({**{tensor.name: tensor for tensor in graph.initializer}, **inputs})
        return self._body(graph.node, frame, [output.name for output in graph.output])

    def _body(self, nodes: Iterable[onnx.NodeProto], frame: _Frame, outputs: Sequence[str]) -> list[Array]:
        if frame.depth > _MAX_NESTING:
            raise ModelError(
                f"{self._model.label} nests functions or branches more than {_MAX_NESTING} deep."
            )
        for node in nodes:
            self._count += 1
            if self._count > NODE_LIMIT:
                raise ModelError(f"{self._model.label} has more than {NODE_LIMIT:,} nodes, the limit.")
            inputs = [self._value(frame, name) if name else None for name in node.input]
            results = self._node(node, inputs, frame)
            for name, result in zip(node.output, results, strict=False):
                if name and name in frame.values.maps[0]:
                    raise ModelError(f"{self._model.label} is not valid: it defines {plain(name)!r} twice.")
                frame.values[name] = result
        return [self._value(frame, name) for name in outputs]

    def _value(self, frame: _Frame, name: str) -> Array:
        if name not in frame.values:
            raise ModelError(
                f"{self._model.label} is not valid: nothing makes {plain(name)!r} before it is used."
            )
        if isinstance(found := frame.values[name], onnx.TensorProto):
            try:
                found = self._array(found)
            except Unsupported as error:
                self._unsupported[f"weights of {error}"], found = 1, _LOST
            except (ValueError, TypeError, MemoryError) as error:
                raise ModelError(f"{self._model.label} has a bad tensor {plain(name)!r}: {error}.") from None
            frame.values[name] = found
        return found

    def _node(self, node: onnx.NodeProto, inputs: list[Array], frame: _Frame) -> Sequence[Array]:
        attributes = {each.name: each for each in node.attribute if not each.ref_attr_name}
        for each in node.attribute:
            if each.ref_attr_name in (given := frame.attributes or {}):
                attributes[each.name] = given[each.ref_attr_name]
        if function := self._functions.get(support.key_of(node)):
            return self._call(node, function, inputs, attributes, frame)
        lost = [_LOST] * len(node.output)
        if self._is_survey and support.obstacle(node, frame.opset):
            return lost
        try:
            if any(each is _LOST for each in inputs):
                self._probe(node, inputs, attributes, frame)
                return lost
            support.check_node(node.op_type, frame.opset, inputs, attributes)
            if node.op_type == "If":
                branch = attributes["then_branch" if required(inputs[0]).item() else "else_branch"].g
                return self._graph(
                    branch, replace(frame, values=frame.values.new_child(), depth=frame.depth + 1), {}
                )
            return self._operation(node, inputs, attributes, frame)
        except Unsupported as error:
            self._unsupported[f"{node.op_type} with {plain(str(error))}"] += 1
            return lost
        except NotKnown as error:
            if self._is_survey:
                return lost
            raise NeedsInputs(error.value, _described(node)) from None
        except ModelError:
            raise
        except _FAULTS as error:
            shown = ", ".join(map(_summary, inputs[:8]))
            reason = plain(str(error).partition("\n")[0], 300).rstrip(". ") or type(error).__name__
            raise ModelError(
                f"{self._model.label} fails at {_described(node)}, whose inputs are ({shown}): {reason}."
            ) from error

    def _probe(
        self, node: onnx.NodeProto, inputs: list[Array], attributes: Mapping[str, Any], frame: _Frame
    ) -> None:
        """Raises Unsupported if a node's settings are refused, whatever its lost inputs would have held."""
        if node.op_type != "If":
            with suppress(NotKnown, *_FAULTS):
                blank = Tracer.holding(self._recorder.add("input", (), (1, 1), np.dtype(np.float32)), (0, 1))
                self._operation(node, [blank if one is _LOST else one for one in inputs], attributes, frame)

    def _call(
        self,
        node: onnx.NodeProto,
        function: onnx.FunctionProto,
        inputs: list[Array],
        attributes: Mapping[str, onnx.AttributeProto],
        frame: _Frame,
    ) -> list[Array]:
        inner = _Frame(
            ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))),
            support.standard_opset(function, frame.opset),
            naming.nested(frame.path, naming.module_path(node)),
            {**{each.name: each for each in function.attribute_proto}, **attributes},
            frame.depth + 1,
        )
        return self._body(function.node, inner, function.output)

    def _operation(
        self, node: onnx.NodeProto, inputs: list[Array], attributes: Mapping[str, Any], frame: _Frame
    ) -> list[Array]:
        row, recorder = OPERATORS[node.op_type], self._recorder
        options = {name: self._attribute(each) for name, each in attributes.items()}
        named = max((place for place, name in enumerate(node.output, 1) if name), default=1)
        context = {"opset": frame.opset, "outputs": len(node.output), "named_outputs": named}
        options |= {name: value for name, value in context.items() if name in row.keywords}
        origin = Origin(self._model.label, self._count, f"{node.op_type} {plain(node.name, 200)}".strip())
        recorder.place = self._scope(naming.nested(frame.path, naming.module_path(node))), origin
        first = len(recorder.values)
        results = self._folding.apply(node.op_type, inputs, options)
        if any(node.output[len(results) :]):
            raise Unsupported(f"{len(node.output)} outputs")
        made = [each for each in recorder.values[first:] if each.op not in SOURCES and each.op not in VIEWS]
        self.operations.append((node.op_type, made))
        return results

    def _array(self, tensor: onnx.TensorProto) -> Array:
        self._folding.note_weight(array := self._model.array(tensor))
        return array

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        if attribute.type == attribute.TENSOR:
            return self._array(attribute.t)
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    def _scope(self, path: tuple[str, ...]) -> Scope:
        for depth in range(1, len(path) + 1):
            if path[:depth] not in self._scopes:
                self._scopes[path[:depth]] = Scope(path[depth - 1], self._scopes[path[: depth - 1]])
        return self._scopes[path]


def _described(node: onnx.NodeProto) -> str:
    return f"the {node.op_type} node {plain(node.name or next(iter(node.output), ''), 200)!r}"


def _summary(value: Array) -> str:
    if value is None or type(value) is list:
        return "none" if value is None else "a sequence"
    return f"{value.dtype}{list(value.shape)}"
