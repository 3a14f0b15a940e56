"""The record of one trace: its values so far, and what it assumed."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import Error, TraceError
from ...graph.host import Guard
from ...graph.kinds import HOST, OF_LOOPS, VIEWS
from ...graph.node import DType, Origin, Shape
from .frames import current_origin
from .scopes import Scope, Scopes

if TYPE_CHECKING:
    from .storage import Storage

NODE_LIMIT = 200_000

DTYPES = frozenset(
    np.dtype(name)
    for name in ("bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
)

PAIR = "pair"
"""The operation of every complex array. Its inputs are the real and the imaginary part."""


@dataclass(eq=False)
class Body:
    """The step of one `repeat`."""

    parent: Body | None
    start: int
    end: int = 0
    """Its values lie between these places of the record. It has no end while it is being traced."""
    finals: dict[Value, Value] = field(default_factory=dict)
    """For each item of the state, what it is after the loop."""


@dataclass(eq=False, slots=True)
class Value:
    """A node before it has a name. Names wait for the end, when it is known which nodes live."""

    op: str
    inputs: tuple[Value, ...]
    shape: Shape
    dtype: DType
    attrs: Mapping[str, Any]
    stem: str
    """What its name will start with."""
    scope: Scope
    origin: Origin | None
    call: int
    """Which NumPy call of the user's made it."""
    number: int
    """Its place in the record."""
    from_arrays: bool
    """Whether it depends on the contents of an array argument, on a hand-written kernel or on a loop."""
    example: Any = None
    """The value, for an input, a host scalar or a constant. If it depends on a loop, only its type counts."""
    body: Body | None = None
    """The innermost loop in which it is made again at every step."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def behind_views(self) -> Value:
        """The value that this is a view of, or itself."""
        return self._behind(VIEWS)

    def behind_reshapes(self) -> Value:
        """The value whose buffer this one can be, since it has the same elements in the same order."""
        return self._behind({"reshape"})

    def _behind(self, ops: Container[str]) -> Value:
        value = self
        while value.op in ops:
            value = value.inputs[0]
        return value

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"


class Recorder:
    def __init__(self, scopes: Scopes, package: str, *, owns_constants: bool = False) -> None:
        self.scopes = scopes
        self.package = package
        """The top-level package of the traced function."""
        self.owns_constants = owns_constants
        """Whether the known arrays never change, so that a constant needs no copy."""
        self.values: list[Value] = []
        self.guards: dict[Value, Guard] = {}
        self.constants: dict[tuple[object, ...], tuple[NDArray[Any], Value]] = {}
        """By the place of the array that it was copied from, which is kept so that no other takes it."""
        self.closed_over: dict[int, NDArray[Any]] = {}
        """The arrays from outside the function that it has read."""
        self.layout_choices: list[tuple[int, Storage, int]] = []
        """(layout sources, storage, version): the sources' layouts matter if the storage changes later."""
        self.fixed_layouts = 0
        """The arguments whose layouts matter in any case; one bit per input."""
        self.launch_reads: dict[Value, list[Value]] = {}
        """Every array that a launch was given. Its inputs have only one of those that are the same memory."""
        self.masks: dict[Value, tuple[Value, ...]] = {}
        """Where NumPy would have computed an elementwise value. Elsewhere it is unused, and may be NaN."""
        self.of_complex: set[Value] = set()
        """The real values that operations on complex ones were lowered to."""
        self.examples: dict[Value, Any] = {}
        """What some values hold for the example arguments, once a host call has asked."""
        self.at_end: list[Callable[[], None]] = []
        """What is to be done when the traced function has returned."""
        self.refusal: TraceError | None = None
        self.bodies: list[Body] = []
        self.body: Body | None = None
        """The one that is being traced."""
        self.call = 0
        self.call_depth = 0
        self.place: tuple[Scope, Origin | None] | None = None
        """Where the current NumPy call was made, once a node has asked."""

    def add(
        self,
        op: str,
        inputs: Iterable[Value],
        shape: Shape,
        dtype: DType,
        attrs: Mapping[str, Any] | None = None,
        *,
        stem: str | None = None,
        example: Any = None,
    ) -> Value:
        if len(self.values) >= NODE_LIMIT:
            raise too_many_nodes()
        require_supported(dtype)
        inputs = tuple(inputs)
        if op != PAIR and op not in HOST and "c" in (dtype.kind, *[each.dtype.kind for each in inputs]):
            from .complex_lowering import lowered  # which adds real values here

            start = len(self.values)
            result = lowered(op, inputs, shape, dtype, attrs or {}, stem)
            self.of_complex.update(self.values[start:])
            return result
        place = self.place or self.scopes.locate()
        if self.call_depth:
            self.place = place
        from_arrays = op in ("input", "launch") or any(value.from_arrays for value in inputs)
        call = self.call if self.call_depth else 0
        value = Value(
            op,
            inputs,
            shape,
            dtype,
            attrs or {},
            stem or op,
            *place,
            call,
            len(self.values),
            from_arrays,
            example,
        )
        if self.bodies:
            self._locate_in_loops(value)
        self.values.append(value)
        return value

    def _locate_in_loops(self, value: Value) -> None:
        value.from_arrays |= value.op in OF_LOOPS
        if value.from_arrays and value.op == "scalar":
            value.example = type(value.example)(1)  # No step need have this value, so it must raise nothing.
        if not value.op.startswith("final"):
            require_outside_steps(value.inputs)
        if value.op not in OF_LOOPS and (value.op in HOST or value.op in VIEWS or value.op == "constant"):
            bodies = (each.body for each in value.inputs if each.body)
            value.body = max(bodies, key=lambda body: body.start, default=None)
        else:
            value.body = self.body

    @contextmanager
    def repeating(self) -> Iterator[Body]:
        body = self.body = Body(self.body, len(self.values))
        self.bodies.append(body)
        try:
            yield body
        finally:
            self.body, body.end = body.parent, len(self.values)

    def restrict(self, made: Iterable[Value], mask: Value) -> None:
        """Note that these values count only where a mask holds."""
        for value in made:
            extents = zip(mask.shape[::-1], value.shape[::-1], strict=False)
            if "loop" in value.attrs and mask.ndim <= value.ndim and all(m in (1, n) for m, n in extents):
                self.masks[value] = (*self.masks.get(value, ()), mask)

    def pin(self, value: Value, *, only_type: bool = False, origin: Origin | None = None) -> Any:
        """The example of a host value, which from now on every call must give too."""
        if value.from_arrays and not only_type:
            raise refusal(
                "Python needs the value of a scalar that changes with the steps of a repeat, for a branch, a "
                "range, a slice or a function of `math`.",
                "Use NumPy on it (np.sin, np.where, x[i]), or keep it out of the state if it never changes.",
            )
        if value.from_arrays:
            value.attrs = {**value.attrs, "like": value.example}
            return value.example
        guard = self.guards.get(value)
        if guard is None or (guard.only_type and not only_type):
            self.guards[value] = Guard(value.example, only_type, origin or current_origin())
        return value.example

    def __enter__(self) -> None:
        """Begin one NumPy call of the user's; calls within it count as the same one."""
        self.call += self.call_depth == 0
        self.call_depth += 1

    def __exit__(self, *_: object) -> None:
        self.call_depth -= 1
        if self.call_depth == 0:
            self.place = None


