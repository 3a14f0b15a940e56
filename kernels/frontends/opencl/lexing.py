"""Splits C into tokens, without preprocessing it."""

from __future__ import annotations

import functools
import string
from typing import NamedTuple

_WORD = frozenset(string.ascii_letters + string.digits + "_$")
_DIGITS = frozenset(string.digits)


class Token(NamedTuple):
    text: str
    start: int
    end: int


def is_identifier(text: str) -> bool:
    return text[:1] in _WORD and text[0] not in _DIGITS


@functools.lru_cache(maxsize=64)
def lines_of(source: str) -> tuple[tuple[Token, ...], ...]:
    """The logical lines that hold tokens. Operators come a character at a time, except `->` and `...`."""
    text, places = _spliced(source)
    lines: list[list[Token]] = [[]]
    at, size = 0, len(text)
    while at < size:
        first, end = text[at], at + 1
        if first in "\n\r":
            lines.append([])
        elif first in " \t\f\v":
            pass
        elif text.startswith("//", at):
            end = _found(text, "\n", at)
        elif text.startswith("/*", at):
            end = _found(text, "*/", at + 2) + 2
        else:
            end = _token_end(text, at)
            lines[-1].append(Token(text[at:end], places[at], places[end - 1] + 1))
        at = end
    return tuple(tuple(line) for line in lines if line)


def words_of(source: str) -> list[str]:
    return [token.text for line in lines_of(source) for token in line]


def _spliced(source: str) -> tuple[str, range | list[int]]:
    """The text with continued lines joined, and where each of its characters stood."""
    if "\\\n" not in source and "\\\r\n" not in source:
        return source, range(len(source))
    kept: list[str] = []
    places: list[int] = []
    start = 0
    for line in source.split("\n"):
        bare = line.rstrip("\r \t")
        kept.append(bare[:-1] if bare.endswith("\\") else line + "\n")
        places += range(start, start + len(kept[-1]))
        start += len(line) + 1
    return "".join(kept), places


def _found(text: str, wanted: str, start: int) -> int:
    at = text.find(wanted, start)
    return len(text) if at < 0 else at


def _token_end(text: str, at: int) -> int:
    first, end, size = text[at], at + 1, len(text)
    if first in _DIGITS or (first == "." and text[end : end + 1] in _DIGITS):
        while end < size and (
            text[end] in _WORD or text[end] == "." or (text[end] in "+-" and text[end - 1] in "eEpP")
        ):
            end += 1
    elif first in _WORD:
        while end < size and text[end] in _WORD:
            end += 1
    elif first in "\"'":
        while end < size and text[end] not in (first, "\n"):
            end += 2 if text[end] == "\\" else 1
        end = end + 1 if text[end : end + 1] == first else min(end, size)
    elif text.startswith("->", at):
        end = at + 2
    elif text.startswith("...", at):
        end = at + 3
    return end
