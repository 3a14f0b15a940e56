"""`from_onnx`. The onnx package is imported at the first call."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...errors import ArgumentError
from ...graph.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto


def from_onnx(
    model: str | os.PathLike[str] | bytes | ModelProto,
    examples: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
) -> Graph:
    """The graph of an ONNX model. Its programs take the inputs as keywords, and return a dict.

    Dynamic dimensions are fixed by `examples`, an array for each input's name, or by `sizes`, a number for
    each dimension's name. An input that has no example gets a seeded one.
    """
    from .assembly import imported
    from .files import opened

    for name, given, keys in (("examples", examples, "inputs"), ("sizes", sizes, "dimensions")):
        if given is not None and not isinstance(given, Mapping):
            raise ArgumentError(f"{name} is a dict by the names of {keys}, not a {type(given).__name__}.")
    with opened(model) as source:
        return imported(source, examples or {}, sizes or {})
