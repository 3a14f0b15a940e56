"""Hand-written OpenCL kernels as PyOpenCL launches them, and fused.

    python benchmarks/own_kernels.py [--device gpu] [--json figures.json] [case ...]

A sample is the wall time of several runs and one final wait, divided by their number. The variants of a case
take turns, round after round, on the same buffers. Each one's result is compared with plain PyOpenCL's.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

import fusion_kernels as fk
from fusion_kernels.workloads import OPENCL_GALLERY

PLAIN, BY_HAND = "plain PyOpenCL", "fused by hand"
SAMPLE_S, MOST_RUNS = 0.02, 50
"""A sample lasts this long, unless that takes so many runs that an iteration would converge."""

STAGES = {
    "scale": "x * 1.5f",
    "shift": "x + 0.25f",
    "leaky_relu": "fmax(x, 0.1f * x)",
    "square": "x * x",
    "damp": "x * 0.125f",
    "saturate": "fmin(x, 1.0f)",
    "smoothstep_01": "x * x * (3.0f - 2.0f * x)",
    "invert": "1.0f - x",
}
KERNEL = """
__kernel void {name}(__global const {type} *restrict source, __global {type} *restrict target)
{{
    size_t i = get_global_id(0);
    {type} x = source[i];
    {body}
    target[i] = x;
}}
"""


class Chain:
    """Eight kernels that each read one array and write the next, and the same as one kernel."""

    WIDTHS = (1, 4, 8, 16)

    def __init__(self, queue, elements):
        self.queue, self.elements = queue, elements
        self.x = np.random.default_rng(0).random(elements, np.float32) * 4 - 2
        steps = {name: f"x = {formula};" for name, formula in STAGES.items()}
        source = "".join(KERNEL.format(name=name, type="float", body=step) for name, step in steps.items())
        program = cl.Program(queue.context, source).build()
        self.kernels = [cl.Kernel(program, name) for name in STAGES]
        body = "\n    ".join(steps.values())
        source = "".join(
            KERNEL.format(name=f"whole_{width}", type=f"float{width if width > 1 else ''}", body=body)
            for width in self.WIDTHS
        )
        program = cl.Program(queue.context, source).build(["-w"])  # Wide vectors draw warnings on a CPU.
        self.whole = {width: cl.Kernel(program, f"whole_{width}") for width in self.WIDTHS}
        first, self.result, *self.temporaries = (
            cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, self.x.nbytes) for _ in range(4)
        )
        self.buffers = [
            first,
            *(self.temporaries[place % 2] for place in range(len(STAGES) - 1)),
            self.result,
        ]
        cl.enqueue_copy(queue, first, self.x)

    def upload(self):
        """The input never changes."""

    def enqueue(self):
        for kernel, source, target in zip(self.kernels, self.buffers, self.buffers[1:], strict=False):
            kernel(self.queue, (self.elements,), None, source, target)

    def download(self):
        result = np.empty_like(self.x)
        cl.enqueue_copy(self.queue, result, self.result)
        return result

    def by_hand(self):
        """The vector width and the work-group size that are fastest on this device."""

        def variant(width, group):
            size, ends = (self.elements // width,), (self.buffers[0], self.result)
            return lambda: self.whole[width](self.queue, size, group, *ends)

        groups = [None, *((size,) for size in (256, 1024) if size <= self.queue.device.max_work_group_size)]
        variants = [variant(width, group) for width in self.WIDTHS for group in groups]
        return min(variants, key=lambda run: min(sample(self, run, 2) for _ in range(3)))


def sample(host, run, runs):
    host.upload()
    host.queue.finish()
    start = time.perf_counter()
    for _ in range(runs):
        run()
    host.queue.finish()
    return (time.perf_counter() - start) / runs


def variants_of(host):
    """For each variant, what runs it once and how many launches that makes."""
    with fk.capture() as recording:
        host.enqueue()
    graph = recording.graph(temporaries=host.temporaries)

    def online():
        with fk.fusing(temporaries=host.temporaries) as region:
            host.enqueue()
        return region

    variants = {PLAIN: (host.enqueue, len(graph.kernels))}
    if isinstance(host, Chain):
        plans = {"captured, fused": fk.Plan(graph).fuse("*")}
        variants[BY_HAND] = (host.by_hand(), 1)
    else:
        plans = {"captured, unfused": fk.Plan(graph), "captured, auto_plan": fk.auto_plan(graph)}
    for name, plan in plans.items():
        program = plan.compile()
        variants[name] = (program, len(program.launches))
    variants["fk.fusing"] = (online, len(online().launches))
    return variants


def result_of(host, run):
    """The result of two runs, with nothing left in it of an earlier variant's."""
    for buffer in (host.result, *host.temporaries):
        cl.enqueue_fill_buffer(host.queue, buffer, np.uint32(0xFFFFFFFF), 0, buffer.size)
    sample(host, run, 2)
    return host.download()


