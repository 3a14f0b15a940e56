"""Counts what a process holds. It is a module of its own, so that the worker can import it."""

import gc
import os
import threading
from collections import Counter

import pyopencl as cl
from pyopencl.tools import PooledBuffer

import fusion_kernels as fk

_KINDS = {
    "buffers": (cl.MemoryObjectHolder, PooledBuffer),
    "queues": cl.CommandQueue,
    "events": cl.Event,
    "programs": fk.Program,
    "plans": fk.Plan,
    "graphs": fk.Graph,
    "timings": fk.Measurement,
}


def census(*ignored):
    """The collector does not list PyOpenCL's objects, nor containers that hold nothing else."""
    while gc.collect():  # HoloViews drops options only once their element has been collected.
        pass
    tracked = gc.get_objects()
    found, fringe = {id(each): each for each in tracked}, tracked
    while fringe:
        new = {id(each): each for each in gc.get_referents(*fringe) if not gc.is_tracked(each)}
        fringe = [each for key, each in new.items() if key not in found]
        found |= new
    types = Counter(map(type, found.values()))
    counts = {
        name: sum(number for each, number in types.items() if issubclass(each, kind))
        for name, kind in _KINDS.items()
    }
    files, threads = len(os.listdir("/dev/fd")), threading.active_count()
    return Counter(counts, objects=len(tracked), files=files, threads=threads)


def census_of_worker(session):
    """The operation `judge` calls any function."""
    from fusion_explorer.background.worker import shared_worker

    key = session._notes.key
    return shared_worker().ask(key, "judge", key, session.plan.to_json(), census, None, wanted=lambda: True)
