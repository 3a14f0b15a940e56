"""Wrappers for all that PyOpenCL enqueues or waits for. Its Python functions come down to these."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from operator import index
from types import FrameType
from typing import Any

import pyopencl as cl
import pyopencl._cl as _cl

from ...errors import Error
from . import arguments, commands
from .commands import Box, Command, Unmodelled, place_of, rectangle, side
from .frames import caller
from .patches import Hook, Patches, Target, Wrap
from .routing import OURS, pass_on, settle, submit, tell
from .shortcuts import calling, transferring
from .sources import forget_arguments
from .steps import known_launch, remember
from .storages import MEMORY, ROOT
from .threads import busy_holders, open_blocks, quietly, thread

Given = dict[str, Any]
"""A call's arguments, by name."""
Handler = Callable[[Given, Callable[[], Any]], Any]

_MALFORMED = (TypeError, ValueError, AttributeError, KeyError, OverflowError, BufferError, cl.Error)
_UNHEARD_OF = Unmodelled("A command has arguments that this release does not know.")


def _is_idle() -> bool:
    return thread.quiet or not (thread.holders or thread.recorders or busy_holders)


def _launching(hook: Hook) -> Callable[..., Any]:
    def enqueue(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        size, local, offset = global_work_size, local_work_size, global_work_offset
        if thread.quiet or not ((holders := thread.holders) or thread.recorders or busy_holders):
            return hook.native(queue, kernel, size, local, offset, wait_for, g_times_l, allow_empty_ndrange)
        if wait_for is not None and type(wait_for := _listed(wait_for)) is not list:
            return hook.native(queue, kernel, size, local, offset, wait_for)  # PyOpenCL is to complain.
        frame = caller(sys._getframe(1))
        is_alone = holders and not thread.recorders and len(busy_holders) <= (holders[-1] in busy_holders)
        if is_alone and frame and (known := known_launch(queue, kernel, size, local, offset, g_times_l)):
            step, given, built = known
            place = place_of(frame)
            if type(held := holders[-1].hold(queue, step, given, built, place, wait_for)) is not Unmodelled:
                return held
        run = partial(hook.call, queue, kernel, size, local, offset, wait_for, g_times_l, allow_empty_ndrange)
        if not (holders or thread.recorders):
            return pass_on("", queue, commands.memories_of(kernel), wait_for, run)
        if frame is None:
            return submit(queue, OURS, wait_for, run, None)
        try:
            work = commands.launch(queue, kernel, (size, local, offset, g_times_l))
            if holders and isinstance(work, Command):
                remember(work, (size, local, offset, g_times_l))
        except (*_MALFORMED, Error) as error:
            work = Unmodelled(f"A launch could not be examined: {error}.")
        return submit(queue, work, wait_for, run, frame)

    return enqueue


def _listed(events: Any) -> Any:
    return events if type(events) is list or not isinstance(events, Iterable) else list(events)


def _named(names: str, handle: Handler) -> Wrap:
    """`names` are those of the function's parameters."""
    order = names.split()

    def wrap(hook: Hook) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if _is_idle():
                return hook.native(*args, **kwargs)
            given = dict(zip(order, args, strict=False)) | kwargs
            given["wait_for"] = events = _listed(given.get("wait_for"))
            if "wait_for" in kwargs:
                kwargs["wait_for"] = events
            elif "wait_for" in order[: len(args)]:
                at = order.index("wait_for")
                args = (*args[:at], events, *args[at + 1 :])
            if not isinstance(events, list | None):
                return hook.native(*args, **kwargs)
            run = partial(hook.call, *args, **kwargs)
            if len(args) > len(order) or not kwargs.keys() <= set(order[len(args) :]):
                return submit(given.get("queue"), _UNHEARD_OF, events, run, caller(sys._getframe(1)))
            return handle(given, run)

        return call

    return wrap


def _memories(given: Given) -> list[Any]:
    values = (
        each for value in given.values() for each in (value if type(value) in (list, tuple) else [value])
    )
    return [each for each in values if isinstance(each, cl.MemoryObjectHolder)]


def _work(describe: Callable[[Given], Command | Unmodelled | None]) -> Handler:
    def handle(given: Given, run: Callable[[], Any]) -> Any:
        try:
            work = describe(given)
            if isinstance(work, Command):
                work = commands.foreign(work.memories, given["queue"]) or work
        except _MALFORMED as error:
            work = Unmodelled(f"A command could not be examined: {error}.")
        return submit(given.get("queue"), work, given["wait_for"], run, caller(sys._getframe(1)))

    return handle


def _copy(given: Given) -> Command | Unmodelled | None:
    source, target, count = given["src"], given["dst"], index(given.get("byte_count", -1))
    count = min(source.size, target.size) if count < 0 else count
    offsets = (index(given.get(name, 0)) for name in ("src_offset", "dst_offset"))
    return commands.copy(source, target, Box.flat(count, *offsets))


def _copy_box(given: Given) -> Command | Unmodelled | None:
    region = rectangle(given["region"])
    target, source = (
        side(given[f"{end}_origin"], region, given.get(f"{end}_pitches")) for end in ("dst", "src")
    )
    return commands.copy(given["src"], given["dst"], Box(region, target, source))


def _fill(given: Given) -> Command | Unmodelled | None:
    return commands.fill(given["mem"], given["pattern"], index(given["offset"]), index(given["size"]))


def _of_images(given: Given) -> Unmodelled:
    reason = "Copies and fills of images are not recorded."
    return Unmodelled(reason, "Do it in a kernel, or outside the block.", tuple(_memories(given)))


def _foreign(given: Given) -> Unmodelled:
    return Unmodelled("Commands on shared virtual memory, or of an extension, are not recorded.")


def _transfer(what: str, afterwards: Callable[[Any, Given, Any], None]) -> Handler:
    """`afterwards` takes a recorder, the arguments and the result."""

    def handle(given: Given, run: Callable[[], Any]) -> Any:
        queue, memories = given.get("queue"), _memories(given)
        settle(what, queue, memories, given["wait_for"])
        with quietly():
            for recorder in thread.recorders if memories and isinstance(queue, cl.CommandQueue) else ():
                tell(recorder, recorder.before_access, queue, memories[0])
            result = run()
            for recorder in thread.recorders:
                tell(recorder, afterwards, recorder, given | {"mem": memories[0]}, result)
                if given.get("is_blocking", True):
                    tell(recorder, recorder.synchronised)
        return result

    return handle


def _read(recorder: Any, given: Given, _: Any) -> None:
    recorder.read(given["mem"])


def _mapped(recorder: Any, given: Given, _: Any) -> None:
    recorder.read(given["mem"], may_write=given["flags"] != cl.map_flags.READ)


def _written(recorder: Any, given: Given, event: Any) -> None:
    memory, upload = given["mem"], None
    if "buffer_origin" in given:
        region = rectangle(given["region"])
        target = side(given["buffer_origin"], region, given.get("buffer_pitches"))
        upload = Command("upload", Box(region, target, (0, *target[1:])), [None, memory])
    elif "region" not in given:
        box = Box.flat(commands.size_of(given["hostbuf"]), 0, given.get("dst_offset", 0))
        upload = Command("upload", box, [None, memory])
    if upload is not None:
        assert isinstance(upload.geometry, Box)
        if 0 in upload.geometry.region:
            return
        upload.place = place_of(caller(sys._getframe(1)) or sys._getframe(1))
    recorder.wrote(given["queue"], memory, upload, event)


def _wait(given: Given, run: Callable[[], Any]) -> Any:
    result = pass_on("a wait", given.get("queue"), (), given["wait_for"], run)
    with quietly():
        for recorder in thread.recorders:
            tell(recorder, recorder.synchronised)
    return result


def _release(given: Given, run: Callable[[], Any]) -> Any:
    settle("the release of a buffer", None, _memories(given), None)
    with quietly():
        for recorder in thread.recorders:
            tell(recorder, recorder.release, given["mem"])
        return run()


def _releasing(hook: Hook) -> Callable[..., Any]:
    """A released buffer may be among a region's temporaries, and its address may go to another."""
    inner = _named("mem", _release)(hook)

    def release(memory: Any) -> Any:
        result = inner(memory)
        if isinstance(memory, MEMORY) and ROOT in vars(memory):
            setattr(memory, ROOT, None)
        return result

    return release


def _other(what: str) -> Handler:
    return lambda given, run: pass_on(what, given.get("queue"), _memories(given), given["wait_for"], run)


_RECT = "queue mem hostbuf buffer_origin host_origin region buffer_pitches host_pitches wait_for is_blocking"
_IMAGE = "queue mem origin region hostbuf row_pitch slice_pitch wait_for is_blocking"
_MAP = "shape dtype order strides wait_for is_blocking"
_reading, _writing = _transfer("a host read", _read), _transfer("a host write", _written)
_mapping, _marker = _transfer("a map", _mapped), _other("a marker or barrier")
_FUNCTIONS: dict[str, Wrap] = {
    "enqueue_nd_range_kernel": _launching,
    "_enqueue_copy_buffer": transferring(
        _named("queue src dst byte_count src_offset dst_offset wait_for", _work(_copy)), False
    ),
    "_enqueue_copy_buffer_rect": _named(
        "queue src dst src_origin dst_origin region src_pitches dst_pitches wait_for", _work(_copy_box)
    ),
    "_enqueue_fill_buffer": transferring(
        _named("queue mem pattern offset size wait_for", _work(_fill)), True
    ),
    "_enqueue_read_buffer": _named("queue mem hostbuf src_offset wait_for is_blocking", _reading),
    "_enqueue_read_buffer_rect": _named(_RECT, _reading),
    "_enqueue_read_image": _named(_IMAGE, _reading),
    "_enqueue_write_buffer": _named("queue mem hostbuf dst_offset wait_for is_blocking", _writing),
    "_enqueue_write_buffer_rect": _named(_RECT, _writing),
    "_enqueue_write_image": _named(_IMAGE, _writing),
    "enqueue_map_buffer": _named(f"queue buf flags offset {_MAP}", _mapping),
    "enqueue_map_image": _named(f"queue img flags origin region {_MAP}", _mapping),
    "_enqueue_copy_image": _named("queue src dest src_origin dest_origin region wait_for", _work(_of_images)),
    "_enqueue_copy_image_to_buffer": _named(
        "queue src dest origin region offset wait_for", _work(_of_images)
    ),
    "_enqueue_copy_buffer_to_image": _named(
        "queue src dest offset origin region wait_for", _work(_of_images)
    ),
    "enqueue_fill_image": _named("queue mem color origin region wait_for", _work(_of_images)),
    "_enqueue_svm_map": _named("queue is_blocking flags svm wait_for", _work(_foreign)),
    "_enqueue_svm_unmap": _named("queue svm wait_for", _work(_foreign)),
    "_enqueue_svm_memcpy": _named("queue is_blocking dst src wait_for", _work(_foreign)),
    "_enqueue_svm_memfill": _named("queue dst pattern byte_count wait_for", _work(_foreign)),
    "enqueue_copy_buffer_p2p_amd": _named("platform queue src dst byte_count wait_for", _work(_foreign)),
    "enqueue_acquire_gl_objects": _named("queue mem_objects wait_for", _work(_foreign)),
    "enqueue_release_gl_objects": _named("queue mem_objects wait_for", _work(_foreign)),
    "_enqueue_svm_migrate_mem": _named("queue svms flags wait_for", _other("a migration")),
    "enqueue_migrate_mem_objects": _named("queue mem_objects flags wait_for", _other("a migration")),
    "_enqueue_marker": _named("queue", _marker),
    "_enqueue_barrier": _named("queue", _marker),
    "_enqueue_marker_with_wait_list": _named("queue wait_for", _marker),
    "_enqueue_barrier_with_wait_list": _named("queue wait_for", _marker),
    "_enqueue_wait_for_events": _named("queue wait_for", _marker),
    "wait_for_events": _named("wait_for", _wait),
}
_METHODS: dict[tuple[str, str], Wrap] = {
    ("CommandQueue", "finish"): _named("queue", _wait),
    ("CommandQueue", "flush"): _named("queue", _other("a flush of the queue")),
    ("Event", "wait"): _named("event", _wait),
    ("MemoryMap", "release"): _named("map queue wait_for", _other("an unmap")),
    ("MemoryObject", "release"): _releasing,
    ("PooledBuffer", "release"): _releasing,
    ("SVMAllocation", "release"): _named("svm", _other("the release of a buffer")),
    ("SVMAllocation", "enqueue_release"): _named("svm queue wait_for", _other("the release of a buffer")),
}
_PUBLIC = [name for name in _FUNCTIONS if not name.startswith("_")]
_TARGETS: list[Target] = [
    *((_cl, name, wrap) for name, wrap in _FUNCTIONS.items()),
    *((cl, name, _FUNCTIONS[name]) for name in _PUBLIC),
    *((getattr(_cl, kind), name, wrap) for (kind, name), wrap in _METHODS.items() if hasattr(_cl, kind)),
    *arguments.TARGETS,
    (cl.Kernel, "__call__", calling),
]
_patches = Patches(_TARGETS, [*_PUBLIC, "set_arg", "finish"])


class Block:
    """PyOpenCL is intercepted from when one is made until it is closed."""

    def __init__(self, frame: FrameType) -> None:
        if thread.holders:
            thread.holders[-1].flush("another block")
        with _patches.lock:
            if not open_blocks:
                forget_arguments()  # Another thread may have set one just as the last block closed.
            self._replaced = _patches.enter(frame)
            open_blocks.append(self)

    def close(self) -> None:
        with _patches.lock:
            open_blocks.remove(self)
            replaced, self._replaced = self._replaced, []
            _patches.leave(replaced)
            if not open_blocks:
                forget_arguments()
