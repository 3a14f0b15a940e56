"""The gallery under the automatic plan, through the ordinary call of a program."""

from __future__ import annotations

from functools import partial

import numpy as np

import fusion_kernels as fk

from ..case import Case, copies
from ..contender import Contender


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        self.device = device
        self.description = f"fk.auto_plan, on {device.compute_units} compute units"

    def prepare(self, case: Case) -> Contender:
        graph = fk.trace(case.workload.function, *case.arguments)
        program = fk.auto_plan(fk.Plan(graph, device=self.device)).compile()
        arguments = [
            fk.to_device(argument, self.device) if isinstance(argument, np.ndarray) else argument
            for argument in copies(case.arguments)
        ]
        return Contender(
            call=partial(program, *arguments),
            wait=lambda result: program.finish(),
            fetch=lambda result: [array.get() for array in case.outputs(result, arguments)],
            flops=sum(launch.flops or 0 for launch in program.launches),  # NumPy code always has a count.
        )
