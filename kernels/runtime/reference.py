"""Users' own kernels, run one by one on fresh memory: the reference for graphs that launch them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph.kinds import HOST
from ..graph.node import Node
from ..planning.plan import Plan
from ..planning.steps import Slot
from .calls import CallStep
from .copies import read, upload_slot
from .queues import Queues
from .reports import Launch


class Unfused:
    """Each launch runs on the device where the plan has it. Nothing that the analysis found is used."""

    def __init__(self, plan: Plan, queues: Queues) -> None:
        self._graph, self._queues = plan.graph, queues
        self._devices = {name: group.device for group in plan.groups for name in group.nodes}
        self._steps: dict[str, CallStep] = {}

    def __call__(self, node: Node, values: Sequence[Any]) -> Mapping[int, NDArray[Any]]:
        """What a launch leaves in the operands that it may write, by their places."""
        graph, step = self._graph, self._step(node)
        buffers, scalars = {}, {}
        for name, operand, value in zip(node.inputs, step.operands, values, strict=True):
            if isinstance(operand, Slot):
                buffers[operand] = upload_slot(operand, step.queue, np.asarray(value, graph[name].dtype))
            else:
                scalars[name] = value
        step(buffers, scalars, step.queue)
        results = {}
        for result in (graph[name] for name in graph.made[node.name]):
            place = result.attrs["operand"]
            results[place] = np.empty(result.shape, result.dtype)
            read(step.queue, buffers[step.operands[place]], results[place], result.attrs.get("image"))
        step.queue.finish()
        return results

    def _step(self, node: Node) -> CallStep:
        if node.name not in self._steps:
            device, call = self._devices[node.name], node.attrs["call"]
            operands = [
                each
                if each.op in HOST
                else Slot(device, each.nbytes, "argument", each.name, each.attrs.get("image"))
                for each in (self._graph[name] for name in node.inputs)
            ]
            info = Launch(node.name, (node.name,), device, call.code.source, None, 0)
            step = CallStep(info, call, operands, self._queues.of(device))
            step.prepare({})
            self._steps[node.name] = step
        return self._steps[node.name]
