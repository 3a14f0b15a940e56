"""What OpenCL's built-in functions do to memory, to integers and to the count of flops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ....graph.ops import ELEMENTWISE
from ..syntax import Builtin
from ..types import LONG, ULONG, Array, Pointer, Special, Type, Vector
from .formulas import ZERO, Term
from .integer_functions import of_integers
from .integers import converted, flag
from .ledger import Barrier, Touch
from .memory import ADDRESS_AS_DATA, Place, load, moved, store, targets, touch
from .operators import truth
from .run import FAR, Run
from .terms import choice, is_zero, nonnegative, term_of
from .values import (
    Address,
    Unknown,
    Value,
    is_float,
    is_integer,
    lanes_of,
    points_to_argument,
    varies,
)

GROUP_QUERIES = frozenset(
    {"get_local_id", "get_group_id", "get_local_size", "get_num_groups"}
    | {"get_enqueued_local_size", "get_local_linear_id"}
)
GLOBAL_QUERIES = frozenset(
    {"get_global_id", "get_global_size", "get_global_offset", "get_global_linear_id", "get_work_dim"}
)
_SECOND_RESULTS = frozenset({"sincos", "frexp", "modf", "fract", "remquo", "lgamma_r"})
_ATOMICS = frozenset(
    {"add", "sub", "xchg", "inc", "dec", "cmpxchg", "min", "max", "and", "or", "xor"}
    | {f"fetch_{name}" for name in ("add", "sub", "min", "max", "and", "or", "xor")}
    | {"exchange"}
)

_NUMPY_NAMES = {
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{"pow": "power", "powr": "power", "pown": "power", "rootn": "power", "exp10": "exp", "clamp": "clip"},
    **{"sinpi": "sin", "cospi": "cos", "tanpi": "tan", "remquo": "remainder", "recip": "reciprocal"},
    **{f"{name}pi": f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2")},
}
_FLOPS = {"fma": 2, "mad": 2, "mix": 3, "smoothstep": 8, "rsqrt": 2, "sincos": 40, "erf": 25, "erfc": 25}
_FLOPS |= {"tgamma": 40, "lgamma": 40, "lgamma_r": 40, "dot": 2, "cross": 3, "length": 2, "distance": 3}
_FLOPS |= {"normalize": 3, "select": 0, "bitselect": 0, "shuffle": 0, "shuffle2": 0, "nan": 0}


def is_collective(name: str) -> bool:
    """Whether all the work-items of a group must call a function together."""
    return name in ("barrier", "wait_group_events") or name.startswith(("work_group_", "async_work_group_"))


def call(run: Run, site: Builtin, values: Sequence[Value]) -> Value:
    name, kinds = site.name, [argument.type for argument in site.arguments]
    if name in GROUP_QUERIES or name in GLOBAL_QUERIES:
        return _query(run, name, values)
    if is_collective(name):
        run.ledger.barriers.append(Barrier(run.state.path, run.turns, run.origin))
        if name.startswith("async_"):
            _copy(run, site, values)
        is_shared = name.startswith(("work_group_all", "work_group_any", "work_group_br", "work_group_re"))
        return run.unknown(site.type, not is_shared)
    if any(isinstance(kind, Special) and kind.is_image for kind in kinds):
        return _of_image(run, site, values)
    if name == "printf":
        if any(map(points_to_argument, values)):
            run.refuse(ADDRESS_AS_DATA)
        run.ledger.has_effects = True
        return run.unknown(site.type, True)
    if any(isinstance(kind, Pointer) for kind in kinds):
        return _through_pointer(run, site, values)
    flops = _flops(site)
    run.spend(flops, max(flops // lanes_of(site.type), 1))
    if values and (known := of_integers(run, site, values)) is not None:
        return known
    if name.startswith("is") and is_integer(site.type):
        return flag(truth(run, Unknown(varies(*values))))
    return run.unknown(site.type, not values or varies(*values))


def _flops(site: Builtin) -> int:
    lanes = [lanes_of(argument.type) for argument in site.arguments if is_float(argument.type)]
    if not lanes or site.name.startswith(("as_", "convert_")):
        return 0
    name = site.name.removeprefix("native_").removeprefix("half_").removeprefix("fast_")
    name = _NUMPY_NAMES.get(name, name)
    return max(lanes) * (ELEMENTWISE[name].flops if name in ELEMENTWISE else _FLOPS.get(name, 1))


def _query(run: Run, name: str, values: Sequence[Value]) -> Term:
    items = run.range
    local = items.local or items.size
    if name == "get_work_dim":
        return Term(items.dimensions)
    if name.endswith("linear_id"):
        (x, y, z), sizes = (run.ids, items.size) if "global" in name else (run.local_ids, local)
        return x + (y + z * sizes[1]) * sizes[0]
    answers: dict[str, Sequence[Term | int]] = {
        "get_global_id": [own + offset for own, offset in zip(run.ids, items.offset, strict=True)],
        "get_global_size": items.size,
        "get_global_offset": items.offset,
        "get_local_id": run.local_ids,
        "get_group_id": run.group_ids,
        "get_num_groups": [size // own for size, own in zip(items.size, local, strict=True)],
    }
    axis = run.number(values[0], ULONG)
    found = Term(int(name.endswith(("size", "groups"))))
    for at, answer in enumerate(answers.get(name, local)):
        found = choice(is_zero(axis - at), ZERO + answer, found)
    return found


def _of_image(run: Run, site: Builtin, values: Sequence[Value]) -> Value:
    if not site.name.startswith("get_image_"):
        if not site.name.startswith(("read_image", "write_image")) or not isinstance(values[0], Address):
            run.refuse(f"it is not known what `{site.name}` does to which image")
        kind: Literal["read", "write"] = "read" if site.name.startswith("read") else "write"
        for base in values[0].bases:
            assert isinstance(base, int)
            run.ledger.touches.append(
                Touch(run.state.path, run.turns, base, kind, site, ZERO, 1, False, False)
            )
    run.spend()
    return run.unknown(site.type, varies(*values))


def _through_pointer(run: Run, site: Builtin, values: Sequence[Value]) -> Value:
    name = site.name
    at, pointer = next((n, a.type) for n, a in enumerate(site.arguments) if isinstance(a.type, Pointer))
    place = Place(values[at], pointer.target, site, pointer)
    if name == "prefetch":
        return Unknown(True)
    if name.startswith(("vload", "vstore")) and at == (1 if name.startswith("vload") else 2):
        moving = site.type if at == 1 else site.arguments[0].type
        count, index = lanes_of(moving), site.arguments[at - 1].type
        assert is_integer(index)
        step = 4 if count == 3 and name.startswith(("vloada", "vstorea")) else count
        steps = converted(run, run.number(values[at - 1], index), index, LONG)
        kind: Type = Array(pointer.target, count) if isinstance(moving, Vector) else pointer.target
        place = Place(moved(values[at], steps * (step * pointer.target.size)), kind, site, pointer)
        if at == 1:
            return load(run, place)
        store(run, place, values[0])
        return Unknown(True)
    if name in _SECOND_RESULTS:
        run.spend(_flops(site))
        store(run, place, run.unknown(place.type, varies(*values[:at])))
        return run.unknown(site.type, varies(*values[:at]))
    operation = name.removeprefix("atomic_").removeprefix("atom_").removesuffix("_explicit")
    if not name.startswith("atom") or operation not in _ATOMICS:
        run.refuse(f"it is not known what `{name}` does with its pointer")
    run.spend(operations=8)
    touch(run, place, "read")
    store(run, place, run.unknown(place.type, True), sure=operation != "cmpxchg")
    run.ledger.has_effects |= points_to_argument(values[at])
    return run.unknown(site.type, True)


def _copy(run: Run, site: Builtin, values: Sequence[Value]) -> None:
    """Any work-item of the group may be the one that moves an element of an asynchronous copy."""
    if site.name not in ("async_work_group_copy", "async_work_group_strided_copy"):
        run.refuse(f"it is not known what `{site.name}` does with its pointers")
    count = run.number(values[2], ULONG)
    element = term_of(run.symbol("turn", 0, min(max(count.high - 1, 0), FAR), False))
    stride = run.number(values[3], ULONG) if "strided" in site.name else Term(1)
    steps = element * stride.constant if not stride.parts else run.guess(0, FAR, stride, element)
    kinds: tuple[Literal["read", "write"], ...] = ("write", "read")
    for at, kind in enumerate(kinds):
        pointer = site.arguments[at].type
        assert isinstance(pointer, Pointer)
        place = Place(moved(values[at], steps * pointer.target.size), pointer.target, site, pointer)
        if targets(run, place).bases:
            touch(run, place, kind, nonnegative(count - element - 1), sure=False)
