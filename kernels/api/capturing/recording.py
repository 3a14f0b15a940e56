"""`capture`: record what host code enqueues, and make a graph of it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Sequence
from types import TracebackType
from typing import Any

from ...errors import ArgumentError, CaptureError
from ...graph.graph import Graph
from ...runtime.devices import spec_of
from .assembly import Assembly, launch_names, partial_temporary
from .commands import Box, Command
from .hooks import Block
from .layouts import layouts
from .recorder import Contents, Observed, Recorder, Segment
from .snapshots import differs
from .storages import named_temporaries, temporary_stretches
from .threads import quietly, thread

_Step = tuple[int, Command | Contents | Observed]
"""With the number of its segment. `Contents` here is that of a new input."""


def capture(*, max_bytes: int = 4 << 30, first: int | None = None) -> Recording:
    """Record the kernels, copies and fills that this thread enqueues in a `with` block. They run as usual.

    Recording stops if the copies that it keeps of the buffers would take more than `max_bytes`. With
    `first`, only that many commands are recorded, and the graph is of those.
    """
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, int) or max_bytes <= 0:
        raise ArgumentError(f"max_bytes is a positive whole number, not {max_bytes!r}.")
    if first is not None and (isinstance(first, bool) or not isinstance(first, int) or first <= 0):
        raise ArgumentError(f"first is a positive whole number, not {first!r}.")
    return Recording(max_bytes, first)


class Recording:
    """What `fk.capture` saw. It keeps the buffers alive."""

    def __init__(self, max_bytes: int, first: int | None) -> None:
        self._max_bytes, self._first = max_bytes, first
        self._recorder: Recorder | None = None
        self._block: Block | None = None

    def __enter__(self) -> Recording:
        if self._recorder is not None:
            raise CaptureError("A recording is made once. Call fk.capture() again for another.")
        frame = sys._getframe(1)
        self._block = Block(frame)
        self._recorder = Recorder(frame, self._max_bytes, self._first)
        thread.recorders += (self._recorder,)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        assert self._recorder is not None and self._block is not None
        thread.recorders = tuple(each for each in thread.recorders if each is not self._recorder)
        self._recorder.close()
        self._block.close()

    @property
    def segments(self) -> int:
        """How many runs of commands there were with no host read, and nothing unrecorded, inside them."""
        return len(self._segments())

    @property
    def notes(self) -> tuple[str, ...]:
        """What ran but could not be recorded, and why."""
        recorder = self._entered()
        gaps = [text for text, context in recorder.gaps.items() if context in (None, *recorder.contexts)]
        return (*gaps, f"Recording stopped: {recorder.failure}") if recorder.failure else tuple(gaps)

    def graph(self, temporaries: Iterable[Any] = (), segment: int | None = None) -> Graph:
        """The graph of one segment, or of all.

        `temporaries` are the buffers, images or PyOpenCL arrays whose final contents nobody needs.
        """
        recorder, named = self._entered(), named_temporaries(temporaries)
        storages, chosen = recorder.storages, self._chosen(segment)
        if any(not storages.overlapping(memory) for memory, _, _ in named):
            raise ArgumentError("One of the temporaries was not used by any recorded command.")
        with quietly():
            steps = _steps(recorder, chosen)
            commands = [entry for _, entry in steps if isinstance(entry, Command)]
            names = launch_names([command.stem for command in commands], {})
            assembly = Assembly(storages, layouts(storages, commands, names), names)
            obstacles, unused = [each.obstacle for _, each in chosen if each.obstacle], iter(names)
            for number, entry in steps:
                if isinstance(entry, Command):
                    assembly.add(entry, next(unused), number)
                elif isinstance(entry, Observed):
                    assembly.observe(entry.storage)
                else:
                    if assembly.has(entry.storage):
                        obstacles.append("The host changed an image between two of its uses.")
                    assembly.add_input(entry.storage, entry.snapshot.data)
        whole, partial = assembly.temporaries(temporary_stretches(storages, named))
        for name in partial:
            warnings.warn(str(partial_temporary(name)), stacklevel=2)
        if segment is None:
            obstacles = self._obstacles() or obstacles
        queue = chosen[0][1].queue
        handles = [None if at in recorder.released else each.handle for at, each in enumerate(storages.all)]
        return assembly.graph(
            "captured", spec_of(queue.device), whole, queue, handles, "".join(obstacles[:1])
        )

    def _entered(self) -> Recorder:
        if self._recorder is None:
            raise CaptureError("Nothing has been recorded yet. Write `with fk.capture() as recording:`.")
        return self._recorder

    def _segments(self) -> list[Segment]:
        return [each for each in self._entered().segments if each.queue is not None]

    def _chosen(self, segment: Any) -> list[tuple[int, Segment]]:
        segments, failure = list(enumerate(self._segments())), self._entered().failure
        if failure and (not segments or (segment is None and not self._entered().has_enough)):
            rest = f" The first {len(segments)} segments are complete: pass segment=." if segments else ""
            raise CaptureError(f"Recording stopped: {failure}{rest}")
        if not segments:
            raise CaptureError(
                " ".join(("No launch, copy or fill was recorded.", *self.notes[:3]))
                if self.notes
                else "No launch, copy or fill was recorded. Only the thread that opened the block is seen."
            )
        if segment is None:
            return segments
        if (
            isinstance(segment, bool)
            or not hasattr(segment, "__index__")
            or not -len(segments) <= segment < len(segments)
        ):
            raise ArgumentError(f"segment is a whole number from 0 to {len(segments) - 1}, not {segment!r}.")
        return [segments[segment]]

    def _obstacles(self) -> list[str]:
        """Why the graph of everything would not do what the host code did."""
        advice = "Run one segment, from recording.graph(segment=n), or the host code under fk.fusing."
        if notes := self.notes:
            return [f"Not all that ran was recorded. {' '.join(notes[:3])} {advice}"]
        if self.segments > 1:
            return [
                f"This graph has {self.segments} segments. The host took a hand between them, and may have "
                f"computed from what it read. {advice}"
            ]
        return []

    def __repr__(self) -> str:
        return f"<Recording: segments={self.segments if self._recorder else 0}>"


def _steps(recorder: Recorder, segments: Sequence[tuple[int, Segment]]) -> list[_Step]:
    """What the host wrote before a storage's first use is in its contents. Later, it is an upload."""
    steps: list[_Step] = []
    seen: set[int] = set()
    for number, segment in segments:
        changed: list[Contents] = []
        for entry in segment.entries:
            if isinstance(entry, Contents):
                if entry.storage not in seen:
                    seen.add(entry.storage)
                    steps.append((number, entry))
                elif entry.is_doubted and (entry.earlier is None or differs(entry.earlier, entry.snapshot)):
                    changed.append(entry)
            elif isinstance(entry, Observed):
                steps.append((number, entry))
            elif entry.kind != "upload" or recorder.storages.find(entry.arguments[1]) in seen:
                steps += [(number, _replacement(recorder, each, entry)) for each in changed]
                steps.append((number, entry))
                changed.clear()
    while isinstance(steps[-1][1], Observed):
        steps.pop()
    return steps


def _replacement(recorder: Recorder, contents: Contents, user: Command) -> Command | Contents:
    storage = recorder.storages.all[contents.storage]
    if storage.image is not None:
        return contents
    upload = Command("upload", Box.flat(storage.nbytes, 0, 0), [contents.snapshot, storage.handle])
    upload.place = user.place
    return upload
