"""From whatever the user passes to NumPy, to tracers and values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...graph.node import DType
from . import layout, values
from .recorder import Value, refusal, require_supported
from .scalars import HostScalar, is_scalar
from .stand_in import StandIn, call, stand_ins
from .storage import note_closed_over, write_to_real_array
from .tables import Table
from .tracer import Tracer


def as_tracer(item: Any) -> Tracer:
    """What `np.asarray` does: here a Python scalar gets a dtype."""
    if isinstance(item, Tracer):
        return item
    if isinstance(item, HostScalar):
        value = item.read()
        return Tracer.result(
            values.host_scalar("convert", [value], value.dtype) if item.is_python else value, ()
        )
    if isinstance(item, StandIn):
        item.concrete()  # a masked selection, which refuses
    if isinstance(item, list | tuple) and stand_ins(item):
        stacked: Tracer = call(np.stack, [as_tracer(each) for each in item])
        return stacked
    if isinstance(item, np.ma.MaskedArray | np.matrix):
        raise refusal(f"A {type(item).__name__} cannot be traced.", "Use plain arrays.")
    array = item.plain() if isinstance(item, Table) else np.asarray(item)
    require_supported(array.dtype)
    tracer = Tracer.of(array)
    if isinstance(item, np.ndarray):
        tracer.storage.closed_over = True
        note_closed_over(array)
    return tracer


def as_operand(item: Any) -> Any:
    """A tracer, or a real or host scalar."""
    if isinstance(item, Tracer | HostScalar) or is_scalar(item):
        return item
    return as_tracer(item)


def sample(operand: Any) -> Any:
    """What stands for an operand in `np.result_type`: its dtype, or a Python scalar, which is weak."""
    example = operand.example if isinstance(operand, HostScalar) else operand
    return type(example)(0) if type(example) in (bool, int, float, complex) else example.dtype


def value_for(operand: Any, dtype: DType) -> Value:
    """An operand of a loop in `dtype`. Scalars are converted on the host; arrays are left to the loop."""
    if isinstance(operand, Tracer):
        value = operand.read()
        return values.cast(value, dtype) if value.op == "literal" else value
    if isinstance(operand, HostScalar):
        return values.cast(operand.read(), dtype)
    return values.literal(operand, dtype)


def converted(item: Any, dtype: DType) -> Value:
    """What assigning the item to an array of this dtype stores."""
    if isinstance(item, list | tuple) and not stand_ins(item):
        item = np.array(item, dtype)
    operand = as_operand(item)
    if isinstance(operand, Tracer) and operand.dtype != dtype and (known := operand.known) is not None:
        with np.errstate(all="ignore"):
            cast = Tracer.of(known.astype(dtype))
        cast.storage.uniform = operand.storage.uniform
        return cast.read()
    return values.cast(value_for(operand, dtype), dtype)


def laid_out_like(value: Value, operands: Iterable[Any]) -> Tracer:
    """The result of an elementwise operation."""
    if value.ndim <= 1:
        return Tracer.result(value, None)
    arrays = [each for each in operands if isinstance(each, Tracer) and each.ndim > 1]
    order = layout.common_order(value.ndim, [(each.shape, each.layout) for each in arrays])
    return Tracer.result(value, order, layout_sources(arrays))


def in_c_order_if_all_are(value: Value, arrays: list[Tracer]) -> Tracer:
    """The result of an operation whose layout is plain only when that of its operands is."""
    plain = all(
        each.layout is not None and layout.is_dense(each.shape, each.layout, each.itemsize) for each in arrays
    ) or all(
        layout.common_order(each.ndim, [(each.shape, each.layout)]) == tuple(range(each.ndim))
        for each in arrays
    )
    return Tracer.holding(value, range(value.ndim) if plain else None, layout_sources(arrays))


def layout_sources(arrays: Iterable[Tracer]) -> int:
    sources = 0
    for array in arrays:
        sources |= array.storage.layout_sources
    return sources


def destination(out: Any) -> Tracer:
    if not isinstance(out, Tracer):
        raise write_to_real_array()
    return out


def deliver(result: Tracer, out: Any) -> Tracer:
    """Honour the `out=` of a function that is no ufunc."""
    if out is None:
        return result
    target = destination(out[0] if isinstance(out, tuple) else out)
    if target.shape != result.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {result.shape}")
    target.write(result.read())
    return target
