"""What the driver and the schedule know of a kernel that has been built."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import pyopencl as cl

from .calls import CallStep
from .launches import KernelStep
from .reports import Footprint, Launch


def footprint(step: KernelStep | CallStep) -> Footprint:
    if isinstance(step, KernelStep):
        source = step.source
        found = Footprint(source.global_size, source.local_size, source.local_bytes)
        found = replace(found, operations=step.schedule.operations if step.is_first else 0)
    else:
        _, _, size, local, _ = step.command
        found = replace(step.info.footprint, work_items=math.prod(size), group_size=math.prod(local or [0]))
    with suppress(cl.Error):
        ask, what = step.kernel.get_work_group_info, cl.kernel_work_group_info
        local_bytes = max(found.local_bytes, ask(what.LOCAL_MEM_SIZE, step.queue.device))
        found = replace(
            found, local_bytes=local_bytes, private_bytes=ask(what.PRIVATE_MEM_SIZE, step.queue.device)
        )
    return found


def completed(step: KernelStep | CallStep) -> Launch:
    log = ""
    with suppress(cl.Error):
        log = step.program.get_build_info(step.queue.device, cl.program_build_info.LOG).strip()
    return replace(step.info, footprint=footprint(step), build_log=log)
