"""What libclang's cursors leave out: a swizzle's lanes, which parts a `for` has, and how to unroll a loop.

The source cannot tell, since any of it may come from a macro. But clang can print a declaration with its
macros expanded. That text and the tree are read side by side, and must agree on every loop and member.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from ..lexing import is_identifier, words_of
from .cursors import Cursor, Kind

_LOOPS: dict[int, str] = {Kind.FOR: "for", Kind.WHILE: "while", Kind.DO: "do"}


class LoopDetail(NamedTuple):
    has: tuple[bool, ...]
    """Whether a `for` has a start, a test and a step."""
    unroll: int | None


def add_details(declaration: Cursor, root: Cursor) -> str | None:
    """Sets `detail` on the loops and swizzles under a declaration's body or initialiser, or says why not."""
    words = words_of(declaration.printed())
    if "..." in words:
        return "it uses a range with `...`"
    marks = list(_marks_in_tree(root))
    loops = [(word, cursor) for word, cursor in marks if word != "."]
    printed_loops = list(_loops_in_text(words))
    if [word for word, _ in loops] != [word for word, _ in printed_loops]:
        return "its loops cannot be told apart"
    for (_, cursor), (_, detail) in zip(loops, printed_loops, strict=True):
        cursor.detail = cursor.detail or detail

    members = [cursor for word, cursor in marks if word == "."]
    if any(cursor.kind == Kind.SWIZZLE for cursor in members):
        names = [after for word, after in pairwise(words) if word in (".", "->")]
        if len(names) != len(members) or any(
            cursor.kind != Kind.SWIZZLE and cursor.name != name
            for cursor, name in zip(members, names, strict=True)
        ):
            return "its swizzles cannot be told apart"
        for cursor, name in zip(members, names, strict=True):
            cursor.detail = name
    return None


def is_named(member: Cursor) -> bool:
    """False for the step into an anonymous struct or union."""
    return is_identifier(member.name) and " " not in member.name


def _marks_in_tree(root: Cursor) -> Iterator[tuple[str, Cursor]]:
    pending: list[tuple[str, Cursor]] = [("", root)]
    while pending:
        mark, cursor = pending.pop()
        if mark:
            yield mark, cursor
            continue
        kind = cursor.kind
        if kind in _LOOPS:
            yield _LOOPS[kind], cursor
        if kind == Kind.DO:
            pending += [("", cursor.children[1]), ("while", cursor), ("", cursor.children[0])]
            continue
        if kind == Kind.SWIZZLE or (kind in (Kind.MEMBER, Kind.FIELD_NAME) and is_named(cursor)):
            pending.append((".", cursor))
        pending += [("", part) for part in reversed(_printed_parts(cursor))]


def _printed_parts(cursor: Cursor) -> list[Cursor]:
    if cursor.kind == Kind.VARIABLE:
        return [cursor.initialiser] if cursor.initialiser else []
    if cursor.kind in (Kind.CAST, Kind.COMPOUND_LITERAL):
        return cursor.children[-1:]
    if cursor.kind == Kind.OFFSETOF or 0 <= cursor.kind < Kind.UNEXPOSED:
        return []
    return cursor.children


def _loops_in_text(words: list[str]) -> Iterator[tuple[str, Any]]:
    unroll = None
    for at, word in enumerate(words):
        if word in ("for", "while", "do"):
            yield word, LoopDetail(_parts_of_for(words, at) if word == "for" else (), unroll)
            unroll = None
        elif word == "opencl_unroll_hint" or words[at - 2 : at + 1] == ["#", "pragma", "unroll"]:
            following = words[at + 1 : at + 4]
            if following[0] != "(" or following[1] == "enable":
                unroll = 0
            elif following[1].isdigit() and following[2] == ")":
                unroll = int(following[1])
        elif word == "nounroll" and words[at - 1] == "pragma":
            unroll = 1


def _parts_of_for(words: list[str], at: int) -> tuple[bool, ...]:
    has, depth = [False], 0
    for index in range(at + 2, len(words)):
        word = words[index]
        depth += (word in ("(", "{")) - (word in (")", "}"))
        if depth < 0:
            break
        if word == ";" and depth == 0:
            has.append(False)
        else:
            has[-1] = True
    return tuple(has)
