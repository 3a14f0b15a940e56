"""Runs random sequences plainly and fused, in a process of their own, since a driver may abort or hang."""

import faulthandler
import json
import os
import subprocess
import sys
import tempfile
import traceback

import numpy as np
import pyopencl as cl
from contexts import lasting_context, lasting_program
from host_code import sub_buffer
from kernel_legality import judge, true_assertions
from kernel_statements import HELPERS, source
from random_kernels import random_sequence

import fusion_kernels as fk

PATIENCE_S = 180
MARK = "outcome: "


class Host:
    """A sequence as ordinary PyOpenCL code."""

    def __init__(self, sequence, queue):
        self.sequence, self.queue = sequence, queue
        rng = np.random.default_rng(sequence.seed)
        self.initial = {m: rng.integers(2**32, size=n, dtype=np.uint32) for m, n in sequence.lengths.items()}
        self.initial["order"] = np.array(sequence.order, np.uint32)
        self.buffers = {
            name: cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, data.nbytes)
            for name, data in self.initial.items()
        }
        self.temporaries = [self.buffers[name] for name in sequence.temporaries]
        self.views = {view: self.view(view) for step in sequence.steps for view in step.pointers.values()}
        steps = {k: step for k, step in enumerate(sequence.steps) if step.kind == "kernel"}
        if sequence.shares_a_program:
            program = self.build("".join(source(step, f"step{k}") for k, step in steps.items()), 77)
            self.kernels = {k: cl.Kernel(program, f"step{k}") for k in steps}
        else:
            self.kernels = {k: self.build(source(step, "work"), 2 * k + 3).work for k, step in steps.items()}

    def build(self, kernels, salt):
        return lasting_program(self.queue.context, HELPERS + kernels).build([f"-DSALT={salt}u"])

    def view(self, view):
        whole = self.buffers[view.buffer]
        return whole if 4 * view.length == whole.size else sub_buffer(whole, 4 * view.start, 4 * view.length)

    def reset(self):
        for name, data in self.initial.items():
            cl.enqueue_copy(self.queue, self.buffers[name], data)

    def run(self):
        for k, step in enumerate(self.sequence.steps):
            memory = [self.views[view] for view in step.pointers.values()]
            if step.kind == "kernel":
                arguments = [*memory, *map(np.int32, step.scalars.values())]
                arguments += [cl.LocalMemory(4 * int(np.prod(step.local)))] if step.cooperates else []
                self.kernels[k](self.queue, step.size, step.local, *arguments, global_offset=step.offset)
                continue
            nbytes, starts = 4 * step.size[0], [4 * start for start in step.scalars.values()]
            if step.kind == "fill":
                cl.enqueue_fill_buffer(self.queue, memory[0], np.uint32(k + 1), starts[0], nbytes)
            else:
                places = {"src_offset": starts[0], "dst_offset": starts[1]}
                cl.enqueue_copy(self.queue, memory[1], memory[0], byte_count=nbytes, **places)

    def results(self):
        kept = {
            m: np.empty_like(data) for m, data in self.initial.items() if m not in self.sequence.temporaries
        }
        for name, data in kept.items():
            cl.enqueue_copy(self.queue, data, self.buffers[name])
        return kept


def try_sequence(sequence, queue):
    host, faults = Host(sequence, queue), []
    host.reset()
    host.run()
    expected = host.results()

    def compare(way):
        wrong = [name for name, data in host.results().items() if not np.array_equal(data, expected[name])]
        faults.extend(f"{way}: {name} is wrong" for name in wrong)
        host.reset()

    host.reset()
    with fk.capture() as recording:
        host.run()
    compare("captured")

    graph = recording.graph(temporaries=host.temporaries)
    plan = fk.Plan(graph).with_options(specialise=sequence.seed % 3 > 0)
    refusals = plan.check("*")
    if refusals:
        for a, b in true_assertions(sequence.steps, sequence.traces):
            plan = plan.assume_independent(graph.kernels[a], graph.kernels[b])
    verdict = "refused" if plan.check("*") else "asserted" if refusals else "fused"
    if verdict != "refused":
        program = plan.fuse("*").compile()
        program()
        compare(verdict)
        if len(program.launches) != 1:
            faults.append(f"{len(program.launches)} launches")

    with fk.fusing(temporaries=host.temporaries):
        host.run()
    compare("fusing")
    return {"verdict": verdict, "refusals": [refusal.reason for refusal in refusals], "faults": faults}


def serve(seeds):
    queue = cl.CommandQueue(lasting_context(cl.get_platforms()[0].get_devices()[:1]))
    for seed in seeds:
        faulthandler.dump_traceback_later(PATIENCE_S, exit=True)
        try:
            outcome = try_sequence(random_sequence(seed), queue)
        except Exception:
            outcome = {"verdict": "failed", "refusals": [], "faults": [traceback.format_exc()]}
        print(f"\n{MARK}{json.dumps(outcome)}", flush=True)


def outcomes(seeds, launcher=()):
    """For each seed: the oracle's rule, the library's verdict, the faults, and what the driver printed."""
    seeds = list(seeds)
    while seeds:
        with (
            tempfile.TemporaryDirectory() as folder,  # PoCL leaves files behind when it aborts.
            subprocess.Popen(
                [*launcher, sys.executable, __file__, *map(str, seeds)],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                cwd=folder,
                env=os.environ | {"PYOPENCL_NO_CACHE": "1"},
            ) as process,
        ):
            printed = ""
            for line in process.stdout:
                if line.startswith(MARK):
                    yield described(seeds.pop(0), printed, **json.loads(line.removeprefix(MARK)))
                    printed = ""
                else:
                    printed += line
            if seeds:
                fault = f"the process ended with status {process.wait()}: {printed}"
                yield described(seeds.pop(0), printed, verdict="failed", refusals=[], faults=[fault])


def described(seed, printed, **outcome):
    sequence = random_sequence(seed)
    return {
        "seed": seed,
        "rule": judge(sequence.steps, sequence.traces),
        "printed": printed.strip(),
        **outcome,
    }


if __name__ == "__main__":
    serve(map(int, sys.argv[1:]))
