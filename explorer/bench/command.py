"""The options of `fusion-explorer bench`. Nothing heavy is imported until it runs."""

from __future__ import annotations

import argparse
import math
import os
import sys
from pathlib import Path

from .peers import ON_REQUEST, PEERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `run` reads."""
    parser.description = "Time the gallery beside NumPy, numexpr, torch, JAX, Numba, CuPy and tinygrad."
    parser.add_argument("--device", help="cpu, gpu, gpu:1 or part of a name (default: the default device)")
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="workloads of the gallery (default: all)")
    parser.add_argument(
        "--sizes",
        nargs="+",
        choices=("small", "default", "large"),
        default=("small", "large"),
        help="sizes of each case (default: small large)",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=(*PEERS, *ON_REQUEST),
        default=PEERS,
        metavar="PEER",
        help=f"what to compare with (default: {' '.join(PEERS)}; also {' '.join(ON_REQUEST)})",
    )
    parser.add_argument(
        "--budget",
        type=seconds,
        default=1.5,
        metavar="SECONDS",
        help="time spent sampling each case at each size, compiling apart (default: %(default)s)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(16, os.cpu_count() or 1),
        metavar="N",
        help="processes that compile for torch before the timing starts (default: %(default)s)",
    )
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="time nothing, and draw an SVG, PNG or PDF"
    )
    parser.add_argument(
        "--from", dest="sources", nargs="+", type=Path, metavar="FILE", help="the --json files to draw"
    )


def seconds(text: str) -> float:
    """A positive, finite duration."""
    value = float(text)
    if not 0 < value < math.inf:
        raise ValueError(text)
    return value


def run(arguments: argparse.Namespace) -> int:
    """Print the benchmark. The status is 1 if our own program failed a case, and 2 if nothing could run."""
    import fusion_kernels as fk

    from .suite import run_suite

    try:
        if arguments.chart or arguments.sources:
            if not (arguments.chart and arguments.sources):
                raise fk.ArgumentError("--chart and --from go together: --chart race.svg --from gpu.json")
            from .chart import draw

            draw(arguments.sources, arguments.chart)
            return 0
        rows = run_suite(
            device_name=arguments.device,
            cases=arguments.cases,
            sizes=arguments.sizes,
            peers=arguments.peers,
            budget_s=arguments.budget,
            json_path=arguments.json,
            jobs=arguments.jobs,
        )
    except (fk.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(row.ours for row in rows) else 1
