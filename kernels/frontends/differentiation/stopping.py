"""Keeping a gradient from passing."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...graph import trees
from ..tracing.masked import Masked
from ..tracing.tracer import Tracer
from .leaves import is_numeric, is_setting, opaque
from .tape import Mark, in_place_of, running_tape


def stop_gradient(x: Any) -> Any:
    """The same values, through which no gradient passes. `x` is an array, or a container of arrays."""
    tape = running_tape()

    def stopped(item: Any) -> Any:
        if tape is None or not isinstance(item, Tracer | Masked) or item.is_known:
            return item.copy("K") if isinstance(item, np.ndarray) else item
        if isinstance(item, Masked):
            return Masked(stopped(item.full), item.mask, item.first_axis)
        return in_place_of(item, tape.mark(item.read(), Mark.STOP))

    def leaf(item: Any, path: str) -> Any:
        if tape is not None and not (is_numeric(item) or is_setting(item)):
            raise opaque(item, path)
        return item

    return trees.build(trees.describe(x, "the argument of stop_gradient", leaf), stopped)
