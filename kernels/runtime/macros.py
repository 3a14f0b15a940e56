"""The macros that a driver predefines, so that our preprocessor takes the branches that the driver's took."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pyopencl as cl
import pyopencl._cl as _cl

from ..errors import DeviceError
from ..frontends.opencl.lexing import is_identifier, lines_of
from ..frontends.opencl.options import HERE_FIRST, normalised
from ..frontends.opencl.parsing import describe_program
from ..frontends.opencl.vocabulary import KEYWORDS, may_be_builtin, standard_macros

Macros = tuple[tuple[str, str], ...]

_DRIVERS_PREFIXES = (
    *(
        "MAX_KERNEL_",
        "MAX_WORK_DIM",
        "MAX_EXTENDED_",
        "ALIGN4",
        "ALIGN8",
        "INTTYPE",
        "IMG_",
        "SPIR_",
        "ATOMIC_",
    ),
    *(
        "cl_",
        "cles_",
        "CL_",
        "CLK_",
        "FP_FAST_",
        "POCL",
        "LLVM_",
        "CLANG",
        "NV_",
        "AMD",
        "INTEL_",
        "OCLGRIND",
    ),
)
_PREPROCESSORS_OWN = frozenset(
    {"__FILE__", "__LINE__", "__DATE__", "__TIME__", "__COUNTER__", "__func__", "__has_include"}
)
_CONDITIONALS = frozenset({"if", "ifdef", "ifndef", "elif", "elifdef", "elifndef"})
_MAX_ROUNDS = 8
_MAX_ANSWER_BYTES = 1 << 16

_answers: dict[tuple[cl.Device, tuple[str, ...]], dict[str, str | None]] = {}
_lock = threading.Lock()


def driver_macros(device: cl.Device, source: str | bytes, options: str | Sequence[str] | None = ()) -> Macros:
    """The standard ones follow from the device's info. The driver is asked about others that are named."""
    words = normalised(options)
    flags = tuple(word for word in words if word.startswith("-cl-"))
    macros, asked = dict(_standard(device)), set[str]()
    # An answer can lead to another header, which names more.
    for _ in range(_MAX_ROUNDS):
        code = describe_program(source, words, macros.items())
        definitions = (word[2:] for word in words if word.startswith("-D"))
        texts = (code.source, *(text for _, text in code.headers), *definitions)
        names = {name for text in texts for name in _doubtful(text)} - asked - _certain(device)
        if not names:
            break
        asked |= names
        for name, value in _ask(device, flags, names).items():
            macros.pop(name, None)
            if value is not None:
                macros[name] = value
    return tuple(sorted(macros.items()))


@functools.cache
def _standard(device: cl.Device) -> Macros:
    major, minor = device.version.split()[1].split(".")[:2]
    macros = dict.fromkeys(device.extensions.split(), "1")
    macros |= {"__OPENCL_VERSION__": f"{major}{minor}0"} | {f"CL_VERSION_1_{n}": f"1{n}0" for n in range(3)}
    if device.endian_little:
        macros["__ENDIAN_LITTLE__"] = "1"
    if device.address_bits != 64:
        macros["__FK_NARROW_ADDRESSES"] = "1"
    if device.platform.name == "Portable Computing Language":
        macros[HERE_FIRST] = "1"
    if device.image_support:
        macros["__IMAGE_SUPPORT__"] = "1"
    return tuple(macros.items())


@functools.cache
def _certain(device: cl.Device) -> frozenset[str]:
    """Not every extension has a macro: one that only adds to the host's interface need not."""
    atomics = {name for name in device.extensions.split() if name.startswith("cl_khr") and "_atomics" in name}
    known = {"cl_khr_fp64", "cl_khr_byte_addressable_store", "__ENDIAN_LITTLE__", "__IMAGE_SUPPORT__"}
    return frozenset(known | atomics | {f"CL_VERSION_1_{minor}" for minor in range(3)})


@functools.lru_cache(maxsize=256)
def _doubtful(text: str) -> frozenset[str]:
    """The names in a text that a driver might define. PoCL has a macro for each built-in function."""
    names = set()
    for line in lines_of(text):
        words = [token.text for token in line]
        directive = words[1] if words[0] == "#" and len(words) > 1 else ""
        if directive in ("pragma", "include", "error"):
            continue
        for word in filter(is_identifier, words[2:] if directive else words):
            if word in _PREPROCESSORS_OWN or word in standard_macros():
                continue
            is_tested = directive in _CONDITIONALS and word != "defined"
            if is_tested and (word.startswith("_") or word in KEYWORDS or may_be_builtin(word)):
                names.add(word)
            if word.startswith(("__", *_DRIVERS_PREFIXES)) and word not in KEYWORDS:
                names.add(word)
    return frozenset(name for name in names if not name.startswith("__builtin_"))


def _ask(device: cl.Device, flags: tuple[str, ...], names: Iterable[str]) -> dict[str, str | None]:
    """What each name expands to, or None if it is not a macro."""
    with _lock:
        known = _answers.setdefault((device, flags), {})
        if new := sorted(set(names) - known.keys()):
            known.update(zip(new, _probe(device, flags, new), strict=True))
        return {name: known[name] for name in names}


def _probe(device: cl.Device, flags: tuple[str, ...], names: Sequence[str]) -> list[str | None]:
    lines = ["#define FK_QUOTE(x) #x", "#define FK_EXPAND(x) FK_QUOTE(x)", "__constant char fk_text[] ="]
    for name in names:
        # A built-in function stays itself, whatever the driver renames it to.
        keeps_name = name in KEYWORDS or may_be_builtin(name) or name.startswith(("__has_", "__is_"))
        lines += [
            f"#ifdef {name}",
            f'"({name})"' if keeps_name else f"FK_EXPAND(({name}))",
            "#endif",
            '"\\n"',
        ]
    lines.append(f"""; __kernel void fk_probe(__global char *out) {{
        for (uint i = 0; i < sizeof(fk_text) && i < {_MAX_ANSWER_BYTES}; i++) out[i] = fk_text[i]; }}""")
    answer = np.zeros(_MAX_ANSWER_BYTES, np.uint8)
    try:
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        # PyOpenCL's lower layer, which a capture in progress does not watch.
        program = _cl._Program(context, "\n".join(lines))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program._build(" ".join(flags).encode(), [device])
        out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=answer)
        (kernel,) = program.all_kernels()
        kernel.set_arg(0, out)
        _cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
        _cl._enqueue_read_buffer(queue, out, answer)
    except cl.Error as error:
        raise DeviceError(f"{device.name} could not say which macros it defines:\n{error}") from error
    values = answer.tobytes().decode(errors="replace").split("\n")[: len(names)]
    return [value[1:-1].strip() if value else None for value in values]
