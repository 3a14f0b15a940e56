"""Running a captured program on other buffers and values, with as little Python as can be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import pyopencl as cl

from ..planning.steps import Slot
from .calls import CallStep


class DirectRun:
    """It picks the kernels' arguments out of a list of buffers and bytes, and checks nothing."""

    def __init__(self, steps: Sequence[CallStep], sources: Mapping[Slot | str, int]) -> None:
        """`sources` has the place in that list of each argument's slot, and of each parameter."""
        self._steps: list[tuple[CallStep, Any, Any, Any]] = []
        for step in steps:
            buffers, values = (
                # PyOpenCL takes places and arguments by turns. The places are put at the end of the list.
                [index for at, key in pairs for index in (-1 - at, sources[key])]
                for pairs in (step.wholes, step.values)
            )
            pick_buffers, pick_values = (itemgetter(*each) if each else None for each in (buffers, values))
            self._steps.append((step, step.command[1], pick_buffers, pick_values))
        self._places = list(range(max(len(step.call.arguments) for step in steps)))[::-1]

    def __call__(self, given: list[Any]) -> cl.Event:
        """Returns the event of the last kernel. The caller holds the program's lock."""
        given, enqueue = given + self._places, cl.enqueue_nd_range_kernel
        for step, kernel, pick_buffers, pick_values in self._steps:
            try:
                if pick_buffers:
                    kernel._set_arg_multi(pick_buffers(given))
                if pick_values:
                    kernel._set_arg_buf_multi(pick_values(given))
                event = enqueue(*step.command)
            except cl.Error as error:
                raise step.failure(error) from error
        return event
