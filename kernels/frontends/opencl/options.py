"""Build options, as a driver gets them from PyOpenCL."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence

HERE_FIRST = "__FK_WORKING_DIRECTORY_FIRST"
"""Stands among the macros of a driver that is known to look for headers there before it follows `-I`."""
_WITH_VALUE = ("-D", "-U", "-I")


def normalised(options: str | bytes | Sequence[str | bytes] | None) -> tuple[str, ...]:
    """One option a word, `-D X` as `-DX`, and `-I` with an absolute path."""
    if isinstance(options, str | bytes):
        whole = os.fsdecode(options)
        try:
            options = shlex.split(whole)
        except ValueError:
            options = [whole]
    forced = os.environ.get("PYOPENCL_BUILD_OPTIONS", "")
    text = " ".join(os.fsdecode(option) for option in options or ())
    words = _words(text if text.endswith(forced) else f"{text} {forced}")
    found = []
    for word in words:
        if word in _WITH_VALUE:
            word += next(words, "")
        found.append(include_option(word[2:].replace('"', "")) if word.startswith("-I") else word)
    return tuple(found)


def include_option(folder: str) -> str:
    folder = os.path.abspath(folder)
    return f'-I"{folder}"' if " " in folder else f"-I{folder}"


def standard_of(options: Sequence[str]) -> int | None:
    """The version of OpenCL C that the options ask for, such as 120."""
    for option in reversed(options):
        if option.startswith("-cl-std="):
            digits = option.removeprefix("-cl-std=").upper().removeprefix("CL").replace(".", "")
            return int(digits) * 10 if digits.isdecimal() else None
    return None


def _words(text: str) -> Iterator[str]:
    """Split at the spaces that are not between double quotes."""
    word, quoted = "", False
    for character in text + " ":
        quoted ^= character == '"'
        if quoted or not character.isspace():
            word += character
        elif word:
            yield word
            word = ""
    if word:
        yield word.strip()
