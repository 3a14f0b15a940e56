"""Works out what each work-item of a launch reads and writes.

The kernel runs once on symbols (see `symbolic`), with the launch's range and with those integer arguments
that can matter. All other arguments are hidden from that run, so its findings hold whatever they are.

A kernel is taken to be valid: its loops end, and do so before a signed counter overflows; it reads no
variable before setting it; it has no data race within a work-group; and an index that cannot be followed
stays inside its buffer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import islpy as isl

from .accesses import Analysis, UnanalysableError
from .calls import Argument, Call, LocalArgument, MemoryArgument, Range, ValueArgument
from .independence import are_independent
from .parsing import parameters, parse
from .symbolic.findings import Findings, check_barriers
from .symbolic.interpreter import Given, Interpreter
from .symbolic.outline import Outline, outline_of
from .symbolic.solver import CONTEXT, LOCK, attempt
from .symbolic.values import LIMITS, is_integer, parts_of
from .symbolic.work import total_work
from .syntax import Routine, Variable
from .types import Pointer, Special, Type


@dataclass
class _Outcome:
    result: Analysis | UnanalysableError
    is_enough: bool = False
    """Whether showing it more arguments has been seen to change nothing."""


def analyse(routine: Routine, range: Range, arguments: Sequence[Argument]) -> Analysis:
    """Raises `UnanalysableError`. Launches that differ only in what is not `pinned` share one result.

    If the driver chooses the work-groups, barriers are accepted only where they are proven to order nothing.
    The result's routine is then without them.
    """
    outline = outline_of(routine)
    if range.local is None and outline.without_barriers is not None:
        analysis = analyse(outline.without_barriers, range, arguments)
        if are_independent(analysis, arguments):
            return analysis
    with LOCK:
        outcome = _outcome(routine, range, given(routine, arguments, outline.essential))
        if not outcome.is_enough:
            informed = _outcome(routine, range, given(routine, arguments, outline.relevant))
            if informed is outcome or _are_equal(informed.result, outcome.result):
                outcome.is_enough = True
            else:
                outcome = informed
    if isinstance(outcome.result, UnanalysableError):
        raise UnanalysableError(outcome.result.reason, outcome.result.origin)
    return outcome.result


def analyse_call(call: Call) -> Analysis:
    return analyse(parse(call.code, call.kernel), call.range, call.arguments)


def written_parameters(call: Call) -> frozenset[int]:
    """The memory arguments that a launch may write to.

    Of a kernel that cannot be analysed, those are all but the ones in constant memory and the read-only
    images: a cast can take the `const` from a pointer.
    """
    try:
        return frozenset(access.parameter for access in analyse_call(call).accesses if access.kind == "write")
    except UnanalysableError:
        memory = frozenset(at for at, each in enumerate(call.arguments) if isinstance(each, MemoryArgument))
    try:
        declared = parameters(call.code, call.kernel)
    except UnanalysableError:
        return memory
    return memory - {at for at, parameter in enumerate(declared) if _is_read_only(parameter.type)}


def _is_read_only(kind: Type) -> bool:
    if isinstance(kind, Special):
        return kind.access == "read_only"
    return isinstance(kind, Pointer) and kind.space == "constant"


def given(routine: Routine, arguments: Sequence[Argument], shown: frozenset[Variable]) -> tuple[Given, ...]:
    """All that a run on symbols is told of the arguments."""
    kernel = routine.kernel
    if len(arguments) != len(kernel.parameters):
        reason = f"`{kernel.name}` takes {len(kernel.parameters)} arguments, and was given {len(arguments)}"
        raise UnanalysableError(reason, kernel.origin)
    return tuple(
        _given(routine, parameter, argument, parameter in shown)
        for parameter, argument in zip(kernel.parameters, arguments, strict=True)
    )


def _given(routine: Routine, parameter: Variable, argument: Argument, is_shown: bool) -> Given:
    kind = parameter.type
    is_memory = (
        kind.space != "local" if isinstance(kind, Pointer) else isinstance(kind, Special) and kind.is_image
    )
    if isinstance(argument, MemoryArgument) and is_memory:
        return argument.nbytes
    if isinstance(kind, Pointer) and is_memory:
        if argument is None or (isinstance(argument, ValueArgument) and not any(argument.example)):
            return None
    elif isinstance(argument, ValueArgument) and len(argument.example) == kind.size and not is_memory:
        if not is_shown:
            return "hidden"
        numbers = tuple(
            int.from_bytes(argument.example[at : at + own.size], "little", signed=LIMITS[own.name][0] < 0)
            if is_integer(own)
            else None
            for at, own in parts_of(kind)
        )
        return numbers if any(number is not None for number in numbers) else "hidden"
    elif isinstance(argument, LocalArgument) if isinstance(kind, Pointer) else kind == Special("sampler_t"):
        return "hidden"
    raise UnanalysableError(
        f"the argument for `{parameter.name}` does not fit its type", routine.kernel.origin
    )


@lru_cache(maxsize=2048)
def _outcome(routine: Routine, items: Range, arguments: tuple[Given, ...]) -> _Outcome:
    try:
        return _Outcome(_analysed(outline_of(routine), items, arguments))
    except UnanalysableError as error:
        return _Outcome(error.with_traceback(None))
    except RecursionError:
        return _Outcome(UnanalysableError("the kernel is nested too deeply to follow", routine.kernel.origin))


def _analysed(outline: Outline, items: Range, arguments: tuple[Given, ...]) -> Analysis:
    _check_groups(outline, items)
    pinned = frozenset(at for at, each in enumerate(arguments) if isinstance(each, tuple))
    if not items.items:
        return Analysis(outline.routine, (), outline.cooperates, False, pinned, 0, 0)
    run = Interpreter(outline, items, arguments)
    run.execute(outline.routine.kernel.body)
    check_barriers(run)
    accesses = Findings(run, [each if isinstance(each, int) else 0 for each in arguments]).accesses()
    flops, operations = total_work(run)
    return Analysis(
        outline.routine, accesses, outline.cooperates, run.ledger.has_effects, pinned, flops, operations
    )


def _check_groups(outline: Outline, items: Range) -> None:
    if (use := outline.sub_group_use) is not None:
        raise UnanalysableError(f"`{use.name}` depends on how the driver forms sub-groups", use.origin)
    if outline.group_use is not None:
        name, node = outline.group_use
        if items.local is None:
            reason = (
                f"the kernel uses {name}, but the launch leaves the size of its work-groups to the driver"
            )
            raise UnanalysableError(reason, node.origin)
        if any(local < 1 or size % local for size, local in zip(items.size, items.local, strict=True)):
            reason = f"the kernel uses {name}, and the launch's work-groups are not all of one size"
            raise UnanalysableError(reason, node.origin)


def _are_equal(a: Analysis | UnanalysableError, b: Analysis | UnanalysableError) -> bool:
    if not isinstance(a, Analysis) or not isinstance(b, Analysis):
        return False
    if (a.has_effects, a.flops, len(a.accesses)) != (b.has_effects, b.flops, len(b.accesses)):
        return False
    return all(
        (x.site, x.parameter, x.kind, x.located, x.certain)
        == (y.site, y.parameter, y.kind, y.located, y.certain)
        and _are_same(x.starts, y.starts)
        and _are_same(x.exposed, y.exposed)
        for x, y in zip(a.accesses, b.accesses, strict=True)
    )


def _are_same(a: isl.Map, b: isl.Map) -> bool:
    if a.plain_is_equal(b):
        return True
    first, second = (isl.Map.read_from_str(CONTEXT, each.to_str()) for each in (a, b))
    return bool(attempt(lambda: first.is_equal(second)))
