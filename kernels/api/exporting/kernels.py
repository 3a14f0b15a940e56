"""The source files of an export, and the launches of their kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...errors import PlanError
from ...frontends.opencl.calls import Argument, Code, LocalArgument, MemoryArgument, ValueArgument
from ...graph.kinds import HOST
from ...planning.jobs import Job
from ...planning.steps import Run, Slot, SourceRun
from ...runtime.launches import KernelStep, kernel_steps
from ...targets.source import EXACT_DIVISION, emit_call
from ...targets.text import identifier
from .names import Names
from .scalars import Entry, HostSteps


class Kernels:
    """A device's generated kernels make one program, and equal ones are written once."""

    def __init__(self, names: Names, scalars: HostSteps, buffer: Callable[[Slot], str]) -> None:
        self._names, self._scalars, self._buffer = names, scalars, buffer
        self.files: dict[str, str] = {}
        self.programs: list[Entry] = []
        self._places: dict[tuple[int, Code | None], int] = {}
        self._steps: dict[int, list[KernelStep]] = {}

    def launch(self, job: Job, device: int) -> Entry:
        if isinstance(job.step, SourceRun):
            return self._users(job.name, job.step, device)
        assert isinstance(job.step, Run)
        if id(job.step) not in self._steps:
            self._steps[id(job.step)] = kernel_steps(job.step)
        step = self._steps[id(job.step)][job.part]
        source, options = step.source, ["-w", *[EXACT_DIVISION] * job.device.has_exact_division]
        name = self._names(source.entry, f"{job.name} kernel")
        text = source.text.replace(f"void {identifier(step.info.name)}_kernel(", f"void {name}(")
        buffers = [{"buffer": self._buffer(slot)} for slot in step.slots]
        scalars = [self._scalars.operand(node, kind) for _, node, kind in step.scalars]
        return {
            "program": self._program(device, None, options, name, text),
            "kernel": name,
            "global": [source.global_size],
            "local": [source.local_size],
            "arguments": buffers + scalars,
        }

    def _program(self, device: int, code: Code | None, options: Sequence[str], name: str, text: str) -> int:
        place = self._places.setdefault((device, code), len(self.programs))
        if place == len(self.programs):
            self.programs.append({"device": device, "files": [], "options": list(options)})
        self.files.setdefault(file := f"{name}.cl", text)
        if file not in self.programs[place]["files"]:
            self.programs[place]["files"].append(file)
        return place

    def _users(self, name: str, run: SourceRun, device: int) -> Entry:
        call, operands = emit_call(run.schedule, name)
        code, extent, graph = call.code, call.range, run.schedule.graph
        if code.binary is not None:
            raise _refusal(name, "comes from a binary", "Build its program from source")
        if code.headers:
            raise _refusal(name, f"includes {code.headers[0][0]}", "Put the header's text in its source")

        def spelled(argument: Argument) -> Entry:
            if argument is None:
                return {"buffer": None}
            if isinstance(argument, LocalArgument):
                return {"local_bytes": argument.nbytes}
            if isinstance(argument, ValueArgument) and argument.operand is None:
                return {"bytes": argument.example.hex()}
            if isinstance(argument, MemoryArgument | ValueArgument) and argument.operand is not None:
                node = graph[operands[argument.operand]]
                if node.op in HOST:
                    return self._scalars.operand(
                        node.name, None if node.dtype.kind == "V" else node.dtype.type
                    )
                if (
                    isinstance(argument, MemoryArgument)
                    and not (slot := run.slots[graph.memory[node.name]]).image
                ):
                    part = {"offset": argument.offset, "nbytes": argument.nbytes} if argument.offset else {}
                    return {"buffer": self._buffer(slot), **part}
            raise _refusal(name, "takes an image or a sampler", "Give it buffers instead")

        options = [option for option in code.options if not option.startswith("-I")]
        file, count = self._names(code, f"{name} program"), extent.dimensions
        return {
            "program": self._program(device, code, options, file, code.source),
            "kernel": call.kernel,
            "global": list(extent.size[:count]),
            "local": list(extent.local[:count]) if extent.local else None,
            **({"offset": list(extent.offset[:count])} if any(extent.offset) else {}),
            "arguments": [spelled(argument) for argument in call.arguments],
        }


def _refusal(name: str, problem: str, fix: str) -> PlanError:
    return PlanError(f"{name} {problem}, which an export cannot hold. {fix}, or run the plan with Plan.load.")
