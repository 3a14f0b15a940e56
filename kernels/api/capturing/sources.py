"""What there is to know about a `pyopencl.Kernel`: its program's text, and the arguments that are set."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import pyopencl as cl

from ...frontends.opencl.accesses import UnanalysableError
from ...frontends.opencl.calls import Code
from ...frontends.opencl.parsing import describe_program, parameters
from ...frontends.opencl.syntax import Variable
from ...frontends.opencl.types import Pointer, Special
from ...runtime.macros import driver_macros

UNKNOWN: Any = object()
"""An argument that was set while no block was open. OpenCL has no way to ask for it."""

_MAX_PROGRAMS = 256
_ATTRIBUTE = "_fusion_kernels_state"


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
_programs: OrderedDict[tuple[int, int, str], tuple[cl.Program, Code, list[Source]]] = OrderedDict()
"""Holding a program keeps its address from being used again."""
_lock = threading.RLock()


def source_for(code: Code, name: str) -> Source:
    with _lock:
        return _sources.get((code, name)) or _sources.setdefault((code, name), Source(code, name))


class Built:
    """A kernel as it was built for one device."""

    def __init__(self, kernel: Any, device: Any) -> None:
        self.program = kernel.program
        self.context = kernel.context.int_ptr
        self.options = build_options(self.program, device)
        key = self.program.int_ptr, device.int_ptr, self.options
        with _lock:
            if key not in _programs:
                _programs[key] = self.program, _code(kernel, device, self.options), []
            _programs.move_to_end(key)
            _, code, used = _programs[key]
            self.source = source_for(code, kernel.function_name)
            if self.source not in used:
                used.append(self.source)
            if len(_programs) > _MAX_PROGRAMS:
                _programs.popitem(last=False)
        info = cl.kernel_work_group_info
        self.max_group = kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
        self.required_group = tuple(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device))
        self.max_extents = tuple(device.max_work_item_sizes)
        self.spare_local_bytes = device.local_mem_size - kernel.get_work_group_info(
            info.LOCAL_MEM_SIZE, device
        )
        self.has_state = _has_variables(self.program, device)
        self.ranges: dict[tuple[Any, ...], Any] = {}
        """The ranges that were found to be valid, by the arguments that gave them."""


def build_options(program: Any, device: Any) -> str:
    options: str = program.get_build_info(device, cl.program_build_info.OPTIONS)
    return options


def _has_variables(program: Any, device: Any) -> bool:
    """Whether a program keeps values between launches, which another build of it would not share."""
    try:
        return bool(program.get_build_info(device, cl.program_build_info.GLOBAL_VARIABLE_TOTAL_SIZE))
    except (cl.Error, AttributeError):  # before OpenCL 2.0
        return False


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

    __slots__ = ("__weakref__", "arguments", "builds", "count")

    def __init__(self, count: int) -> None:
        self.count = count
        self.arguments: list[Any] | None = None
        """Values are bytes. None between blocks, when they change unseen."""
        self.builds: dict[int, Built] = {}
        """By device."""


_in_use: WeakSet[KernelState] = WeakSet()


def state_of(kernel: Any) -> Any:
    """A `KernelState` whose `arguments` is a list."""
    state = kernel.__dict__.get(_ATTRIBUTE)
    if state is None:
        state = kernel.__dict__[_ATTRIBUTE] = KernelState(kernel.num_args)
    if state.arguments is None:
        state.arguments = [UNKNOWN] * state.count
        _in_use.add(state)
    return state


def forget_arguments() -> None:
    while _in_use:
        with suppress(KeyError):
            _in_use.pop().arguments = None
