"""Functions whose derivative the user gives, such as those that launch a hand-written kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...errors import ArgumentError, Error
from ...graph import trees
from ..tracing.frames import current_origin
from ..tracing.interception import seen_by_tracing
from ..tracing.masked import Masked
from ..tracing.operands import as_tracer
from ..tracing.recorder import Value, refusal
from ..tracing.scopes import Scope
from ..tracing.tracer import Tracer
from .leaves import is_numeric
from .tape import Mark, Tape, in_place_of, running_tape


def with_derivative(function: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with `backward(g, result, *args, **kwargs)` in place of its own derivative.

    `g` is the gradient of the result, and has its form. `backward` returns a tuple with the gradient of each
    positional argument, or None where none passes; for a single argument, that gradient will do.
    """
    if not callable(function) or not callable(backward):
        raise ArgumentError(f"with_derivative takes two functions, not {function!r} and {backward!r}.")

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        tape = running_tape()
        if tape is None:
            return function(*args, **kwargs)
        return GivenCall(tape, function, backward).run(args, kwargs)

    return wrapped


def _varies(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype.kind == "f"


def _frozen(tree: Any) -> Any:
    """Copies, which later writes do not reach."""
    return trees.build(
        tree, lambda item: in_place_of(item, item.read()) if isinstance(item, Tracer) else item
    )


def _described(item: Any) -> Any:
    return trees.describe(
        item, "", lambda leaf, _: leaf.with_known_mask() if isinstance(leaf, Masked) else leaf
    )


class GivenCall:
    """One call of such a function while something is being differentiated."""

    def __init__(self, tape: Tape, function: Callable[..., Any], backward: Callable[..., Any]) -> None:
        self._tape, self._function, self._backward = tape, function, backward
        self._name, self._origin = getattr(function, "__name__", "The function"), current_origin()
        self.operands: list[Value] = []
        self.results: list[Value] = []
        self.start = len(tape.recorder.values)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = _described(args)
        self._args, self._kwargs = _described(_frozen(given)), _described(_frozen(_described(kwargs)))
        copies: dict[int, tuple[Tracer, Tracer]] = {}

        def sealed(item: Any) -> Any:
            if not _varies(item) or item.is_known:
                return item
            if id(item) not in copies:
                self.operands.append(item.read())
                copies[id(item)] = item, in_place_of(item, self._marked(item.read(), Mark.SEALED))
            return copies[id(item)][1]

        result = _described(seen_by_tracing(self._function)(*trees.build(given, sealed), **kwargs))
        for original, copy in copies.values():
            if copy.storage.version:
                original.write(copy.read())

        def marked(item: Any) -> Any:
            if not _varies(item):
                return item
            self.results.append(self._marked(item.read(), Mark.GIVEN))
            return in_place_of(item, self.results[-1])

        self._result = _described(_frozen(_described(trees.build(result, marked))))
        return _frozen(self._result)

    def _marked(self, value: Value, kind: Mark) -> Value:
        marked = self._tape.mark(value, kind)
        self._tape.calls[marked] = self
        return marked

    def pull_back(self, incoming: Sequence[Value], scope: Scope) -> list[tuple[Value, Value]]:
        """Trace `backward`: from the gradient of each of `results` to (operand, gradient) pairs."""
        supply, recorder = iter(incoming), self._tape.recorder

        def gradient(item: Any) -> Tracer | None:
            return Tracer.result(next(supply), range(item.ndim)) if _varies(item) else None

        g, args = trees.build(self._result, gradient), _frozen(self._args)
        place, recorder.place = recorder.place, None
        recorder.scopes.resume(scope)
        try:
            found = self._backward(g, _frozen(self._result), *args, **_frozen(self._kwargs))
            if len(args) == 1 and not (type(found) is tuple and len(found) == 1):
                found = (found,)
            return list(self._matched(self._args, found, "its arguments"))
        finally:
            recorder.scopes.leave()
            recorder.place = place

    def _matched(self, tree: Any, found: Any, path: str) -> Iterator[tuple[Value, Value]]:
        if found is None and tree is not self._args:
            return
        if isinstance(tree, trees.Branch):
            keys, items = trees.split(found) or ((), ())
            given = dict(zip(keys, items, strict=True))
            if given.keys() != set(tree.keys):
                raise self._mismatch(f"gives no gradient for each of the {len(tree.keys)} items of {path}")
            for key, child in zip(tree.keys, tree.children, strict=True):
                yield from self._matched(child, given[key], f"{path}[{key!r}]")
        elif _varies(tree):
            if not is_numeric(found) or as_tracer(found).shape != tree.shape:
                seen = (
                    f"the shape {as_tracer(found).shape}"
                    if is_numeric(found)
                    else f"a {type(found).__name__}"
                )
                raise self._mismatch(f"gives {seen} for {path}, which has the shape {tree.shape}")
            yield tree.read(), as_tracer(found).read()

    def _mismatch(self, problem: str) -> Error:
        return refusal(
            f"The derivative of {self._name} {problem}.",
            "Return a tuple with a gradient, or None, for each positional argument, in that argument's form.",
            self._origin,
        )

    def leak(self) -> Error:
        return refusal(
            f"The loss depends on something that {self._name} writes or stores, and its given derivative "
            "covers only what it returns.",
            "Make the output array inside the function, and return it.",
            self._origin,
        )

    def closes_over(self) -> Error:
        return refusal(
            f"{self._name} reads a value that is being differentiated and is not among its positional "
            "arguments, so its given derivative does not cover it.",
            "Pass that value by position, or through fk.stop_gradient.",
            self._origin,
        )
