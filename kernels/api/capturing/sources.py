"""What there is to know about a `pyopencl.Kernel`: its program's text, and the arguments that are set."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary, ref

import pyopencl as cl

from ...errors import DeviceError
from ...frontends.opencl.accesses import UnanalysableError
from ...frontends.opencl.calls import Code, SamplerArgument
from ...frontends.opencl.parsing import describe_program, parameters, parse
from ...frontends.opencl.syntax import Variable
from ...frontends.opencl.types import Pointer, Special
from ...runtime.macros import driver_macros

UNKNOWN: Any = object()
"""An argument that was set while no block was open. OpenCL has no way to ask for it."""

STATE = "_fusion_kernels_state"
"""The attribute of a kernel that holds its `KernelState`."""

_MAX_PROGRAMS = 256


class Source:
    """A kernel of a program. There is one object for each, so it compares by identity."""

    def __init__(self, code: Code, name: str) -> None:
        self.code, self.name = code, name
        self.parameters: tuple[Variable, ...] = ()
        """Empty if they cannot be read."""
        if code.binary is None:
            with suppress(UnanalysableError):
                self.parameters = parameters(code, name)
        self.handles = frozenset(
            place for place, each in enumerate(self.parameters) if isinstance(each.type, Pointer | Special)
        )
        """The places of the parameters that do not take plain bytes."""


_sources: WeakValueDictionary[tuple[Code, str], Source] = WeakValueDictionary()
_programs: OrderedDict[tuple[int, int, str], tuple[Any, Code, dict[str, Built]]] = OrderedDict()
"""Holding a program keeps its address from being used again."""
_lock = threading.RLock()


def source_for(code: Code, name: str) -> Source:
    with _lock:
        return _sources.get((code, name)) or _sources.setdefault((code, name), Source(code, name))


class Built:
    """A kernel of a program, as it was built for one device. A kernel object would prevent another build."""

    def __init__(self, source: Source, program: Any, device: Any) -> None:
        self.source, self.program = source, program
        # What a kernel says of its local memory depends on its arguments, so a new one is asked.
        ask, info = cl.Kernel(program, source.name).get_work_group_info, cl.kernel_work_group_info
        self.max_group = ask(info.WORK_GROUP_SIZE, device)
        self.required_group = tuple(ask(info.COMPILE_WORK_GROUP_SIZE, device))
        self.max_extents = tuple(device.max_work_item_sizes)
        self.spare_local_bytes = device.local_mem_size - ask(info.LOCAL_MEM_SIZE, device)
        self.has_state = _has_variables(program, device) and not _is_parsed(source)
        self.samplers: dict[SamplerArgument, Any] = {}
        """PoCL does not keep a sampler alive for the launches that are queued with it."""
        self.steps: dict[tuple[Any, ...], Any] = {}
        """The launches that were found to be valid, by their sizes and the forms of their arguments."""


def built_of(kernel: Any, device: Any) -> Built:
    program, name = _program_of(kernel), kernel.function_name
    options = program.get_build_info(device, cl.program_build_info.OPTIONS)
    key = program.int_ptr, device.int_ptr, options
    with _lock:
        if key not in _programs:
            _programs[key] = program, _code(kernel, device, options), {}
        _programs.move_to_end(key)
        _, code, kernels = _programs[key]
        if name not in kernels:
            kernels[name] = Built(source_for(code, name), program, device)
        if len(_programs) > _MAX_PROGRAMS:
            _programs.popitem(last=False)
        return kernels[name]


def _program_of(kernel: Any) -> Any:
    try:
        return kernel.program
    except cl.LogicError as error:
        if error.code != cl.status_code.INVALID_PROGRAM:
            raise
        raise DeviceError(
            f"the program of {kernel.function_name} was dropped, and this driver has forgotten it. Keep the "
            "pyopencl.Program for as long as its kernels"
        ) from error


def _has_variables(program: Any, device: Any) -> bool:
    """Whether a program keeps values between launches, which another build of it would not share."""
    try:
        # NVIDIA's driver has no such variables, and for a program from a binary reports any size.
        size = cl.program_build_info.GLOBAL_VARIABLE_TOTAL_SIZE
        return bool(device.max_global_variable_size and program.get_build_info(device, size))
    except (cl.Error, AttributeError):  # before OpenCL 2.0
        return False


def _is_parsed(source: Source) -> bool:
    """Our parser takes no such variables, and a driver may count constant tables among them."""
    try:
        parse(source.code, source.name)
    except UnanalysableError:
        return False
    return True


def _code(kernel: Any, device: Any, options: str) -> Code:
    program, text = kernel.program, None
    with suppress(AttributeError, TypeError):
        text = kernel._source  # A program out of PyOpenCL's cache was made from a binary.
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if not (text := text or program.source):
        binary = bytes(program.binaries[program.devices.index(device)])
        return Code("", binary=binary, label="<binary>")
    label = f"<program {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}>"
    return describe_program(text, [options], driver_macros(device, text, [options]), label)


class KernelState:
    """It lies on the kernel, as PyOpenCL's own caches do: kernels cannot be referred to weakly."""

    __slots__ = ("__weakref__", "arguments", "builds", "count", "weak")

    def __init__(self, count: int) -> None:
        self.count = count
        self.arguments: list[Any] | None = None
        """Values are bytes. None between blocks, when they change unseen."""
        self.builds: dict[str, Built] = {}
        """By the address of a queue's context and device."""
        self.weak = ref(self, in_use.discard)
        hash(self.weak)  # It cannot be worked out once the state has gone.


_states: WeakValueDictionary[int, KernelState] = WeakValueDictionary()
"""By the handle, since `from_int_ptr` makes another object with the same arguments."""
in_use: set[ref[KernelState]] = set()
"""Those that have `arguments`."""


def arguments_of(kernel: Any) -> list[Any]:
    try:
        state = kernel._fusion_kernels_state
    except AttributeError:
        state = kernel.__dict__[STATE] = _states.setdefault(kernel.int_ptr, KernelState(kernel.num_args))
    arguments: list[Any] | None = state.arguments
    if arguments is None:
        arguments = state.arguments = [UNKNOWN] * state.count
        in_use.add(state.weak)
    return arguments


def forget_arguments() -> None:
    try:
        while in_use:
            if state := in_use.pop()():
                state.arguments = None
    except KeyError:  # The last kernel has just gone.
        pass
