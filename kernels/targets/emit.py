"""A kernel's whole source, and how to call it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..graph.node import DType
from ..schedules.ir import Buffer, Kernel
from .indices import NarrowIndexError
from .macros import definitions
from .matrices import MatrixPrinter
from .printer import Printer
from .text import identifier
from .values import ValuePrinter

_HEAD = "#pragma OPENCL FP_CONTRACT OFF\n"


@dataclass(frozen=True)
class Source:
    text: str
    """With the user's names."""
    built_text: str
    """The same with numbered identifiers. This is what is built, as the kernel `entry`."""
    entry: str
    """Named after a hash of `built_text`."""
    buffers: tuple[Buffer, ...]
    scalars: tuple[tuple[str, DType], ...]
    """The host nodes that follow the buffers as arguments, and the types to pass them as."""
    touched: frozenset[str]
    """The nodes that it loads or stores."""
    global_size: int
    local_size: int
    local_bytes: int


def emit(kernel: Kernel, name: str, target: str, in_place: Mapping[str, str]) -> Source:
    """`in_place` maps results to the buffers that they overwrite."""
    printer = MatrixPrinter if kernel.matrices else ValuePrinter
    try:
        return _emit(kernel, name, printer(target, "long" if target == "cpu" else "int", in_place))
    except NarrowIndexError:
        return _emit(kernel, name, printer(target, "long", in_place))


def _passed_as(dtype: DType) -> DType:
    return np.dtype({"?": "i", "e": "f"}.get(dtype.char, dtype.char))


def _emit(kernel: Kernel, name: str, values: ValuePrinter) -> Source:
    printer, speller, text = Printer(values, kernel), values.speller, values.text
    printer.body()
    scratch = printer.collectives.scratch
    lines = [f"    __local {ctype} {array}[{length}];" for (ctype, length), (array, _) in scratch.items()]
    for buffer, array in values.on_chip.items():
        ctype = "ushort" if buffer.dtype == np.float16 else speller.ctype(buffer.dtype, 1)
        declaration = f"{ctype} {array}[{math.prod(buffer.shape)}]"
        lines.append(f"    __{buffer.role} {declaration} __attribute__((aligned(64)));")
    if values.target == "gpu" and kernel.local_size > 1:
        lines.append("    FK_CAREFUL_BARRIERS();")
    body = "\n".join([*lines, *text.lines])
    if "FK_STREAM" in body:
        body += "\n    FK_FENCE();"

    buffers = sorted(values.buffers, key=lambda buffer: buffer in values.written)
    parameters = [
        f"__global {'' if b in values.written else 'const '}{speller.storage(b.dtype)} "
        f"*{'' if b.role == 'scratch' else 'restrict '}{values.buffers[b]}"
        for b in buffers
    ]
    parameters += [
        f"const {speller.storage(_passed_as(dtype))} {own}" for own, dtype in values.scalars.values()
    ]
    head = "\n".join(part for part in (_HEAD, speller.preamble(), *definitions(body)) if part)
    # Without the hint Intel's CPU driver vectorises these vectors again, which can take it minutes.
    hint = " __attribute__((vec_type_hint(int16)))" if values.target == "cpu" else ""
    head += f"\n__kernel __attribute__((reqd_work_group_size({kernel.local_size}, 1, 1))){hint}\nvoid "
    rest = "(\n    " + ",\n    ".join(parameters) + f")\n{{\n{body}\n}}\n"

    anonymous = text.anonymous(rest)
    entry = "fk_" + hashlib.sha256((head + anonymous).encode()).hexdigest()[:24]
    return Source(
        text=f"{head}{identifier(name)}_kernel{text.readable(rest)}",
        built_text=head + entry + anonymous,
        entry=entry,
        buffers=tuple(buffers),
        scalars=tuple((node, _passed_as(dtype)) for node, (_, dtype) in values.scalars.items()),
        touched=frozenset(values.touched),
        global_size=kernel.global_size,
        local_size=kernel.local_size,
        local_bytes=sum(size for _, size in scratch.values())
        + sum(math.prod(b.shape) * b.dtype.itemsize for b in values.on_chip if b.role == "local"),
    )
