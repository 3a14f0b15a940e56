"""Where an intercepted command goes: into recordings, into the held work, or straight to the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

import pyopencl as cl

from ...errors import Error
from .commands import Command, Unmodelled, place_of
from .events import HeldEvent
from .recorder import FullError, Recorder
from .steps import step_of
from .threads import busy_holders, quietly, thread

OURS = Unmodelled("A compiled program of this package ran its own kernels.")

Run = Callable[[], Any]
"""Hands the command to the driver."""


def submit(
    queue: Any,
    work: Command | Unmodelled | None,
    wait_for: list[Any] | None,
    run: Run,
    frame: FrameType | None,
) -> Any:
    """For a command that changes memory on the device, or None for one that has nothing to do.

    `frame` is that of the user's code, or None if our own runtime is calling.
    """
    if work is None:
        return pass_on("an empty command", queue, (), wait_for, run)
    if frame is None:
        work = OURS
    elif isinstance(work, Command):
        work.place = place = place_of(frame)
        if (holders := thread.holders) and not thread.recorders:
            if len(busy_holders) > (holders[-1] in busy_holders):
                _release_others(queue, work.memories, wait_for)
            held = holders[-1].hold(queue, step_of(work), work.arguments, work.built, place, wait_for)
            if type(held) is not Unmodelled:
                return held
            work = held
    if not isinstance(queue, cl.CommandQueue):
        return run()  # It is for PyOpenCL to complain.
    settle("a command that ran as it is", queue, work.memories, wait_for)
    with quietly():
        prepared = [(each, _prepared(each, queue, work, wait_for)) for each in thread.recorders]
        event = run()
        where = None if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"
        for recorder, own in prepared:
            if isinstance(own, Command):
                tell(recorder, recorder.add, queue, own, wait_for)
            elif isinstance(own, Unmodelled):
                tell(recorder, recorder.after_gap, queue, own, where)
            elif not recorder.failure:
                recorder.stop(own)
        if thread.holders and where:
            thread.holders[-1].ran_apart(work, where)
    return event


def _prepared(
    recorder: Recorder, queue: Any, work: Command | Unmodelled, wait_for: Any
) -> Command | Unmodelled | str:
    """Text says why the recording cannot go on, unless the command turns out to be an error too."""
    if recorder.failure:
        return recorder.failure
    try:
        if isinstance(work, Command):
            work = recorder.prepare(queue, work, wait_for)
        if isinstance(work, Unmodelled):
            recorder.before_gap(queue, work)
    except (FullError, Error, cl.Error, MemoryError, TypeError, RuntimeError) as error:
        return _reason(error)
    return work


def tell(recorder: Recorder, method: Callable[..., None], *args: Any) -> None:
    """Trouble with the recording must not reach the host code."""
    try:
        if not recorder.failure:
            method(*args)
    except (FullError, Error, cl.Error, MemoryError) as error:
        recorder.stop(_reason(error))


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, FullError) else f"a buffer could not be copied ({error})."


def pass_on(
    what: str, queue: Any, memories: Iterable[Any] | None, wait_for: list[Any] | None, run: Run
) -> Any:
    settle(what, queue, memories, wait_for)
    with quietly():
        return run()


def settle(what: str, queue: Any, memories: Iterable[Any] | None, wait_for: list[Any] | None) -> None:
    """Run this thread's held work, and that of other threads which a command depends on."""
    if thread.holders:
        thread.holders[-1].flush(what)
    if busy_holders:
        _release_others(queue, memories, wait_for)


def _release_others(queue: Any, memories: Iterable[Any] | None, wait_for: list[Any] | None) -> None:
    for event in wait_for or ():
        if type(event) is HeldEvent and event.holder not in thread.holders:
            event.holder.flush("another thread's wait for an event")
    for holder in tuple(busy_holders):
        if holder not in thread.holders:
            holder.yield_to(queue, memories)
