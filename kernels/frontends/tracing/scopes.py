"""Where in the user's calls a node is made."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass
from types import CodeType, FrameType

from ...graph.node import Origin
from .frames import is_machinery, module_of, origin_of, stack


@dataclass(frozen=True, eq=False)
class Scope:
    """One call of a function, or one entry into `fk.scope`. The root has no parent."""

    name: str
    parent: Scope | None
    mirrored: Scope | None = None
    """For a scope of a backward pass, which has no parent: the scope whose nodes it differentiates."""


class Scopes:
    """Follows the call stack of one trace."""

    def __init__(self, unnamed: Collection[CodeType]) -> None:
        """`unnamed` is the code of the traced function and of its decorators."""
        self._unnamed = unnamed
        self._entered: list[tuple[Scope, set[FrameType]]] = [(Scope("", None), set(stack()))]
        """Each open scope, with the frames that were running when it was entered."""
        self._calls: dict[FrameType, Scope] = {}
        """The calls that were running when the last node was made."""
        self._origins: dict[tuple[str, int], Origin] = {}

    def enter(self, name: str) -> None:
        self._entered.append((Scope(name, self.locate()[0]), set(stack())))

    def resume(self, scope: Scope) -> None:
        """As `enter`, for a scope that exists."""
        self._entered.append((scope, set(stack())))

    def leave(self) -> None:
        self._entered.pop()

    def close(self) -> None:
        """Let go of the user's frames."""
        self._entered[0][1].clear()
        self._calls.clear()

    def locate(self) -> tuple[Scope, Origin | None]:
        scope, outside = self._entered[-1]
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame not in outside:
            if not is_machinery(module_of(frame)):
                frames.append(frame)
            frame = frame.f_back
        innermost = frames[0] if frames else frame
        while innermost is not None and is_machinery(module_of(innermost)):
            innermost = innermost.f_back

        calls = {frame: call for frame, call in self._calls.items() if frame in outside}
        passed = set()
        for frame in reversed(frames):
            code = frame.f_code
            if scope is self._entered[0][0] and code in self._unnamed and code not in passed:
                passed.add(code)
            elif not code.co_name.startswith("<"):
                call = self._calls.get(frame)
                scope = calls[frame] = call if call and call.parent is scope else Scope(_name(frame), scope)
        self._calls = calls
        return scope, self._origin(innermost) if innermost else None

    def _origin(self, frame: FrameType) -> Origin:
        key = frame.f_code.co_filename, frame.f_lineno
        if key not in self._origins:
            self._origins[key] = origin_of(frame)
        return self._origins[key]


def _name(frame: FrameType) -> str:
    """A function's name; for `__call__`, that of its class."""
    code = frame.f_code
    return code.co_qualname.removesuffix(".__call__").rpartition(".")[2]
