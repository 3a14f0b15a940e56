"""`fusing`: hold what host code enqueues, and run it fused."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from types import TracebackType
from typing import Any

from ...errors import CaptureError, Refusal
from ...planning.plan import Plan
from ...runtime.reports import Launch
from .holding import Flush, Holder
from .hooks import Block
from .saved import saved_plan
from .storages import form_of, named_temporaries
from .threads import thread


def fusing(temporaries: Iterable[Any] = (), plan: Plan | str | os.PathLike[str] | None = None) -> Region:
    """Hold the kernels, copies and fills that this thread enqueues inside a `with` block, and run them fused.

    They run at the end of the block, or earlier if the host reads, waits or enqueues anything else.
    `temporaries` are the buffers, images or PyOpenCL arrays whose contents nobody needs after the block.
    `plan` is a plan for a capture of the same code, or the path of one.
    """
    return Region(temporaries, plan)


class Region:
    """What became of the commands of a `fusing` block. Entered again, it tells of the new run."""

    def __init__(self, temporaries: Iterable[Any], plan: Plan | str | os.PathLike[str] | None) -> None:
        self._temporaries = named_temporaries(temporaries)
        for memory, _, _ in self._temporaries:
            form_of(memory)  # By the end of the block it may have been released.
        self._saved = None if plan is None else saved_plan(plan)
        self._holder: Holder | None = None
        self._block: Block | None = None

    def __enter__(self) -> Region:
        if self._block is not None:
            raise CaptureError("This region is already open. Call fk.fusing() again for a block inside it.")
        frame = sys._getframe(1)
        self._block = Block(frame)
        self._holder = Holder(frame, self._temporaries, self._saved)
        thread.holders += (self._holder,)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        holder, block, self._block = self._holder, self._block, None
        assert holder is not None and block is not None
        try:
            holder.close(is_complete=kind is None)
        finally:
            thread.holders = tuple([each for each in thread.holders if each is not holder])
            block.close()

    @property
    def launches(self) -> tuple[Launch, ...]:
        """The kernels that have run in place of the held commands, in order."""
        return tuple(launch for flush in self._flushes() for launch in _launches(flush))

    @property
    def refusals(self) -> tuple[Refusal, ...]:
        """Why commands stayed apart."""
        flushes = self._flushes()
        found = [refusal for flush in flushes for refusal in _refusals(flush)]
        for earlier, later in pairwise(flushes):
            nodes = earlier.names[-1], later.names[0]
            reason = (
                f"The launches up to {nodes[0]} had to run before {nodes[1]}, because of {earlier.cause}."
            )
            found.append(Refusal("host", nodes, reason, "Move that out of the block, or to its end."))
        return (*found, *(self._holder.apart if self._holder else ()))

    def _flushes(self) -> list[Flush]:
        return self._holder.named_flushes() if self._holder else []

    def __repr__(self) -> str:
        return f"<Region: launches={len(self.launches)}, refusals={len(self.refusals)}>"


class _Renaming:
    """A program from the cache has the names of the flush that it was made for."""

    def __init__(self, flush: Flush) -> None:
        self._new = {
            old: new for old, new in zip(flush.compiled.names, flush.names, strict=True) if old != new
        }
        self._pattern = "|".join(map(re.escape, sorted(self._new, key=len, reverse=True)))

    def names(self, names: Iterable[str]) -> tuple[Any, ...]:
        return tuple(self._new.get(name, name) for name in names)

    def text(self, text: str) -> str:
        if not self._new:
            return text
        return re.sub(rf"(?<![\w/])(?:{self._pattern})(?![\w/])", lambda found: self._new[found[0]], text)


def _launches(flush: Flush) -> Iterator[Launch]:
    new, program = _Renaming(flush), flush.compiled.program
    for launch in program.launches if program else ():
        yield replace(
            launch,
            name=new.text(launch.name),
            nodes=new.names(launch.nodes),
            notes=tuple(map(new.text, launch.notes)),
            assumed=tuple(map(new.names, launch.assumed)),
        )


def _refusals(flush: Flush) -> Iterator[Refusal]:
    new = _Renaming(flush)
    for each in flush.compiled.refusals:
        yield Refusal(
            each.rule,
            new.names(each.nodes),
            new.text(each.reason),
            new.text(each.fix),
            new.names(each.nearest),
        )
