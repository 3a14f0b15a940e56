"""Who is listening to each thread."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .holding import Holder
    from .recorder import Recorder


class _Thread(threading.local):
    recorders: tuple[Recorder, ...] = ()
    holders: tuple[Holder, ...] = ()
    """The last is that of the innermost block."""
    quiet = False
    """Set while what is enqueued is our own doing."""
    formats: list[Any] | None = None
    """While a shortcut is being learned, how PyOpenCL makes the bytes of values."""


thread = _Thread()

open_blocks: list[object] = []
"""Of all threads. Without any, a wrapper that someone has kept only passes calls on."""
busy_holders: set[Holder] = set()
"""Those of all threads that hold something."""


@contextmanager
def quietly() -> Iterator[None]:
    was_quiet, thread.quiet = thread.quiet, True
    try:
        yield
    finally:
        thread.quiet = was_quiet
