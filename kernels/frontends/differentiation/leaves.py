"""What the containers that differentiation looks into may hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import Error
from ..tracing.recorder import refusal
from ..tracing.stand_in import StandIn


def is_numeric(item: Any) -> bool:
    return isinstance(item, StandIn | np.ndarray | np.generic | int | float)


def is_setting(item: Any) -> bool:
    """What a container of parameters may hold beside numbers."""
    return item is None or type(item) is bool or isinstance(item, str | np.dtype) or callable(item)


def opaque(item: Any, path: str) -> Error:
    return refusal(
        f"{path[0].upper()}{path[1:]} is a {type(item).__name__}, in which no arrays can be found.",
        "Use NumPy arrays, or tuples, lists, dicts and dataclasses of them. Pass a device array to the "
        "traced function as an argument.",
    )
