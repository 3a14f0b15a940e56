"""Putting wrappers in the place of PyOpenCL's functions while any block is open, and taking them out again.

Code may have taken a function before the block, as `from pyopencl import enqueue_nd_range_kernel` does. Its
reference count tells whether any has, and those references are replaced too.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any

from .frames import assign, outwards, variables


class Hook:
    """One function and its wrapper. Nothing else here refers to the function, so others can be counted."""

    __slots__ = ("native", "wrapper")

    def __init__(self, native: Any, wrap: Wrap) -> None:
        self.native: Any = native
        self.wrapper: Any = update_wrapper(wrap(self), native, updated=())
        del self.wrapper.__wrapped__


Wrap = Callable[[Hook], Callable[..., Any]]
Target = tuple[Any, str, Wrap]
"""A module or a class, the name of a function in it, and what makes the wrapper."""


class Patches:
    def __init__(self, targets: Iterable[Target], watched: Iterable[str]) -> None:
        """`watched` names the functions that code may have taken earlier."""
        self._targets = [
            (_setter(owner), vars(owner), name, wrap) for owner, name, wrap in targets if name in vars(owner)
        ]
        self._watched_names = frozenset(watched)
        self._hooks: list[tuple[Any, Any, str, Hook]] = []
        self._watched: dict[int, Hook] = {}
        """By the identity of the function."""
        self._modules: list[tuple[dict[str, Any], str, Hook]] = []
        """The global variables that were found to hold one."""
        self._undo: list[tuple[Any, Any, Hook]] = []
        self._open = 0
        self.lock = threading.RLock()
        """To be held around `enter` and `leave`."""

    def enter(self, frame: FrameType) -> list[tuple[FrameType, dict[str, Hook]]]:
        """Returns the local variables that were replaced, for `leave`."""
        self._open += 1
        if self._open == 1:
            self._install()
        if not self._is_held_elsewhere():
            return []
        replaced = self._replace_locals(frame)
        if self._is_held_elsewhere():
            self._replace_everywhere()
        return replaced

    def leave(self, replaced: Sequence[tuple[FrameType, dict[str, Hook]]]) -> None:
        for frame, hooks in replaced:
            now = variables(frame)
            assign(frame, {name: h.native for name, h in hooks.items() if now.get(name) is h.wrapper})
        self._open -= 1
        if self._open:
            return
        for put, names, name, hook in self._hooks:
            if names[name] is hook.wrapper:
                put(name, hook.native)
        for names, name, hook in self._modules:
            if names.get(name) is hook.wrapper:
                names[name] = hook.native
        while self._undo:
            holder, key, hook = self._undo.pop()
            if any(at == key and value is hook.wrapper for at, value in _entries(holder)):
                _put(holder, key, hook.native)

    def _install(self) -> None:
        if not self._hooks or not all([names[name] is hook.native for _, names, name, hook in self._hooks]):  # noqa: C419
            self._make_hooks()  # Someone else has patched PyOpenCL, and theirs is what must be called.
        for put, _, name, hook in self._hooks:
            put(name, hook.wrapper)
        for names, name, hook in self._modules:
            if names.get(name) is hook.native:
                names[name] = hook.wrapper

    def _make_hooks(self) -> None:
        known = {id(function): h for *_, h in self._hooks for function in (h.native, h.wrapper)}
        self._hooks, self._modules = [], []
        for put, names, name, wrap in self._targets:
            if id(names[name]) not in known:
                known[id(names[name])] = Hook(names[name], wrap)
            self._hooks.append((put, names, name, known[id(names[name])]))
        self._watched = {id(h.native): h for _, _, name, h in self._hooks if name in self._watched_names}

    def _is_held_elsewhere(self) -> bool:
        return max([sys.getrefcount(hook.native) for hook in self._watched.values()]) > 2

    def _replace_locals(self, innermost: FrameType) -> list[tuple[FrameType, dict[str, Hook]]]:
        replaced = []
        for frame in outwards(innermost):
            if frame.f_code.co_varnames or frame.f_code.co_cellvars or frame.f_code.co_freevars:
                own = variables(frame)
                hooks = {name: hook for name, value in own.items() if (hook := self._watched.get(id(value)))}
                changes = {name: hook.wrapper for name, hook in hooks.items()}
                changes |= {name: new for name, value in own.items() if (new := self._rebound(value))}
                if changes:
                    assign(frame, changes)
                    replaced.append((frame, hooks))
        return replaced

    def _rebound(self, value: Any) -> MethodType | None:
        """For a bound method that is watched, its like. It stays after the block, and then only passes on."""
        if type(value).__name__ in ("method", "nb_bound_method"):
            hook = self._watched.get(id(getattr(value, "__func__", None)))
            return MethodType(hook.wrapper, value.__self__) if hook else None
        return None

    def _replace_everywhere(self) -> None:
        holders = gc.get_referrers(*(hook.native for hook in self._watched.values()))
        indirect = [holder for holder in holders if type(holder) is tuple or self._rebound(holder)]
        for holder in holders + (gc.get_referrers(*indirect) if indirect else []):
            if holder is holders or holder is indirect:
                continue
            for key, value in list(_entries(holder)):
                if hook := self._watched.get(id(value)):
                    _put(holder, key, hook.wrapper)
                    if _is_module(holder):
                        self._modules.append((holder, key, hook))
                    else:
                        self._undo.append((holder, key, hook))
                elif method := self._rebound(value):
                    _put(holder, key, method)


def _setter(owner: Any) -> Callable[[str, Any], None]:
    return partial(setattr, owner) if isinstance(owner, type) else vars(owner).__setitem__


def _is_module(holder: Any) -> bool:
    """Python also keeps a copy of the globals of an extension module."""
    name = holder.get("__name__") if type(holder) is dict else None
    return isinstance(name, str) and (
        name == "pyopencl._cl" or getattr(sys.modules.get(name), "__dict__", None) is holder
    )


def _entries(holder: Any) -> Iterator[tuple[Any, Any]]:
    """The references of an object that can be replaced."""
    kind = type(holder)
    if issubclass(kind, dict):
        for key, value in list(dict.items(holder)):
            yield key, value.__func__ if type(value) is staticmethod else value
    elif kind is list:
        yield from enumerate(holder)
    elif kind is CellType:
        with suppress(ValueError):
            yield "cell_contents", holder.cell_contents
    elif kind is FunctionType:
        yield from enumerate(holder.__defaults__ or ())
    elif kind is partial:
        yield "func", holder.func
    elif kind.__dictoffset__ and not issubclass(kind, type):
        yield from list(object.__getattribute__(holder, "__dict__").items())


def _put(holder: Any, key: Any, value: Any) -> None:
    kind = type(holder)
    if issubclass(kind, dict) and "__module__" in holder and "__doc__" in holder:
        classes = [each for each in gc.get_referrers(holder) if isinstance(each, type) and key in vars(each)]
        if classes:  # A class caches its attributes, and would make a method of a Python function.
            is_plain = type(value) is FunctionType and not hasattr(type(holder[key]), "__get__")
            type.__setattr__(classes[0], key, staticmethod(value) if is_plain else value)
            return
    if issubclass(kind, dict) or kind is list:
        holder[key] = value
    elif kind is CellType:
        holder.cell_contents = value
    elif kind is FunctionType:
        holder.__defaults__ = (*holder.__defaults__[:key], value, *holder.__defaults__[key + 1 :])
    elif kind is partial:
        holder.__setstate__((value, holder.args, holder.keywords, holder.__dict__))
    else:
        object.__getattribute__(holder, "__dict__")[key] = value
