"""The one launch that runs a group of users' kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..frontends.opencl.calls import Argument, Call, Code, MemoryArgument, ValueArgument
from ..frontends.opencl.syntax import Function
from ..frontends.opencl.types import VOID
from ..graph.device import DeviceSpec
from ..schedules.source.schedule import SourceSchedule
from ..schedules.source.stages import Stage
from .macros import definitions
from .spelling import Speller
from .syntax import print_unit

ENTRY = "fk_fused"
EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
_SPENT = ("-cl-single-precision-constant", "-cl-kernel-arg-info", "-cl-std=")
"""Options that the parser has applied, or that are dealt with apart."""


def emit_call(schedule: SourceSchedule, name: str) -> tuple[Call, tuple[str, ...]]:
    """The call, and the node behind each of its operands."""
    graph = schedule.graph
    if schedule.arrangement is None:
        node = graph[schedule.nodes[0]]
        return node.attrs["call"], tuple(graph.storage[operand] for operand in node.inputs)

    fused = schedule.kernel
    operands = tuple(dict.fromkeys(parameter.node for parameter in fused.parameters if parameter.node))
    arguments: list[Argument] = []
    for parameter in fused.parameters:
        argument = parameter.argument
        if parameter.node and isinstance(argument, MemoryArgument | ValueArgument):
            argument = replace(argument, operand=operands.index(parameter.node))
        arguments.append(argument)

    speller = Speller(schedule.machine.target)
    kernel = Function(ENTRY, VOID, tuple(parameter.variable for parameter in fused.parameters), fused.body)
    text = print_unit(
        fused.tables,
        fused.functions,
        kernel,
        extensions=fused.extensions,
        restrict=fused.restrict,
        required_size=fused.range.local,
        speller=speller,
    )
    preamble = speller.preamble()
    if preamble == Speller(speller.target).preamble():  # Then it only silences warnings, as `-w` does.
        preamble = ""
    source = "\n".join(part for part in (preamble, *definitions(text), text) if part)
    code = Code(source, _options(schedule.stages, schedule.machine.device), label=f"<{name}, fused>")
    return Call(code, ENTRY, fused.range, tuple(arguments)), operands


def _options(stages: Sequence[Stage], device: DeviceSpec) -> tuple[str, ...]:
    """A liberty with arithmetic is taken only if every kernel's build allowed it."""
    ours = (EXACT_DIVISION,) if device.has_exact_division else ()
    given = [ours if stage.options is None else stage.options for stage in stages]
    every = {option for options in given for option in options}
    shared = every.intersection(*given)
    kept = sorted(option for option in shared if option.startswith("-cl-") and not option.startswith(_SPENT))
    standard = sorted(option for option in every if option.startswith("-cl-std=") and option >= "-cl-std=CL2")
    exact = [EXACT_DIVISION] if EXACT_DIVISION in every - shared else []
    return ("-w", *kept, *exact, *standard[-1:])
