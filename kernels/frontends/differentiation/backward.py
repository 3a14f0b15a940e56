"""One backward pass: from a loss, through the record in reverse, to the marked arguments."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from ...errors import Error
from ...graph.kinds import VIEWS
from ...graph.node import DType
from ..tracing.recorder import Value, refusal
from .algebra import HALF, SINGLE, carried, identity
from .elementwise import DERIVATIVES, STEPS, by_operand, divisors_among
from .parts import Part, total
from .reductions import OVER_AXES, cumprod_without_division
from .structural import STRUCTURAL
from .tape import Mark, Tape

_REARRANGEMENTS = VIEWS | {"concatenate", "pad", "roll", "update", "copy"}


class Backward:
    def __init__(self, tape: Tape, arguments: Sequence[Value]) -> None:
        self._tape, self._algebra, self._arguments = tape, tape.algebra, arguments
        self._active = set(arguments)
        """The values that vary with the arguments."""
        self._wide = {value for value in arguments if value.dtype == HALF}
        """float16 values whose gradients stay in float32: arguments, casts of wider values, their views,
        and scalars, since the terms of a loss get the whole loss scale."""
        self._first: dict[Value, Value] = {}
        """For a view or a cast that the function made more than once, the first, which collects for all."""
        self._parts: dict[Value, list[Part]] = {}
        self._path: list[Value] = []
        self._divisors: set[Value] = set()
        """Divisors and their terms, as far as the pass has come."""
        self._rules = {**STRUCTURAL, **OVER_AXES}
        if tape.depth > 1:
            self._rules["cumprod"] = cumprod_without_division
        self._follow(tape.recorder.values[arguments[-1].number + 1 :])

    def gradients(self, loss: Value, scale: Value) -> list[Value]:
        """The pass runs on `scale` times the loss, and its results are divided again."""
        with self._beside(loss):
            seed = self._algebra.cast(scale, carried(loss.dtype))
        if loss in self._active:
            self._parts[self._first.get(loss, loss)] = [seed]
        for node in reversed(self._path):
            if node in self._parts:
                with self._beside(node):
                    self._through(node)
        return [self._finished(argument, scale, loss) for argument in self._arguments]

    def _follow(self, record: Sequence[Value]) -> None:
        seen: dict[Hashable, Value] = {}
        for value in record:
            self._algebra.offer(value)
            varying = [each for each in self._sources(value) if each in self._active]
            if not varying or (value.dtype.kind != "f" and value.op not in ("launch", "host_call")):
                continue
            self._active.add(value)
            self._path.append(value)
            is_mark = self._tape.marks.get(value) in (Mark.GIVEN, Mark.SEALED)
            if value.dtype == HALF and not is_mark and self._stays_wide(value, varying):
                self._wide.add(value)
            if value not in self._tape.marks and (value.op in VIEWS or value.op == "astype"):
                read = [self._first.get(each, each) for each in value.inputs]
                key = identity(value.op, read, value.shape, value.dtype, value.attrs)
                self._first[value] = seen.setdefault(key, value)

    def _sources(self, value: Value) -> Sequence[Value]:
        mark = self._tape.marks.get(value)
        if mark is Mark.STOP or value.op in STEPS:
            return ()
        if mark is Mark.GIVEN:
            return (*value.inputs, *self._tape.calls[value].operands)
        if value.op == "final":  # Over the steps, any item of the state may reach any other.
            body = value.inputs[1].body
            return [each for final in body.finals.values() for each in final.inputs] if body else ()
        return (*value.inputs, *self._tape.recorder.launch_reads.get(value, ()))

    def _stays_wide(self, value: Value, varying: list[Value]) -> bool:
        moves = value.op == "astype" or value.op in _REARRANGEMENTS
        return not value.shape or (moves and all(self._dtype(each) != HALF for each in varying))

    def _dtype(self, value: Value) -> DType:
        return SINGLE if value in self._wide else value.dtype

    @contextmanager
    def _beside(self, node: Value) -> Iterator[None]:
        """New nodes are named after this one's scope, and point to its line."""
        recorder = self._tape.recorder
        outer, recorder.place = recorder.place, (self._tape.mirror(node.scope), node.origin)
        try:
            yield
        finally:
            recorder.place = outer

    def _take(self, value: Value) -> Value:
        if value not in self._parts:
            return self._algebra.zeros((), self._dtype(value))
        return total(self._algebra, self._parts.pop(value), value.shape, self._dtype(value))

    def _give(self, value: Value, part: Part | None) -> None:
        if part is not None and value in self._active and value.size:
            if isinstance(part, Value):
                part = self._algebra.cast(part, self._dtype(value))
            self._parts.setdefault(self._first.get(value, value), []).append(part)

    def _through(self, node: Value) -> None:
        if node in self._tape.recorder.of_complex:
            raise refusal(
                "A gradient cannot pass through complex numbers.",
                "Write this step with the real and imaginary parts in two real arrays.",
                node.origin,
            )
        if self._tape.marks.get(node) is Mark.GIVEN:
            self._through_call(node)
            return
        if self._tape.marks.get(node) is Mark.SEALED:
            raise self._tape.calls[node].leak()
        if node.op not in DERIVATIVES and node.op not in self._rules:
            raise _no_derivative(node)
        g, divides = self._take(node), node in self._divisors
        self._divisors.update(divisors_among(node, divides))
        for place, operand in enumerate(node.inputs):
            if operand not in self._active or not operand.size:
                continue
            dtype = self._dtype(operand)
            if node.op in self._rules:
                self._give(operand, self._rules[node.op](self._algebra, node, g, place, dtype))
            elif (found := by_operand(self._algebra, node, g, place, dtype, divides)) is not None:
                self._give(operand, self._algebra.summed_to(found, node.shape, operand.shape, dtype))

    def _through_call(self, node: Value) -> None:
        call, algebra = self._tape.calls[node], self._algebra
        pending = [result.inputs[0] for result in call.results]
        seen = set(pending)
        while pending:
            value = pending.pop()
            if value in self._active and self._tape.calls.get(value) is not call:
                if value.number < call.start:
                    raise call.closes_over()
                fresh = set(self._sources(value)) - seen
                seen |= fresh
                pending += fresh
        incoming = [
            algebra.spread(algebra.cast(self._take(each), each.dtype), each.shape) for each in call.results
        ]
        for operand, gradient in call.pull_back(incoming, self._tape.mirror(node.scope)):
            self._give(operand, gradient)

    def _finished(self, argument: Value, scale: Value, loss: Value) -> Value:
        algebra = self._algebra
        with self._beside(loss):
            gradient = self._take(argument)
            with algebra.unit():
                gradient = algebra.arithmetic("divide", carried(argument.dtype), gradient, scale)
                return algebra.spread(algebra.cast(gradient, argument.dtype), argument.shape)


def _no_derivative(node: Value) -> Error:
    stop = "or pass its arguments through fk.stop_gradient."
    if node.op == "final":
        return refusal(
            "The loss depends on the result of fk.repeat, which keeps no steps to go back through.",
            f"Use a Python loop, which unrolls; or give it a derivative with fk.with_derivative, {stop}",
            node.origin,
        )
    if node.op in ("returned", "result"):
        call = node.inputs[0]
        what = (
            f"the hand-written kernel {call.stem}"
            if node.op == "result"
            else f"fk.host_call of {call.attrs['call'].name}"
        )
        return refusal(
            f"The loss depends on {what}, which has no derivative.",
            f"Call it in a function that is wrapped in fk.with_derivative, {stop}",
            node.origin,
        )
    return refusal(
        f"np.{node.op} has no derivative.", f"Give it one with fk.with_derivative, {stop}", node.origin
    )
