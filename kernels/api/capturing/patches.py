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
from operator import attrgetter
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any

from .frames import assign, outwards, variables


class Hook:
    """One function and its wrapper."""

    __slots__ = ("native", "wrapper")

    def __init__(self, native: Any, wrap: Wrap) -> None:
        self.native: Any = native
        self.wrapper: Any = update_wrapper(wrap(self), native, updated=())
        del self.wrapper.__wrapped__

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """To be kept instead of `native`: a stray reference to that makes every block search the heap."""
        return self.native(*args, **kwargs)


Wrap = Callable[[Hook], Callable[..., Any]]
Target = tuple[Any, str, Wrap]
"""A module or a class, the name of a function in it, and what makes the wrapper."""


_native = attrgetter("native")


class _Owner:
    """A module or a class. Its functions are compared, and those of a module exchanged, all in one go."""

    def __init__(self, owner: Any) -> None:
        self._owner, self.entries = owner, vars(owner).items()
        self.natives: dict[str, Any] = {}
        self.wrappers: dict[str, Any] = {}
        self.put: Callable[[dict[str, Any]], None] = (
            self._set_each if isinstance(owner, type) else vars(owner).update
        )

    def _set_each(self, functions: dict[str, Any]) -> None:
        for name, function in functions.items():
            setattr(self._owner, name, function)

    def restore(self) -> None:
        """What someone else has put there meanwhile stays."""
        if self.wrappers.items() <= self.entries:
            self.put(self.natives)
        else:
            ours = [name for name, wrapper in self.wrappers.items() if (name, wrapper) in self.entries]
            self.put({name: self.natives[name] for name in ours})


class Patches:
    def __init__(self, targets: Iterable[Target], watched: Iterable[str]) -> None:
        """`watched` names the functions that code may have taken earlier."""
        self._targets = [(owner, name, wrap) for owner, name, wrap in targets if name in vars(owner)]
        self._watched_names = frozenset(watched)
        self._owners: list[_Owner] = []
        self._hooks: list[Hook] = []
        self._watched: dict[int, Hook] = {}
        """By the identity of the function."""
        self._references = 0
        """How many there are to the watched functions, as `_is_held_elsewhere` counts, if all are ours."""
        self._modules: list[tuple[dict[str, Any], str, Hook]] = []
        """The global variables that were found to hold one."""
        self._undo: list[tuple[Any, Any, Hook]] = []
        self._open = 0
        self.lock = threading.RLock()
        """To be held around `enter` and `leave`."""

    def enter(self, frame: FrameType) -> list[tuple[FrameType, dict[str, Hook]]]:
        """Returns the local variables that were replaced, for `leave`."""
        self._open += 1
        replaced: list[tuple[FrameType, dict[str, Hook]]] = []
        try:
            if self._open == 1:
                self._install()
            if self._is_held_elsewhere():
                replaced += self._replace_locals(frame)
                if self._is_held_elsewhere():
                    self._replace_everywhere()
        except BaseException:  # The search is long enough to be interrupted.
            self.leave(replaced)
            raise
        return replaced

    def leave(self, replaced: Sequence[tuple[FrameType, dict[str, Hook]]]) -> None:
        for frame, hooks in replaced:
            now = variables(frame)
            assign(frame, {name: h.native for name, h in hooks.items() if now.get(name) is h.wrapper})
        self._open -= 1
        if self._open:
            return
        for owner in self._owners:
            owner.restore()
        for names, name, hook in self._modules:
            if names.get(name) is hook.wrapper:
                names[name] = hook.native
        while self._undo:
            holder, key, hook = self._undo.pop()
            if any(at == key and value is hook.wrapper for at, value in _entries(holder)):
                _put(holder, key, hook.native)

    def _install(self) -> None:
        if not self._owners or not all([each.natives.items() <= each.entries for each in self._owners]):  # noqa: C419
            self._make_hooks()  # Someone else has patched PyOpenCL, and theirs is what must be called.
        for owner in self._owners:
            owner.put(owner.wrappers)
        for names, name, hook in self._modules:
            if names.get(name) is hook.native:
                names[name] = hook.wrapper

    def _make_hooks(self) -> None:
        known = {id(function): hook for hook in self._hooks for function in (hook.native, hook.wrapper)}
        owners = {owner: _Owner(owner) for owner, _, _ in self._targets}
        self._hooks, self._watched, self._modules = [], {}, []
        for owner, name, wrap in self._targets:
            function = vars(owner)[name]
            hook = known[id(function)] = known.get(id(function)) or Hook(function, wrap)
            owners[owner].natives[name], owners[owner].wrappers[name] = hook.native, hook.wrapper
            self._hooks.append(hook)
            if name in self._watched_names:
                self._watched[id(hook.native)] = hook
        self._owners = list(owners.values())
        # The hook has one, the counting another, and each owner's table one more.
        self._references = 2 * len(self._watched) + sum(id(h.native) in self._watched for h in self._hooks)

    def _is_held_elsewhere(self) -> bool:
        return sum(map(sys.getrefcount, map(_native, self._watched.values()))) > self._references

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
        gc.unfreeze()  # The search would pass over frozen objects, and their launches would be lost.
        holders = gc.get_referrers(*(hook.native for hook in self._watched.values()))
        indirect = [holder for holder in holders if type(holder) is tuple or self._rebound(holder)]
        for holder in holders + (gc.get_referrers(*indirect) if indirect else []):
            if holder is holders or holder is indirect or any(holder is o.natives for o in self._owners):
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
