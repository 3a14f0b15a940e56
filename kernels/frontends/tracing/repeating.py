"""`repeat` inside a trace: the step runs once, on stand-ins for the state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import Error
from ...graph import trees
from ...graph.loops import step_count
from ...graph.node import DType, Shape
from . import layout, pairs, values
from .exchanges import stored_by
from .interception import seen_by_tracing
from .operands import as_tracer, converted
from .outputs import exclusive
from .recorder import Body, Value, current, refusal, scope
from .scalars import HostScalar, is_scalar
from .stand_in import StandIn
from .tracer import Tracer

_MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class _Form:
    """What an item of the state is at the start of every step."""

    shape: Shape
    dtype: DType
    host_type: type | None = None
    """Of a scalar that the host carries."""
    is_scalar: bool = False
    is_plain: bool = True
    """Whether it lies in C order."""

    def __str__(self) -> str:
        return self.host_type.__name__ if self.host_type else f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class _Item:
    path: str
    given: Any
    form: _Form | None
    """None for a setting, such as a string, which must stay as it is."""
    stand_in: Any = None


def repeat(step: Callable[[Any], Any], state: Any, n: Any) -> Any:
    """If a step turns a scalar into one of another type, as `0 + x.sum()` does, it is traced again."""
    count = _count(n)
    items: list[_Item] = []

    def leaf(given: Any, path: str) -> _Item:
        items.append(_Item(path, given, _form(given)))
        return items[-1]

    tree = trees.describe(state, "state", leaf)
    carried = [item for item in items if item.form]
    for _ in range(_MAX_ATTEMPTS):
        if _attempt(step, tree, carried, count):
            return trees.build(tree, lambda item: item.stand_in if item.form else item.given)
    raise refusal("The types of the state change at every step.", "Start with the types that a step returns.")


def _count(n: Any) -> Value:
    if isinstance(n, HostScalar):
        step_count(n.example)
        return n.read()
    if isinstance(n, StandIn):
        if not n.is_knowable:
            raise refusal(
                "The number of steps depends on the data in an array.",
                "Pass it as a Python integer, or take the most that is needed and choose with np.where.",
            )
        n = n.concrete()
    return values.literal(step_count(n))


def _form(item: Any) -> _Form | None:
    if isinstance(item, HostScalar) or is_scalar(item):
        example = item.example if isinstance(item, HostScalar) else item
        return _Form((), values.scalar_dtype(example), type(example))
    if not isinstance(item, StandIn | np.ndarray | np.generic | complex):
        return None
    array = as_tracer(item)
    is_plain = array.layout is not None and layout.is_dense(array.shape, array.layout, array.itemsize)
    return _Form(array.shape, array.dtype, None, array.is_scalar, is_plain)


def _attempt(step: Callable[[Any], Any], tree: Any, items: Sequence[_Item], count: Value) -> bool:
    """Leaves the results in the items; or else better forms, and nodes that nothing reads."""
    recorder = current()
    forms = [item.form for item in items if item.form]
    starts = [_start(item.given, form) for item, form in zip(items, forms, strict=True)]
    firsts = [
        start if form.host_type else values.copy(start, "initial")
        for start, form in zip(starts, forms, strict=True)
    ]
    with scope("repeat"), recorder.repeating() as body:
        currents = [_carry("carried", [first], form) for first, form in zip(firsts, forms, strict=True)]
        for item, value, form in zip(items, currents, forms, strict=True):
            item.stand_in = _stand_in(value, form)
        results = _returned(step, tree)
        returned = [results[item] for item in items]
        wanted = [_next_form(*each) for each in zip(items, forms, returned, strict=True)]
        if wanted != forms:
            for item, form in zip(items, wanted, strict=True):
                item.form = form
            return False
        _require_apart(items, returned, body)
        ends = _carried_apart([_start(*each) for each in zip(returned, forms, strict=True)], forms)
        by_item = [_carried_apart([value], [form]) for value, form in zip(currents, forms, strict=True)]
        olds = [old for own in by_item for old in own]
        nexts = _nexts(olds, ends, body)
    made = recorder.values[body.start :]
    # What no step changes is not carried. A user's kernel needs it in memory of its own.
    starts = _carried_apart(firsts if any(value.op == "launch" for value in made) else starts, forms)
    fixed = {old: start for old, new, start in zip(olds, nexts, starts, strict=True) if new is old}
    for value in made if fixed else ():
        value.inputs = tuple(fixed.get(each, each) for each in value.inputs)
    following = dict(zip(olds, nexts, strict=True))

    def final(old: Value, form: _Form) -> Value:
        if old in fixed:
            return fixed[old]
        new = following[old]
        body.finals[old] = _carry("final", [fixed.get(new, new), old, count], replace(form, dtype=old.dtype))
        body.finals[old].scope = old.scope
        return body.finals[old]

    for item, form, own in zip(items, forms, by_item, strict=True):
        finals = [final(old, form) for old in own]
        item.stand_in = _stand_in(values.pair(*finals) if len(finals) == 2 else finals[0], form)
    return True


def _carried_apart(state: Sequence[Value], forms: Sequence[_Form]) -> list[Value]:
    """A loop carries a complex array as its two parts."""
    return [
        part
        for value, form in zip(state, forms, strict=True)
        for part in (pairs.parts(value) if form.dtype.kind == "c" and not form.host_type else [value])
    ]


def _start(item: Any, form: _Form) -> Value:
    if not form.host_type:
        return converted(item, form.dtype)
    if not isinstance(item, HostScalar):
        return values.literal(form.host_type(item))
    if type(item.example) is form.host_type:
        return item.read()
    if form.host_type in (int, float, complex):
        return values.host_scalar(f"builtins.{form.host_type.__name__}", [item.read()])
    return values.host_scalar("convert", [item.read()], form.dtype)


def _carry(op: str, inputs: list[Value], form: _Form) -> Value:
    kind = form.host_type
    return current().add(
        f"{op}_scalar" if kind else op,
        inputs,
        form.shape,
        form.dtype,
        stem=op,
        example=kind(1) if kind else None,
    )


def _stand_in(value: Value, form: _Form) -> Any:
    if form.host_type:
        return HostScalar(value)
    array = Tracer.holding(value, range(value.ndim) if form.is_plain else None)
    array.is_scalar = form.is_scalar
    return array


def _returned(step: Callable[[Any], Any], tree: Any) -> dict[_Item, Any]:
    """What the step leaves in the place of each item."""
    with stored_by(step, current().package) as changed:
        result = seen_by_tracing(step)(
            trees.build(tree, lambda item: item.stand_in if item.form else item.given)
        )
    if changed:
        raise refusal(
            f"The step of a repeat stores a traced value in {changed[0]}, which only one step would do.",
            "Make it a part of the state, and return its new value.",
        )
    found, pending = {}, [("state", tree, result)]
    while pending:
        path, old, new = pending.pop()
        if isinstance(old, _Item):
            if trees.split(new) or (old.form is None and not _is_same_setting(old.given, new)):
                raise _other_form(path, _shown(old.given), _shown(new))
            found[old] = new
            continue
        parts = trees.split(new)
        is_alike = type(new) is old.kind or {type(new), old.kind} == {tuple, list}
        if parts is None or not is_alike or set(parts[0]) != set(old.keys):
            raise _other_form(path, f"a {old.kind.__name__} of {list(old.keys)}", _shown(new))
        by_key = dict(zip(*parts, strict=True))
        pending += (
            (trees.extend(path, k), c, by_key[k]) for k, c in zip(old.keys, old.children, strict=True)
        )
    return found


def _is_same_setting(old: Any, new: Any) -> bool:
    return new is old or (isinstance(old, str | bytes) and type(new) is type(old) and new == old)


def _shown(item: Any) -> str:
    if parts := trees.split(item):
        return f"a {type(item).__name__} of {list(parts[0])}"
    return str(_form(item) or repr(item))


def _other_form(path: str, old: object, new: object) -> Error:
    return refusal(
        f"`{path}` is {old} before a step of a repeat, and {new} after it.",
        "Return the new state in the form of the old one, with the same shapes and dtypes (use astype).",
    )


def _next_form(item: _Item, old: _Form, result: Any) -> _Form:
    """A scalar may start with a lesser type than it goes on with."""
    new = _form(result)
    if new is None or new.shape != old.shape:
        raise _other_form(item.path, old, _shown(result))
    if not old.host_type:
        # A number in place of a 0-d array is converted; `np.result_type` takes Python's as weak.
        dtype = np.result_type(old.dtype, new.host_type(0)) if new.host_type else new.dtype
        if dtype != old.dtype:
            raise _other_form(item.path, old, new)
        return _Form(old.shape, old.dtype, None, old.is_scalar, old.is_plain and new.is_plain)
    is_weak = not issubclass(old.host_type, np.generic)
    if not np.can_cast(old.dtype, new.dtype, "same_kind" if is_weak else "safe") and not (
        old.host_type is int and new.dtype.kind == "u"
    ):
        raise _other_form(item.path, old, new)
    return new


def _require_apart(items: Sequence[_Item], returned: Sequence[Any], body: Body) -> None:
    """In NumPy, the next step's writes to an array that is also something else would show there."""
    arrays = {
        item: as_tracer(new).storage
        for item, new in zip(items, returned, strict=True)
        if isinstance(item.stand_in, Tracer)
    }
    heirs = {id(item.stand_in.storage): item for item in arrays}
    written = [item for item in arrays if item.stand_in.storage.version]
    for item in written:
        storage = arrays[item]
        shared = sum(other is storage for other in arrays.values()) > 1
        if shared or storage.closed_over or storage.body is not body:
            raise refusal(
                f"The step of a repeat returns in `{item.path}` an array that is also held elsewhere, and "
                "a later step changes it in place.",
                "Return a copy of it.",
            )
        if (heir := heirs.get(id(storage))) and heir not in written:
            written.append(heir)


def _nexts(currents: list[Value], results: list[Value], body: Body) -> list[Value]:
    """An array that only changes places keeps its buffer, if a new one is at the end of that line."""
    leaves = {old: new for old, new in zip(currents, results, strict=True) if old.op == "carried"}
    taken: set[Value] = set()
    found = []
    for old, new in zip(currents, results, strict=True):
        if old not in leaves or new is old:
            found.append(new)
            continue
        line = [old]
        while leaves[line[-1]] in leaves and leaves[line[-1]] not in line:
            line.append(leaves[line[-1]])
        if new in leaves and new not in taken and leaves[line[-1]] not in leaves:
            taken.add(new)
        else:
            if (behind := new.behind_reshapes()).body is not body:
                taken.add(behind)
            new = exclusive(new, taken, old.origin)
        found.append(new)
    return found