def measure(case, host, budget_s):
    variants = variants_of(host)
    expected = result_of(host, host.enqueue)
    tolerance = 1 if expected.dtype.kind == "u" else 1e-5 * float(np.abs(expected).max())
    rows, runs = {}, {}
    for name, (run, launches) in variants.items():
        difference = np.subtract(result_of(host, run), expected, dtype=np.float32)
        error = float(np.abs(difference, out=difference).max())
        rows[name] = {"case": case, "variant": name, "launches": launches, "max_abs_error": error}
        rows[name]["ok"] = error <= tolerance
        runs[name] = min(MOST_RUNS, max(1, round(SAMPLE_S / sample(host, run, 2))))

    samples, order = {name: [] for name in variants}, np.random.default_rng(0)
    deadline = time.monotonic() + budget_s
    while len(samples[PLAIN]) < 5 or time.monotonic() < deadline:
        for name in order.permutation(list(variants)).tolist():
            samples[name].append(sample(host, variants[name][0], runs[name]))
    for name, row in rows.items():
        low, median, high = np.percentile(samples[name], [25, 50, 75]).tolist()
        speedup = float(np.median(samples[PLAIN])) / median
        row.update(median_s=median, quartiles_s=[low, high], rounds=len(samples[name]), speedup=speedup)
    return list(rows.values())


def chain_elements(device):
    """Arrays of 256 MB or four times the cache, up to 1 GB, if the device can hold four of them."""
    wanted = min(max(2**28, 4 * device.cache_bytes), 2**30)
    nbytes = min(wanted, device.max_allocation_bytes, device.memory_bytes // 8)
    return nbytes // 2**20 * 2**18


def report(rows):
    for row in rows:
        low, high = row["quartiles_s"]
        verdict = "ok" if row["ok"] else "WRONG"
        print(
            f"{row['case']:<20}{row['variant']:<21}{row['launches']:>8}{row['median_s'] * 1e6:>12.1f}"
            f"{(high - low) / row['median_s']:>8.1%}{row['speedup']:>8.2f}x  {verdict}",
            flush=True,
        )


def main():
    known = ["chain", *OPENCL_GALLERY]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="case", help=f"of {', '.join(known)}")
    parser.add_argument("--device", help="cpu, gpu, gpu:1, or part of a name")
    parser.add_argument("--size", default="default", choices=("small", "default", "large"))
    parser.add_argument("--seconds", type=float, default=4.0, help="spent on timing each case")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(known):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    try:
        device = fk.Plan(fk.trace(np.negative, np.zeros(1, np.float32)), device=arguments.device).device
    except fk.Error as error:
        parser.error(str(error))
    queue = fk.to_device(np.zeros(1, np.float32), device).queue
    elements = 2**20 if arguments.size == "small" else chain_elements(device)

    print(f"{device}, {device.platform}, driver {device.driver}; the chain has {elements:,} floats an array")
    print(f"{'case':<20}{'variant':<21}{'launches':>8}{'median us':>12}{'IQR':>8}{'speedup':>9}  result")
    rows = []
    for case in arguments.cases or known:
        is_chain = case == "chain"
        host = Chain(queue, elements) if is_chain else OPENCL_GALLERY[case].host_code(arguments.size, device)
        found = measure(case, host, arguments.seconds)
        report(found)
        if is_chain:
            times = {row["variant"]: row["median_s"] for row in found}
            print(f"{'':<20}fused takes {times['captured, fused'] / times[BY_HAND]:.2f} of the time by hand")
        rows += found
    if arguments.json:
        about = {"device": device.name, "platform": device.platform, "driver": device.driver}
        document = {**about, "size": arguments.size, "chain_elements": elements, "rows": rows}
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(not all(row["ok"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
