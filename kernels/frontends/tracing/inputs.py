"""From the arguments of a call to the stand-ins that the function is run on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ArgumentError, TraceError
from ...graph import trees
from ...graph.arguments import Arguments, ArraySlot, Fixed, ScalarSlot, is_array
from ...graph.interleaved import as_real, part_dtype
from ...graph.sharing import overlaps
from ...graph.signature import repeats_elements
from . import aliasing, pairs, values
from .frames import is_machinery
from .recorder import DTYPES, Value, current
from .scalars import HostScalar, is_scalar
from .stand_in import StandIn
from .storage import Storage
from .tables import Table
from .tracer import Tracer

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


@dataclass(frozen=True, eq=False)
class _Leaf:
    path: str
    given: Any
    stand_in: Any
    """What the function gets: for an argument that is fixed, the argument itself."""
    value: Value | None = None


def _parameters(function: Callable[..., Any]) -> inspect.Signature:
    """Looks through a decorator only if it takes whatever it is given."""
    while True:
        try:
            own = inspect.signature(function, follow_wrapped=False)
        except (TypeError, ValueError):
            own = _ANYTHING
        if not hasattr(function, "__wrapped__") or any(
            p.kind not in _VARIADIC for p in own.parameters.values()
        ):
            bare = [each.replace(annotation=each.empty) for each in own.parameters.values()]
            return inspect.Signature(bare)
        inner = function.__wrapped__
        function = inner.__get__(function.__self__) if inspect.ismethod(function) else inner


class Inputs:
    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], static: Any
    ) -> None:
        self._parameters = _parameters(function)
        try:
            self._bound = self._parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(
                f"The arguments do not fit the function {self._parameters}: {error}."
            ) from None
        self._by_position, self._given = len(args), set(self._bound.arguments)
        self._bound.apply_defaults()
        self._static = self._static_paths([static] if isinstance(static, str | int) else static)
        if is_machinery(
            getattr(function, "__module__", None) or ""
        ):  # NumPy's defaults are options, not data
            self._static += [name for name in self._bound.arguments if name not in self._given]
        self.leaves: list[_Leaf] = []
        """The arrays and scalars, in the order of the graph's inputs."""
        self.fixed: list[Any] = []
        self._trees = {
            name: trees.describe(item, name, self._leaf) for name, item in self._bound.arguments.items()
        }
        for name, tree in self._trees.items():
            self._bound.arguments[name] = trees.build(tree, lambda leaf: leaf.stand_in)

        self.arrays = {place: leaf.given for place, leaf in enumerate(self.leaves) if is_array(leaf.given)}
        self.storages: dict[int, Storage] = {
            place: self.leaves[place].stand_in.storage for place in self.arrays
        }
        self.shared = overlaps(self.arrays, self.arrays)
        aliasing.link(self.storages, [leaf.path for leaf in self.leaves], self.shared)

    def _static_paths(self, static: Iterable[str | int]) -> list[str]:
        positional: list[str] = []
        named = {name: name for name in self._bound.arguments}
        for name, item in self._bound.arguments.items():
            kind = self._parameters.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                positional += [f"{name}.{place}" for place in range(len(item))]
            elif kind is inspect.Parameter.VAR_KEYWORD:
                named |= {key: f"{name}.{key}" for key in item}
            elif kind is not inspect.Parameter.KEYWORD_ONLY:
                positional.append(name)
        takes_any_name = any(each.kind is each.VAR_KEYWORD for each in self._parameters.parameters.values())
        paths = []
        for each in static:
            if isinstance(each, int) and -len(positional) <= each < len(positional):
                paths.append(positional[each])
            elif isinstance(each, str) and (each in named or takes_any_name):
                paths.append(named.get(each, each))
            else:
                raise ArgumentError(f"static names {each!r}, but the arguments are {', '.join(named)}.")
        return paths

    def _leaf(self, item: Any, path: str) -> _Leaf:
        if isinstance(
            item, StandIn | Table
        ):  # `trace` was called while tracing, or on what a trace left behind
            item = item.plain() if isinstance(item, Table) else item.concrete()
        is_static = any(path == each or path.startswith(f"{each}.") for each in self._static)
        if is_static or not (
            isinstance(item, np.ndarray | np.generic | complex) or is_array(item) or is_scalar(item)
        ):
            return self._fixed(item, path)
        if type(item) is bool or isinstance(item, str | bytes):  # `flag is True` cannot be intercepted
            return self._fixed(item, path)
        if is_scalar(item):
            value = current().add("parameter", (), (), values.scalar_dtype(item), example=item)
            leaf = _Leaf(path, item, HostScalar(value), value)
        elif is_array(item) and item.dtype in DTYPES and item.dtype.kind == "c":
            value = current().add(
                "input", (), (*map(int, item.shape), 2), part_dtype(item.dtype), example=item
            )
            leaf = _Leaf(path, item, self._tracer(item, pairs.from_interleaved(value)), value)
        elif is_array(item) and item.dtype in DTYPES:
            value = current().add("input", (), tuple(map(int, item.shape)), item.dtype, example=item)
            leaf = _Leaf(path, item, self._tracer(item, value), value)
        else:
            raise TraceError(
                f"Argument `{path}`, a {type(item).__name__} of dtype {getattr(item, 'dtype', 'complex')}, "
                "cannot be traced. Pass plain arrays of bool, integers, float16 to float64, complex64 or "
                "complex128 in native byte order, or name the argument in static=."
            )
        self.leaves.append(leaf)
        return leaf

    def _fixed(self, item: Any, path: str) -> _Leaf:
        self.fixed.append(item)
        if type(item) is not np.ndarray:
            return _Leaf(path, item, item)
        frozen = item.view()
        frozen.flags.writeable = False
        return _Leaf(path, item, Table.of(frozen))

    def _tracer(self, array: Any, value: Value) -> Tracer:
        storage = Storage(value, layout_sources=1 << len(self.leaves))
        storage.argument = len(self.leaves)
        tracer = Tracer(storage, (), value.shape, tuple(array.strides))
        tracer.writable = not repeats_elements(array) and (
            not isinstance(array, np.ndarray) or array.flags.writeable
        )
        return tracer

    @property
    def classes(self) -> list[type]:
        """Of the containers, whose methods the function may call."""
        found, pending = [], list(self._trees.values())
        while pending:
            if isinstance(tree := pending.pop(), trees.Branch):
                found.append(tree.kind)
                pending += tree.children
        return found

    def call(self, function: Callable[..., Any]) -> Any:
        """Spelled as the caller spelled it. A default is passed only where a stand-in takes its place."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for name, item in self._bound.arguments.items():
            parameter = self._parameters.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += item
            elif parameter.kind is parameter.VAR_KEYWORD:
                kwargs |= item
            elif parameter.kind is parameter.POSITIONAL_ONLY or len(args) < self._by_position:
                args.append(item)
            elif name in self._given or item is not parameter.default:
                kwargs[name] = item
        defaults = [each.default for each in self._parameters.parameters.values()]
        while len(args) > self._by_position and args[-1] is defaults[len(args) - 1]:
            args.pop()
        return function(*args, **kwargs)

    def changed_container(self) -> str | None:
        """The path of an item that the function set, added or removed in a container argument."""
        pending = [(name, tree, self._bound.arguments[name]) for name, tree in self._trees.items()]
        while pending:
            path, tree, item = pending.pop()
            if isinstance(tree, _Leaf):
                if item is not tree.stand_in:
                    return path
                continue
            parts = trees.split(item)
            if parts is None or type(item) is not tree.kind or parts[0] != tree.keys:
                return path
            pending += zip(
                [trees.extend(path, key) for key in tree.keys], tree.children, parts[1], strict=True
            )
        return None

    def arguments(self) -> Arguments:
        return Arguments(self._parameters, tuple(_form(tree) for tree in self._trees.values()))

    def examples(self) -> tuple[Any, ...]:
        return tuple(_example(leaf.given) if is_array(leaf.given) else leaf.given for leaf in self.leaves)


def _form(tree: Any) -> Any:
    if isinstance(tree, trees.Branch):
        return trees.Branch(tree.kind, tree.keys, tuple(map(_form, tree.children)))
    if tree.value is None:
        return Fixed(tree.given)
    return (
        ArraySlot(tree.stand_in.shape, tree.stand_in.dtype)
        if tree.value.op == "input"
        else ScalarSlot(type(tree.given))
    )


def _example(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        copy = np.array(values.compact(array), order="C")
    else:
        copy = array.get() if array.size else np.empty(array.shape, array.dtype)
    copy.flags.writeable = False
    copy = copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
    return as_real(copy) if copy.dtype.kind == "c" else copy
