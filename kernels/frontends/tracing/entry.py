"""`trace`: run a function once on stand-ins, and keep what it did."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType
from typing import Any

from ...graph.graph import Graph
from ...graph.node import Origin
from .assembly import assemble, check_closed_over
from .exchanges import prepared
from .failures import explained
from .frames import is_machinery
from .inputs import Inputs
from .interception import seen_by_tracing, watching_numpy
from .outputs import Outputs
from .recorder import Recorder, recording, refusal
from .scopes import Scopes


def trace(
    f: Callable[..., Any], /, *args: Any, static: Iterable[str | int] | str | int = (), **kwargs: Any
) -> Graph:
    """The graph of what `f` computes from arguments of these shapes and dtypes.

    `static` names, or gives the positions of, the arguments whose values are built into the graph. The
    arguments are left as they are, even if `f` writes to them.
    """
    layers = _layers(f)
    codes = [layer.__code__ for layer in layers if hasattr(layer, "__code__")]
    module = getattr(layers[-1], "__module__", None) or ""
    recorder = Recorder(Scopes(frozenset(codes)), "" if is_machinery(module) else module.partition(".")[0])
    origin = _definition(codes[-1]) if codes else None
    with recording(recorder):
        inputs = Inputs(f, args, kwargs, static)
        result = _run(f, inputs, recorder, origin)
        outputs = Outputs(result, inputs, origin)
        check_closed_over(recorder, inputs, origin)
    return assemble(_name(layers), recorder, inputs, outputs)


def _run(f: Callable[..., Any], inputs: Inputs, recorder: Recorder, origin: Origin | None) -> Any:
    with prepared([f, *inputs.fixed, *inputs.classes], recorder.package) as lost, watching_numpy():
        try:
            result = inputs.call(seen_by_tracing(f))
        except Exception as error:
            if (clearer := explained(error, recorder)) is error:
                raise
            raise clearer from None
        for action in recorder.at_end:
            action()
    if recorder.refusal is not None:  # something caught it, and took a path that real arrays would not take
        raise recorder.refusal
    if lost:
        raise refusal(
            f"The function stores a traced value in {lost[0]}, which a compiled program cannot do.",
            "Pass that state as an argument, and return the new value or update it in place.",
            origin,
        )
    if (path := inputs.changed_container()) is not None:
        raise refusal(
            f"The function replaces, adds or removes `{path}` in an argument, which a program cannot do.",
            "Update the array in place (`x[...] = new`, `x += step`), or return the new value.",
            origin,
        )
    return result


def _layers(f: Any) -> list[Any]:
    """A callable, and what it hands the call to, down to the user's function."""
    layers = [f]
    while True:
        if hasattr(f, "__wrapped__"):
            f = f.__wrapped__
        elif isinstance(f, partial):
            f = f.func
        elif not hasattr(f, "__code__") and hasattr(type(f).__call__, "__code__"):
            f = type(f).__call__
        else:
            return layers
        layers.append(f)


def _name(layers: list[Any]) -> str:
    name: str = getattr(layers[-1], "__name__", "function")
    return type(layers[-2]).__name__ if name == "__call__" and len(layers) > 1 else name.strip("<>")


def _definition(code: CodeType) -> Origin:
    file, line = code.co_filename, code.co_firstlineno
    return Origin(file, line, linecache.getline(file, line).strip())
