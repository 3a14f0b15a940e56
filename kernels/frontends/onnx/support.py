"""Whether a model uses only what the table has, and whether a node follows its operator's schema."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import onnx

from ...errors import UnsupportedModelError
from . import (  # noqa: F401 - importing these modules fills the table
    attention,
    convolution,
    elementwise,
    indexing,
    norms,
    pooling,
    products,
    reductions,
    resizing,
    sequences,
    shaping,
)
from .naming import plain
from .table import ELEMENT_TYPES, NEWEST_OPSET, OLDEST_OPSET, OPERATORS, Array

SUPPORTED = frozenset({*OPERATORS, "If"})

FunctionKey = tuple[str, str, str]
_TYPE_NAMES = {
    dtype: f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"
    for number, dtype in ELEMENT_TYPES.items()
}


def standard_opset(owner: onnx.ModelProto | onnx.FunctionProto, default: int = 0) -> int:
    return next((each.version for each in owner.opset_import if each.domain in ("", "ai.onnx")), default)


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(each.domain, each.name, each.overload): each for each in model.functions}


def key_of(node: onnx.NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


@cache
def _schema(op_type: str, opset: int) -> Any:
    """None if the operator set has no such operator."""
    return (
        onnx.defs.get_schema(op_type, opset) if 0 < opset < 1000 and onnx.defs.has(op_type, opset) else None
    )


def _nodes(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, int]]:
    """Each with its opset, those of branches and of the functions that are called included."""
    functions, called = local_functions(model), set()
    pending: list[tuple[Iterable[onnx.NodeProto], int]] = [(model.graph.node, standard_opset(model))]
    while pending:
        nodes, opset = pending.pop()
        for node in nodes:
            pending += [(each.g.node, opset) for each in node.attribute if each.type == each.GRAPH]
            if (function := functions.get(key_of(node))) is None:
                yield node, opset
            elif key_of(node) not in called:
                called.add(key_of(node))
                pending.append((function.node, standard_opset(function, opset)))


def obstacle(node: onnx.NodeProto, opset: int) -> str | None:
    name = plain(node.op_type)
    if node.domain not in ("", "ai.onnx"):
        return f"{plain(node.domain)}.{name}"
    if name not in SUPPORTED or name != node.op_type:
        return name
    # What counts is the operator's own version, which may be the same in many opsets.
    schema, oldest = _schema(name, opset), _schema(name, OLDEST_OPSET)
    is_newer = opset > max(onnx.defs.onnx_opset_version(), NEWEST_OPSET)
    if (
        not schema
        or is_newer
        or not (oldest.since_version if oldest else 0) <= schema.since_version <= NEWEST_OPSET
    ):
        return f"{name} of opset {opset}"
    if name == "Cast" and (lacking := _lacking(each.i for each in node.attribute if each.name == "to")):
        return f"Cast with {lacking[0]}"
    unknown = {each.name for each in node.attribute} - OPERATORS[name].keywords if name in OPERATORS else ()
    return f"{name} with {plain(min(unknown, key=str))}" if unknown else None


def _lacking(numbers: Iterable[int]) -> list[str]:
    """Those of these element types that ONNX has and we do not."""
    lacking = set(numbers).intersection(onnx.TensorProto.DataType.values()).difference(ELEMENT_TYPES, [0])
    return [f"the type {onnx.TensorProto.DataType.Name(number).lower()}" for number in sorted(lacking)]


def obstacles(model: onnx.ModelProto) -> Counter[str]:
    """What is not supported, as far as that shows without running any node."""
    found = Counter(name for node, opset in _nodes(model) if (name := obstacle(node, opset)))
    types = [each.type for each in model.graph.input]
    found.update(f"inputs of {each}" for each in _lacking(each.tensor_type.elem_type for each in types))
    found.update(f"weights of {each}" for each in _lacking(w.data_type for w in model.graph.initializer))
    if not all(each.HasField("tensor_type") for each in types):
        found["inputs of a type that is no tensor"] = 1
    return found


def unsupported(label: str, counts: Mapping[str, int]) -> UnsupportedModelError:
    names = tuple(sorted(counts))
    listed = ", ".join(
        name + (f" ({counts[name]} nodes)" if counts[name] > 1 else "") for name in names[:200]
    )
    more = f" and {len(names) - 200} more" if len(names) > 200 else ""
    way_out = "docs/onnx.md lists the operators that can be imported."
    if any(" of opset " in name for name in names):
        way_out = (
            f"Export it with an opset from {OLDEST_OPSET} to {NEWEST_OPSET}, or use onnx.version_converter."
        )
    return UnsupportedModelError(f"{label} uses what is not supported: {listed}{more}. {way_out}", names)


@cache
def _formal_inputs(op_type: str, opset: int) -> list[tuple[str, str, frozenset[str], bool]]:
    """The name, the type variable and the types of each input, and whether it must be given."""
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    inputs = _schema(op_type, opset).inputs
    return [(each.name, each.type_str, frozenset(each.types), each.option != optional) for each in inputs]


@cache
def _formal_attributes(op_type: str, opset: int) -> dict[str, tuple[int, bool]]:
    attributes = _schema(op_type, opset).attributes
    return {name: (int(each.type), each.required) for name, each in attributes.items()}


def check_node(op_type: str, opset: int, inputs: Sequence[Array], attributes: Mapping[str, Any]) -> None:
    """Raises ValueError. NumPy would promote mixed types, where ONNX allows none."""
    schema, formal = _schema(op_type, opset), _formal_inputs(op_type, opset)
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise ValueError(f"it cannot have {len(inputs)} inputs")
    bound: dict[str, Any] = {}
    for place, array in enumerate(inputs):
        name, variable, types, is_needed = formal[min(place, len(formal) - 1)]
        if array is None:
            if is_needed:
                raise ValueError(f"its input {name} is missing")
        elif type(array) is list:
            if not any(each.startswith("seq(") for each in types):
                raise ValueError(f"its input {name} cannot be a sequence")
        elif _TYPE_NAMES[array.dtype] not in types or bound.setdefault(variable, array.dtype) != array.dtype:
            raise ValueError(f"its input {name} cannot be {array.dtype} here")
    declared = _formal_attributes(op_type, opset)
    for name, attribute in attributes.items():
        if name not in declared or attribute.type != declared[name][0]:
            raise ValueError(f"its attribute {name} is not one of opset {opset}, or has another type there")
    if missing := [name for name, (_, is_needed) in declared.items() if is_needed and name not in attributes]:
        raise ValueError(f"its attribute {missing[0]} is missing")
