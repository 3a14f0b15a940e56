"""Sending a graph to a process that cannot import the user's code.

A graph's signature mentions the classes of its arguments, which may be defined in a notebook or a script. The
worker runs the graph on its examples and never needs them, so they travel as blanks.
"""

from __future__ import annotations

import io
import pickle
import sys
from dataclasses import is_dataclass
from types import FunctionType, ModuleType
from typing import Any

import fusion_kernels as fk

_IMPORTABLE = (sys.stdlib_module_names - {"__main__"}) | {"numpy", fk.__name__}


class _Packer(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        owner = value if isinstance(value, type | FunctionType) else type(value)
        foreign = str(owner.__module__).partition(".")[0] not in _IMPORTABLE
        return "blank" if foreign or isinstance(value, ModuleType) else None

    def reducer_override(self, value: object) -> Any:
        """Another thread may fill a cached property while this one walks the object's attributes."""
        if not is_dataclass(type(value)):
            return NotImplemented
        reduced = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return tuple(part.copy() if isinstance(part, dict) else part for part in reduced)


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: object) -> object:
        return object()


def pack(graph: fk.Graph) -> bytes:
    stream = io.BytesIO()
    _Packer(stream, pickle.HIGHEST_PROTOCOL).dump(graph)
    return stream.getvalue()


def unpack(packed: bytes) -> fk.Graph:
    graph: fk.Graph = _Unpacker(io.BytesIO(packed)).load()
    return graph
