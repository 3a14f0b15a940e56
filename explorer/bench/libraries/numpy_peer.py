"""The gallery as it is written."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fusion_kernels as fk

from ..case import Case, copies
from ..contender import Contender


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        self.description = f"NumPy {np.__version__}, on the host, on the one thread that it uses"

    def prepare(self, case: Case) -> Contender:
        return on_host(case.workload.function, case)


def on_host(function: Callable[..., Any], case: Case) -> Contender:
    """A function that takes NumPy arrays, and has finished when it returns."""
    arguments = copies(case.arguments)
    return Contender(
        call=partial(function, *arguments),
        wait=lambda result: None,
        fetch=lambda result: case.outputs(result, arguments),
    )
