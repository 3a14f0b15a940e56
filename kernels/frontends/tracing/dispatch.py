"""The one door for NumPy calls: to a rule, to NumPy itself, or to an error."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import Error
from . import (
    accumulation,
    calculus,
    complex_rules,
    composites,
    contractions,
    covariance,
    creation,
    diagonals,
    einsum,
    elementwise,
    filtering,
    histograms,
    indexing,
    joining,
    known,
    lookups,
    masked,
    outer_products,
    reductions,
    shaping,
    special,
    splicing,
)
from .recorder import current, is_tracing, not_for_complex, refusal
from .stand_in import RULES, VIEW_RULES, stand_ins
from .tracer import Tracer

# Importing these modules registers their rules.
__all__ = [
    "accumulation",
    "calculus",
    "composites",
    "contractions",
    "covariance",
    "creation",
    "diagonals",
    "dispatch",
    "einsum",
    "elementwise",
    "filtering",
    "histograms",
    "indexing",
    "joining",
    "lookups",
    "outer_products",
    "reductions",
    "shaping",
    "splicing",
]

_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's mark for an option that was left out, which its own wrappers pass on."""

_TAKE_A_DEVICE = frozenset(
    {np.asarray, np.asanyarray, np.astype, np.full, np.linspace}
    | {np.empty_like, np.full_like, np.ones_like, np.zeros_like}
)

SUBSCRIPTED = ("r_", "c_", "mgrid", "ogrid")
"""NumPy's objects that are called with square brackets."""

_OUTSIDE = "Run it on the host with fk.host_call(function, *args), or outside the traced function."
_WAYS_OUT = {
    "nonzero flatnonzero argwhere unique compress extract delete trim_zeros": (
        "Its result's shape depends on the data. Keep the full shape, and choose with np.where(mask, a, b)."
    ),
    "at": (
        "For sums by index, use np.add.at or np.bincount. For a few bins, reduce a comparison: "
        "np.where(i[:, None] == np.arange(n), w[:, None], 0).max(axis=0)."
    ),
    "sort partition": "Call np.sort or np.partition, which return a new array, through fk.host_call.",
    "put place put_along_axis": "Assign through an index or a mask, or choose with np.where.",
    "digitize": "For rising edges, use np.searchsorted(edges, x, 'right').",
    "item tolist": "Keep the value as an array, or return it and convert it outside the traced function.",
    "arange": "Its length depends on the data. Use start + step * np.arange(n), or np.linspace.",
    "cross": "Give both vectors three components.",
    "view": "Use astype to convert the values, or reshape to change the shape.",
}


def dispatch(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    found = stand_ins((*args, *kwargs.values()))
    if all(each.is_known for each in found):
        follows_view = function in VIEW_RULES and args and isinstance(args[0], Tracer) and is_tracing()
        if not follows_view:
            return known.run(function, args, kwargs)
    with current():
        if any(isinstance(each, masked.Masked) for each in found):
            return masked.apply(function, args, kwargs)
        rule = _rule_for(function)
        if rule is not None and complex_rules.is_complex([*args, *kwargs.values()]):
            if complex_rules.takes_complex(function):
                rule = complex_rules.rule_for(function, rule)
            elif all(each.is_knowable for each in found):
                rule = None
            else:
                raise not_for_complex(_name(function))
        result = NotImplemented if rule is None else _apply(rule, function, args, kwargs)
    if result is not NotImplemented:
        return result
    if all(each.is_knowable for each in found):
        return known.run(function, args, kwargs)
    raise _unsupported(function)


def _rule_for(function: Any) -> Callable[..., Any] | None:
    """A rule returns NotImplemented for a use that it cannot trace."""
    if function in RULES:
        return RULES[function]
    if isinstance(function, np.ufunc):
        return elementwise.rule_for(function)
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda item: creation.scalar_of_type(function, item)
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc) and function.__name__ == "outer":
        return lambda first, second, **options: composites.ufunc_outer(ufunc, first, second, options)
    return None


def _apply(rule: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    kwargs = {name: item for name, item in kwargs.items() if item is not _NO_VALUE}
    if function in _TAKE_A_DEVICE:
        np.empty(0, device=kwargs.pop("device", None))  # raises for any but NumPy's own
    try:
        return rule(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(rule).bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(
                f"{_name(function)} cannot be traced with these arguments: {error}.",
                "Leave the option out, or do this step outside the traced function.",
            ) from None
        raise


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{function.__name__}"
    if name := next((name for name in SUBSCRIPTED if getattr(np, name) is owner), None):
        return f"np.{name}"
    if special.is_scipys(function):
        return f"scipy.special.{function.__name__}"
    if hasattr(function, "__objclass__"):
        return f"The method `{function.__name__}`"
    module = (getattr(function, "__module__", None) or "").replace("numpy", "np")
    return f"{module}.{function.__name__}".lstrip(".")


def _unsupported(function: Any) -> Error:
    way_out = next(
        (text for names, text in _WAYS_OUT.items() if function.__name__ in names.split()), _OUTSIDE
    )
    partly = " with these arguments" if function in RULES else ""
    return refusal(f"{_name(function)} is not supported on traced arrays{partly}.", way_out)
