"""Choices that hold for a whole plan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from ..errors import PlanError
from ..graph.device import DeviceSpec
from ..schedules.machine import Machine

MAX_QUEUES = 32


@dataclass(frozen=True)
class Options:
    strict: bool = False
    """Round every product, as NumPy does, instead of fusing multiplications into additions."""
    target: str | None = None
    """`cpu` or `gpu` generates that style of code for every device. By default each device gets its own."""
    specialise: bool = True
    """Build the integers that the analysis of users' kernels relied on into the fused kernel."""
    precision: str = "exact"
    """`tf32` lets tensor cores round the float32 operands of a lone matrix product to 11 significant bits."""
    queues: int = 1
    """How many in-order queues each device has for independent kernels."""

    def changed(self, changes: Mapping[str, Any]) -> Options:
        known = [field.name for field in fields(self)]
        for name in changes:
            if name not in known:
                raise PlanError(f"There is no option {name!r}. The options are {', '.join(known)}.")
        options = replace(self, **changes)
        if options.precision is None:
            options = replace(options, precision="exact")
        if not isinstance(options.precision, str) or options.precision not in ("exact", "tf32"):
            raise PlanError(f"The option precision is 'exact' or 'tf32', not {options.precision!r}.")
        for name in ("strict", "specialise"):
            if not isinstance(value := getattr(options, name), bool):
                raise PlanError(f"The option {name} is true or false, not {value!r}.")
        if not isinstance(options.target, str | None) or options.target not in (None, "cpu", "gpu"):
            raise PlanError(f"The option target is 'cpu', 'gpu' or None, not {options.target!r}.")
        queues = options.queues
        if isinstance(queues, bool) or not isinstance(queues, Integral) or not 1 <= int(queues) <= MAX_QUEUES:
            raise PlanError(f"The option queues is a whole number from 1 to {MAX_QUEUES}, not {queues!r}.")
        return replace(options, queues=int(queues))

    def machine(self, device: DeviceSpec) -> Machine:
        return Machine(device, self.target or device.target, self.strict, precision=self.precision)
