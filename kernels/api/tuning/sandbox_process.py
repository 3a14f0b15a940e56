"""The process in which trials run. Pickled requests come on standard input, and replies go to its output."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import threading
from typing import Any

from .trials import Result, conduct


def _read(requests: queue.SimpleQueue[Any]) -> None:
    """On a thread of its own, so that the end of the pipe ends the process even during an endless kernel."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(requests,), daemon=True).start()
    while True:
        pickled, trial, device = requests.get()
        if pickled is not None:
            graph = pickle.loads(pickled)
        try:
            results = conduct(graph, trial, device)
        except Exception as error:
            results = (Result("crashed", f"{type(error).__name__}: {error}"),) * len(trial.plans)
        pickle.dump(results, replies)
        replies.flush()


if __name__ == "__main__":
    main()
