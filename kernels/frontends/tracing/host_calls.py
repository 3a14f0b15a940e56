"""Records a call of a Python function as a `host_call` node, and a `returned` node for each result."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import TraceError
from ...graph import trees
from ...graph.host_calls import Form, HostCall, Operand, Target, invoke
from ...graph.interleaved import part_dtype
from ...graph.sharing import is_device_array
from . import pairs, values
from .closures import closed_over, keep_rebound
from .examples import Examples, Launcher
from .exchanges import unexchanged
from .operands import as_tracer
from .recorder import DTYPES, Value, current, refusal, require_outside_steps, require_supported, suspended
from .scalars import HostScalar
from .stand_in import StandIn
from .tables import Table
from .tracer import Tracer


def record_host_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], launch: Launcher
) -> Any:
    recorder, function = current(), unexchanged(function)
    name, inputs = _name(function), list[Value]()
    arguments = trees.describe((tuple(args), dict(kwargs)), "", lambda item, _: _argument(item, inputs))
    require_outside_steps(inputs)
    with suspended():
        operands = Examples(recorder, launch).of(inputs)
    returned = _run_on_examples(name, function, arguments, operands)

    forms: list[Form] = []
    arrays: list[Any] = []

    def leaf(item: Any, path: str) -> tuple[int, bool]:
        arrays.append(array := _result(name, item, path))
        forms.append(Form(path, array.shape, array.dtype))
        return len(forms) - 1, not isinstance(item, np.ndarray)

    tree = trees.describe(returned, "result", leaf)
    if not forms:
        raise _no_array(name, "result", returned)
    call = HostCall(name, Target(function, arguments), tuple(each.dtype for each in inputs), tuple(forms))
    stem = "host_" + (re.sub(r"\W", "", name.rpartition(".")[2], flags=re.ASCII) or "call")
    node = recorder.add("host_call", inputs, (), np.dtype(np.uint8), {"call": call}, stem=stem)
    node.from_arrays, recorder.examples[node] = True, arrays
    recorder.at_end.append(partial(keep_rebound, call, function, arguments, closed_over(function)))
    return trees.build(tree, lambda found: _returned(node, forms[found[0]], *found))


def _name(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    own = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    return f"{getattr(function, '__module__', None) or ''}.{own}".lstrip(".")


def _argument(item: Any, inputs: list[Value]) -> Any:
    """An `Operand`, whose value is added to `inputs`; or the item, if it is the same in every call."""
    if isinstance(item, HostScalar):
        inputs.append(item.read())
        return Operand(len(inputs) - 1, False)
    if isinstance(item, StandIn) or (type(item) in (np.ndarray, Table) and item.dtype in DTYPES):
        array = as_tracer(item)
        place, value = len(inputs), array.read()
        inputs += pairs.parts(value) if value.dtype.kind == "c" else [value]
        return Operand(place, not array.is_scalar, place + 1 if value.dtype.kind == "c" else None)
    if is_device_array(item):
        raise refusal(
            "fk.host_call is given a device array from outside the traced function.",
            "Pass it to the function as an argument.",
        )
    if type(item := unexchanged(item)) is np.ndarray:
        item = item.copy()
        item.flags.writeable = False
    return item


def _run_on_examples(name: str, function: Any, arguments: trees.Branch, operands: Sequence[Any]) -> Any:
    try:
        with suspended():
            return invoke(function, arguments, operands)
    except TraceError as error:
        raise _closes_over(name) from error
    except Exception as error:
        error.add_note(f"fk.host_call ran {name} on the example values, as read-only arrays.")
        raise


def _result(name: str, item: Any, path: str) -> Any:
    if isinstance(item, StandIn):
        if not item.is_known:
            raise _closes_over(name)
        item = item.concrete()
    if not isinstance(item, np.ndarray | np.generic | int | float | complex) or np.ma.isMaskedArray(item):
        raise _no_array(name, path, item)
    with suspended():
        return np.array(item)


def _closes_over(name: str) -> Exception:
    return refusal(
        f"{name}, which runs on the host, uses a traced value that is not among its arguments.",
        "Pass that value through fk.host_call, by itself or in a tuple, a list, a dict or a dataclass.",
    )


def _no_array(name: str, path: str, item: Any) -> Exception:
    return refusal(
        f"`{path}` of the host call of {name} is a {type(item).__name__}, which a graph cannot hold.",
        "Wrap the function in one that returns arrays and numbers, or tuples, lists and dicts of them.",
    )


def _returned(node: Value, form: Form, place: int, is_scalar: bool) -> Any:
    stem = f"result_{place + 1}"
    require_supported(form.dtype)

    def part(name: str) -> Value:
        attrs, own = {"place": place, "part": name}, f"{stem}.{name}" if name else stem
        return current().add("returned", [node], form.shape, part_dtype(form.dtype), attrs, stem=own)

    value = values.pair(part("real"), part("imag")) if form.dtype.kind == "c" else part("")
    return (Tracer.result if is_scalar else Tracer.holding)(value, None)
