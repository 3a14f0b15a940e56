"""Which NumPy functions take complex arrays. A rule that was written for real ones may drop a conjugate, so
it gets complex ones only if it is named here."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import methods, values
from .complex_math import FORMULAS
from .operands import as_tracer, deliver, laid_out_like
from .scalars import HostScalar
from .stand_in import RULES, VIEW_RULES, call, rule
from .tracer import Tracer
from .views import Part


def is_complex(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(map(is_complex, item))
    if isinstance(item, np.ndarray | np.generic):
        return bool(item.dtype.kind == "c")
    return isinstance(item, complex)


def _part(val: Any, name: str) -> Any:
    if isinstance(val, HostScalar):
        return getattr(val, name)
    array = as_tracer(val)
    part = array.viewed(Part(array.shape, name))
    return Tracer.result(part.read(), ()) if array.is_scalar else part


@rule(np.real, view=True)
def _real(val: Any) -> Any:
    return _part(val, "real") if is_complex(val) else val


@rule(np.imag, view=True)
def _imag(val: Any) -> Any:
    if is_complex(val):
        return _part(val, "imag")
    return val.example.imag if isinstance(val, HostScalar) else call(np.zeros_like, val)


@rule(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    array = as_tracer(z)
    angle = call(np.arctan2, array.imag if is_complex(array) else 0, array.real)
    return angle * (180 / np.pi) if deg else angle


rule(np.isreal)(lambda x: as_tracer(x).imag == 0)
rule(np.iscomplex)(lambda x: as_tracer(x).imag != 0)


def _conjugating(function: Any, place: int) -> Callable[..., Any]:
    def conjugated(first: Any, second: Any, /, *args: Any, **kwargs: Any) -> Any:
        operands = [as_tracer(first), as_tracer(second)]
        operands[place] = operands[place].conj()
        return RULES[function](*operands, *args, **kwargs)

    return conjugated


def _of_moduli(function: Any) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: RULES[function](abs(as_tracer(x)), *args, **kwargs)


def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False, where: Any = True) -> Any:
    real, imag = (RULES[np.var](x, axis, None, None, ddof, keepdims, where=where) for x in (a.real, a.imag))
    return real + imag


def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    array = as_tracer(a)
    real, imag = (RULES[np.round](part, decimals).read() for part in (array.real, array.imag))
    return deliver(laid_out_like(values.pair(real, imag), [array]), out)


def _named(module: Any, names: str) -> Iterable[Any]:
    return (getattr(module, name) for name in names.split() if hasattr(module, name))


_OWN_RULES: dict[Any, Callable[..., Any]] = {
    **{each: _conjugating(each, 0) for each in (*_named(np, "vdot vecdot vecmat"), np.linalg.vecdot)},
    **{each: _of_moduli(each) for each in _named(np.linalg, "norm vector_norm matrix_norm")},
    np.correlate: _conjugating(np.correlate, 1),
    np.var: _var,
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False, where=True: np.sqrt(
        _var(a, axis, ddof=ddof, keepdims=keepdims, where=where)
    ),
    np.round: _round,
    np.around: _round,
}

_AS_FOR_REALS = frozenset(
    {
        *(operator.setitem, operator.pow, methods.astype),
        *(np.add.reduce, np.multiply.reduce, np.add.accumulate),
        *_named(np.linalg, "matmul tensordot outer multi_dot diagonal trace"),
        *_named(np, "angle isreal iscomplex where select isclose allclose polyval count_nonzero"),
        *_named(np, "copy astype array asarray asanyarray ascontiguousarray asfortranarray copyto putmask"),
        *_named(np, "full full_like zeros_like ones_like empty_like broadcast_arrays meshgrid"),
        *_named(np, "take take_along_axis fill_diagonal diagonal diag diagflat trace tril triu"),
        *_named(np, "concatenate stack hstack vstack dstack column_stack block append pad roll tile repeat"),
        *(np.fft.fftshift, np.fft.ifftshift, np.insert, np.delete, np.r_.__getitem__, np.c_.__getitem__),
        *_named(np, "diag_indices_from tril_indices_from triu_indices_from"),
        *_named(np, "sum prod mean any all cumsum cumulative_sum diff gradient trapezoid"),
        *_named(np, "matmul matvec dot inner tensordot einsum outer kron convolve"),
    }
)


def takes_complex(function: Any) -> bool:
    if function in RULES:
        return function in VIEW_RULES or function in _AS_FOR_REALS or function in _OWN_RULES
    if isinstance(function, np.ufunc):
        return function.__name__ in FORMULAS and getattr(np, function.__name__) is function
    return True  # a scalar type or `ufunc.outer`, which only pass their operands on


def rule_for(function: Any, for_reals: Callable[..., Any]) -> Callable[..., Any]:
    return _OWN_RULES.get(function, for_reals)
