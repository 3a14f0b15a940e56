"""What replay costs in Python, and what queues and a second device gain.

    python benchmarks/replay.py [--device gpu] [--second cpu]

A call is compared with the driver's own calls: the same launches, queued by a loop that runs no Python.
"""

import argparse
import time
from collections import deque
from itertools import starmap

import numpy as np
import pyopencl as cl

import fusion_kernels as fk

TARGET_S = 1e-6
ROUNDS = 200


def chain(x, dt):
    for _ in range(100):
        x = x * dt + x
    return x


def branches(x):
    ends = []
    for k in range(8):
        y = x + k
        for _ in range(12):
            y = np.sin(y)
        ends.append(y)
    return ends


def update(layers, rate):
    for layer in layers:
        for array in layer.values():
            array *= rate


def scaled(layers, rate):
    return [{name: array * rate for name, array in layer.items()} for layer in layers]


def halves(x, y):
    with fk.scope("far"):
        for _ in range(8):
            y = np.sin(np.exp(y))
    for _ in range(8):
        x = np.sin(np.exp(x))
    return x + y


def launches_of(call):
    """What one call passes to the driver, and its results, which those kernels still write to."""
    seen, enqueue = [], cl.enqueue_nd_range_kernel
    cl.enqueue_nd_range_kernel = lambda *arguments: seen.append(arguments) or enqueue(*arguments)
    try:
        return seen, call()
    finally:
        cl.enqueue_nd_range_kernel = enqueue


def host_s(program, *args):
    """The calling thread's time for a call, and for its launches alone: the tenth percentile of each. A
    CPU is held back meanwhile, so that its threads do not contend with this one. A GPU is not: with
    NVIDIA's driver, runs that held it back hung at exit."""
    launches, _ = launches_of(lambda: program(*args))
    queues = list({id(launch[0]): launch[0] for launch in launches}.values())
    program.finish()

    def timed(work):
        gate = cl.UserEvent(queues[0].context) if program.plan.device.kind == "cpu" else None
        for queue in queues if gate else ():
            cl.enqueue_barrier(queue, wait_for=[gate])
        started = time.perf_counter()
        kept = work()
        taken_s = time.perf_counter() - started
        if gate:
            gate.set_status(cl.command_execution_status.COMPLETE)
        for queue in queues:
            queue.finish()
        return taken_s, kept

    calls, drivers = [], []
    for _ in range(ROUNDS):
        taken_s, _kept = timed(lambda: program(*args))
        calls.append(taken_s)
        drivers.append(timed(lambda: deque(starmap(cl.enqueue_nd_range_kernel, launches), 0))[0])
    return np.percentile(calls, 10), np.percentile(drivers, 10)


def python_costs(device):
    """Returns the most that a launch cost."""
    x = np.zeros(64, np.float32)
    layers = [{name: x.copy() for name in "abc"} for _ in range(10)]
    there = [{name: fk.to_device(array, device) for name, array in layer.items()} for layer in layers]
    plain, forked = fk.Plan(fk.trace(chain, x, 0.5), device), fk.Plan(fk.trace(branches, x), device)
    cases = {
        "a chain": (plain, fk.to_device(x, device), 0.5),
        "8 branches, 1 queue": (forked, fk.to_device(x, device)),
        "8 branches, 4 queues": (forked.with_options(queues=4), fk.to_device(x, device)),
        "30 arrays, changed": (fk.Plan(fk.trace(update, layers, 0.5), device).fuse("*"), there, 0.5),
        "30 arrays, returned": (fk.Plan(fk.trace(scaled, layers, 0.5), device).fuse("*"), there, 0.5),
    }
    print(f"{'microseconds':<24}{'launches':>9}{'call':>9}{'driver':>9}{'Python':>9}{'a launch':>10}")
    most_s = 0.0
    for name, (plan, *args) in cases.items():
        program = plan.compile()
        count, (call_s, driver_s) = len(program.launches), host_s(program, *args)
        each_s = (call_s - driver_s) / count
        most_s = max(most_s, each_s * (count > 1))
        times = "".join(f"{1e6 * one_s:>9.1f}" for one_s in (call_s, driver_s, call_s - driver_s))
        print(f"{name:<24}{count:>9}{times}" + (f"{1e6 * each_s:>10.2f}" if count > 1 else ""), flush=True)
    return most_s


def gain_of_queues(device):
    print(f"\n{'8 branches, elements':<24}{'queues':>9}{'ms':>9}{'gain':>9}{'peak MB':>9}")
    for size in (1 << 10, 1 << 13, 1 << 16, 1 << 20):
        plan, first_s = fk.Plan(fk.trace(branches, np.ones(size, np.float32)), device), None
        for queues in (1, 2, 4, 8):
            timing = plan.with_options(queues=queues).compile().measure(budget_s=0.5)
            first_s = first_s or timing.median_s
            figures = f"{1e3 * timing.median_s:>9.3f}{first_s / timing.median_s:>9.2f}"
            print(f"{size:<24,}{queues:>9}{figures}{sum(timing.peak_bytes.values()) / 1e6:>9.2f}", flush=True)


def gain_of_two_devices(first, second):
    x = np.zeros(1 << 22, np.float32)
    plan = fk.Plan(fk.trace(halves, x, x.copy()), first)
    print(f"\n{'two halves':<24}{'ms':>9}{'busy ms':>9}")
    for name, each in ((first.id, plan), (f"{first.id} and {second.id}", plan.place("far/*", second))):
        timing = each.compile().measure(budget_s=0.5)
        busy_s = sum(span.end_s - span.start_s for span in timing.timeline)
        print(f"{name:<24}{1e3 * timing.median_s:>9.2f}{1e3 * busy_s:>9.2f}")
        for transfer in timing.transfers:
            print(f"  transfer of {transfer.node}: {transfer.moved_bytes / transfer.median_s / 1e9:.1f} GB/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device")
    parser.add_argument("--second", help="by default another device, or else the two halves of this one")
    options = parser.parse_args()
    graph = fk.trace(np.sin, np.zeros(1))
    device = fk.Plan(graph, options.device).device
    print(f"{device}\n")
    most_s = python_costs(device)
    gain_of_queues(device)
    others = [other for other in fk.devices() if other != device]
    if options.second:
        gain_of_two_devices(device, fk.Plan(graph, options.second).device)
    elif others:
        gain_of_two_devices(*(others if others[0].parent else (device, others[0])))
    print(f"\nMost Python for a launch: {1e6 * most_s:.2f} us (target: under {1e6 * TARGET_S:g} us)")
    return int(most_s >= TARGET_S)


if __name__ == "__main__":
    raise SystemExit(main())
