"""`kernel`: a hand-written OpenCL kernel that NumPy code can call, traced or not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from ..errors import ArgumentError
from ..frontends.opencl.accesses import UnanalysableError
from ..frontends.opencl.calls import Code, LocalArgument
from ..frontends.opencl.parsing import describe_program, kernel_names, parameters, parse
from ..frontends.tracing import is_tracing
from ..frontends.tracing.kernel_arguments import Prototype, launch_range
from ..frontends.tracing.launches import record_launch
from ..graph.device import DeviceSpec
from ..runtime.builds import build_code
from ..runtime.devices import find_device, queue_of
from ..runtime.macros import driver_macros
from .direct import run_directly


class Kernel:
    """Called like a PyOpenCL kernel, without the queue. It writes into its array arguments."""

    def __init__(self, prototype: Prototype) -> None:
        self._prototype = prototype

    def __call__(
        self,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None,
        /,
        *args: Any,
        global_offset: int | Sequence[int] | None = None,
    ) -> None:
        launched = launch_range(global_size, local_size, global_offset)
        self._prototype.check_count(len(args))
        items = [LocalArgument(item.size) if type(item) is cl.LocalMemory else item for item in args]
        (record_launch if is_tracing() else run_directly)(self._prototype, launched, items)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self._prototype.parameters)
        return f"<kernel {self._prototype.name}({names})>"


def kernel(source: str, name: str | None = None, options: str | Sequence[str] = ()) -> Kernel:
    """The kernel `name` of some OpenCL C, built with these options. A lone kernel needs no name.

    Call it as `k(global_size, local_size, *args, global_offset=None)`. In a traced function it becomes a
    node, which can be fused with the array operations around it. Anywhere else it runs at once.
    """
    if not isinstance(source, str):
        raise ArgumentError(f"kernel takes the text of an OpenCL program, not a {type(source).__name__}.")
    if not isinstance(options, Sequence) or not all(isinstance(option, str) for option in options):
        raise ArgumentError(f"options takes a string or a list of strings, not {options!r}.")
    device = find_device()
    code = describe_program(source, options, driver_macros(queue_of(device).device, source, options))
    chosen = _choose(code, name, device)
    try:
        parse(code, chosen)
    except UnanalysableError:
        # Only the driver can tell a mistake from what it alone understands.
        build_code(device, queue_of(device), code)
    try:
        return Kernel(Prototype(code, chosen, parameters(code, chosen)))
    except UnanalysableError as error:
        raise ArgumentError(
            f"The parameters of kernel {chosen} cannot be read: {error}. Declare them in standard OpenCL C."
        ) from None


def _choose(code: Code, name: str | None, device: DeviceSpec) -> str:
    try:
        names = kernel_names(code)
    except UnanalysableError as error:
        raise ArgumentError(f"The source cannot be used. {error}") from None
    if name is not None and name in names:
        return name
    if name is None and len(names) == 1:
        return names[0]
    build_code(device, queue_of(device), code)  # A mistake in the source may be what hides the kernel.
    if not names:
        raise ArgumentError("The source defines no kernel. Mark its function with `__kernel`.")
    problem = "The source has several kernels" if name is None else f"The source has no kernel {name!r}"
    raise ArgumentError(f"{problem}. Choose one with name=: {', '.join(names)}.")
