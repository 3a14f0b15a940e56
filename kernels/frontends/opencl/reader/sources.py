"""The files and the command line that make libclang see a program as its driver did."""

from __future__ import annotations

import functools
import importlib.util
import os
from collections.abc import Sequence

from ....graph.node import Origin
from ..accesses import UnanalysableError
from ..calls import Code
from ..lexing import Token, lines_of
from ..options import standard_of
from ..vocabulary import prelude
from .libclang import Translation

MAIN, PRELUDE = "/fusion-kernels/program.cl", "/fusion-kernels/prelude.cl"

OLD, NEW = "CL1.2", "CL2.0"
"""A program is read as the old standard where it can be, whichever its driver used."""

MARKER = "__fk_pragma_"
"""A pragma about rounding leaves no trace in clang's tree, so a typedef with this prefix replaces it."""

_ATOMICS = [f"{space}_int32" for space in ("global", "local")] + ["int64"]
_USUAL_MACROS = (
    *((f"cl_khr_{size}_{kind}_atomics", "1") for size in _ATOMICS for kind in ("base", "extended")),
    *((f"cl_khr_{name}", "1") for name in ("fp64", "byte_addressable_store", "3d_image_writes")),
    *((f"CL_VERSION_1_{minor}", f"1{minor}0") for minor in range(3)),
    *(("__OPENCL_VERSION__", "120"), ("__ENDIAN_LITTLE__", "1"), ("__IMAGE_SUPPORT__", "1")),
)
"""For a program that was written for no driver in particular."""

_SURVIVE_UNDEF = (
    *("__STDC__", "__STDC_HOSTED__", "__STDC_VERSION__", "__STDC_UTF_16__", "__STDC_UTF_32__"),
    *("__ENDIAN_LITTLE__", "__GCC_HAVE_DWARF2_CFI_ASM", "__OPENCL_C_VERSION__"),
    *(f"CL_VERSION_{version}" for version in ("1_0", "1_1", "1_2", "2_0", "3_0")),
)
# Only the driver's own compiler knows the answers, so asking is made an error.
_QUESTIONS = ("__has_builtin", "__has_feature", "__has_extension", "__has_attribute")
_GENERIC = "__opencl_c_generic_address_space"
_MAX_WEIGHT = 15_000
_FLAGS = ("-cl-single-precision-constant", "-cl-fast-relaxed-math")


def macros_of(code: Code) -> dict[str, str]:
    return dict(code.macros or _USUAL_MACROS)


def translate(code: Code, texts: dict[str, str], standard: str = OLD) -> Translation:
    """`texts` holds the program, as `MAIN`, and the headers that are not to be read from the disk."""
    for name, text in texts.items():
        _check_length(code.label if name == MAIN else name, text)
    macros = {"__OPENCL_C_VERSION__": str(standard_of(code.options) or 120)} | macros_of(code)
    has_double = "cl_khr_fp64" in macros or "cl_amd_fp64" in macros
    # Clang declares the built-in functions that take pointers only under one of these.
    if standard == OLD:
        macros["__opencl_c_named_address_space_builtins"] = "1"
    elif not any(_GENERIC in text for text in texts.values()):
        macros[_GENERIC] = "1"
    arguments = [
        *("-x", "cl", f"-cl-std={standard}", "-target", "spir64-unknown-unknown", "-undef", "-nostdinc"),
        *("-cl-no-stdinc", "-Xclang", "-fdeclare-opencl-builtins", "-Wno-everything", "-ferror-limit=0"),
        *("-fno-spell-checking", "-Xclang", "-cl-ext=+all" + ("" if has_double else ",-cl_khr_fp64")),
        *(f"-U{name}" for name in _SURVIVE_UNDEF),
        *(f"-D{name}={value}" for name, value in macros.items() if name not in _QUESTIONS),
        *(f"-D{name}(x)=@" if name in macros else f"-U{name}" for name in _QUESTIONS),
        *(option for option in code.options if option in _FLAGS),
        *(_unquoted(option) for option in code.options if option[:2] in ("-D", "-U", "-I") and option[2:]),
        *_pyopencl_headers(),
        *("-include", PRELUDE),
    ]
    return Translation(MAIN, {**texts, PRELUDE: prelude()}, arguments)


def _check_length(name: str, text: str) -> None:
    """Clang recurses over an expression, and would overflow its stack. Prefix operators take the most."""
    weight = 0
    for line in lines_of(text) if len(text) > _MAX_WEIGHT // 10 else ():
        for token in line if line[0].text != "#" else ():
            weight = 0 if token.text in ";,{}" else weight + (10 if token.text in "!~" else 1)
            if weight > _MAX_WEIGHT:
                origin = Origin(name, text.count("\n", 0, token.start) + 1, "...")
                raise UnanalysableError("An expression is too long to be read.", origin)


def _unquoted(option: str) -> str:
    return option.replace('"', "") if option.startswith("-I") or " " in option else option


@functools.cache
def _pyopencl_headers() -> tuple[str, ...]:
    package = importlib.util.find_spec("pyopencl")
    folders = package.submodule_search_locations if package else None
    return tuple(f"-I{os.path.join(folder, 'cl')}" for folder in folders or ())


def with_markers(text: str) -> str:
    """The text with each pragma about rounding replaced by a typedef. Lines keep their numbers."""
    if not any(word in text for word in ("FP_CONTRACT", "FENV_", "float_control", "clang")):
        return text
    changes: list[tuple[int, int, str]] = []
    for line in lines_of(text):
        words = [token.text for token in line]
        if words[:2] == ["#", "pragma"]:
            changes += _marker(line, words[2:])
            continue
        for at, word in enumerate(words):
            if word == "_Pragma" and len(words) > at + 3 and words[at + 2].startswith('"'):
                changes += _marker(line[at : at + 4], words[at + 2].strip('"').replace("(", " ").split())
            elif word == "FP_CONTRACT" or (word.startswith('"OPENCL FP_C') and words[at - 2] != "_Pragma"):
                return f'#error "FP_CONTRACT is set through a macro"\n{text}'
    for start, end, replacement in reversed(changes):
        text = text[:start] + replacement + "\\\n" * text.count("\n", start, end) + text[end:]
    return text


def _marker(tokens: Sequence[Token], pragma: list[str]) -> list[tuple[int, int, str]]:
    if pragma[1:2] == ["FP_CONTRACT"]:
        state = "off" if pragma[2:3] == ["OFF"] else "on"
    elif pragma[:2] in (["clang", "fp"], ["STDC", "FENV_ROUND"]) or pragma[:1] == ["float_control"]:
        state = "other"
    else:
        return []
    return [(tokens[0].start, tokens[-1].end, f"typedef int {MARKER}{state};")]


def enabled_extensions(code: Code) -> tuple[str, ...]:
    """Those that a pragma names and the driver has. NVIDIA's has cl_khr_fp16 without saying so."""
    known, found = {*macros_of(code), "cl_khr_fp16"}, []
    for text in (code.source, *(text for _, text in code.headers)):
        for line in lines_of(text) if "EXTENSION" in text else ():
            words = [token.text for token in line]
            if words[:4] == ["#", "pragma", "OPENCL", "EXTENSION"] and words[5:] == [":", "enable"]:
                found.append(words[4])
    return tuple(name for name in dict.fromkeys(found) if name in known)
