"""Sending a graph to a process that cannot import the user's code.

A graph's signature mentions the classes of its arguments, which may be defined in a notebook or a script. A
process that runs the graph on its examples never needs them, so they travel as blanks.
"""

from __future__ import annotations

import io
import pickle
import sys
from dataclasses import is_dataclass
from types import FunctionType, ModuleType
from typing import Any

_IMPORTABLE = (sys.stdlib_module_names - {"__main__"}) | {"numpy", __name__.partition(".")[0]}


class _Packer(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        owner = value if isinstance(value, type | FunctionType) else type(value)
        if str(owner.__module__).partition(".")[0] not in _IMPORTABLE or isinstance(value, ModuleType):
            return object, ()
        if not is_dataclass(type(value)):
            return NotImplemented
        # Another thread may fill a cached property while this one walks the object's attributes.
        reduced = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return tuple(part.copy() if isinstance(part, dict) else part for part in reduced)


def portable_pickle(value: object) -> bytes:
    stream = io.BytesIO()
    _Packer(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    return stream.getvalue()