class _Thread(threading.local):
    recorder: Recorder | None = None
    prefix = ""


_thread = _Thread()


def active() -> Recorder | None:
    return _thread.recorder


def is_tracing() -> bool:
    """Whether this thread is running a function for `trace`."""
    return _thread.recorder is not None


def current() -> Recorder:
    if _thread.recorder is None:
        raise escaped()
    return _thread.recorder


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    outer, _thread.recorder = _thread.recorder, recorder
    try:
        yield
    finally:
        _thread.recorder = outer
        recorder.scopes.close()


@contextmanager
def suspended() -> Iterator[None]:
    """Inside, this thread runs plain NumPy."""
    outer, _thread.recorder = _thread.recorder, None
    try:
        yield
    finally:
        _thread.recorder = outer


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Put `name/` before the names of the nodes made inside. It serves tracing, `capture` and `fusing`."""
    recorder = active()
    if recorder is None:
        outer, _thread.prefix = _thread.prefix, f"{_thread.prefix}{name}/"
        try:
            yield
        finally:
            _thread.prefix = outer
        return
    recorder.scopes.enter(str(name))
    try:
        yield
    finally:
        recorder.scopes.leave()


def scope_prefix() -> str:
    """The scopes that this thread has opened outside tracing."""
    return _thread.prefix


def ancestors(roots: Iterable[Value]) -> list[Value]:
    """The roots and all that they read, in the order in which they were made."""
    found = set(roots)
    pending = list(found)
    while pending:
        fresh = set(pending.pop().inputs) - found
        found |= fresh
        pending.extend(fresh)
    return sorted(found, key=lambda value: value.number)


def located(kind: type[Error], problem: str, way_out: str, origin: Origin | None = None) -> Error:
    origin = origin or current_origin()
    place = f"\n  at {origin}" + (f": {origin.text}" if origin.text else "") if origin else ""
    return kind(f"{problem}{place}\n{way_out}")


def refusal(problem: str, way_out: str, origin: Origin | None = None) -> Error:
    """An error to raise. It is remembered, because NumPy's C code may swallow it or raise another instead."""
    error = located(TraceError, problem, way_out, origin)
    if (recorder := active()) is not None and isinstance(error, TraceError):
        recorder.refusal = error
    return error


def escaped() -> Error:
    return refusal(
        "A traced value is used outside the trace, or the thread, that made it.",
        "Return it from the traced function instead of storing it.",
    )


def require_outside_steps(read: Iterable[Value]) -> None:
    if any(value.body and value.body.end for value in read):
        raise refusal(
            "A value that a step of a repeat made is used after the loop.",
            "Make it a part of the state, and return it from the step.",
        )


def too_many_nodes() -> Error:
    return refusal(
        f"The graph would have more than {NODE_LIMIT:,} nodes, because Python loops unroll.",
        "Use operations on whole arrays, or fk.repeat, which traces one step.",
    )


def require_supported(dtype: DType) -> None:
    if dtype not in DTYPES:
        raise refusal(
            f"The dtype {dtype} cannot be traced.",
            "Use bool, an integer type, float16 to float64, complex64 or complex128, in native byte order.",
        )


def not_for_complex(what: str) -> Error:
    return refusal(
        f"{what} is not supported on complex numbers.",
        "Work on z.real and z.imag, or do this step outside the traced function.",
    )
