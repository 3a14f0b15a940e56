"""What each browser tab was doing, so that a reload can go on from there.

A page puts a random token into its address. The next page that is asked for with that token gets a copy.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import panel as pn
from bokeh.document import Document

from ..subjects.subject import Sizes, Subject

_MOST_CLOSED, _KEPT_S = 8, 3600.0


@dataclass(frozen=True)
class Left:
    """One graph's exploration."""

    subject: Subject | None
    """None for the one that the page makes by itself, perhaps from code that has changed."""
    contents: bytes
    transcript: tuple[str, ...]
    sizes: tuple[Sizes, ...] = ()
    """What the page's own subject was resized to, in turn."""


@dataclass(frozen=True)
class Tab:
    current: str
    explorations: Mapping[str, Left]


Key = tuple[str, int]
"""The token, and which of the page's explorers it is."""

_pages: WeakKeyDictionary[Document, list[str]] = WeakKeyDictionary()
_open: dict[Key, Callable[[], Tab]] = {}
_closed: dict[Key, tuple[float, Tab]] = {}


def enter(document: Document, current: Callable[[], Tab]) -> tuple[str, Tab | None]:
    """This page's token, and what the page that it replaces was left with."""
    tokens = _pages.setdefault(document, [])
    tokens.append(tokens[0] if tokens else secrets.token_urlsafe(12))
    key = tokens[0], len(tokens)
    _open[key] = current

    def leave(context: object) -> None:
        _closed[key] = time.monotonic(), _open.pop(key)()
        _forget_old()

    document.on_session_destroyed(leave)
    _forget_old()
    old = pn.state.session_args.get("tab", [b""])[0].decode(errors="replace"), len(tokens)
    return key[0], _open[old]() if old in _open else _closed[old][1] if old in _closed else None


def _forget_old() -> None:
    for age, (key, (closed_at, _)) in enumerate(reversed(_closed.copy().items())):
        if age >= _MOST_CLOSED or time.monotonic() - closed_at > _KEPT_S:
            del _closed[key]
