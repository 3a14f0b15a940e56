"""The options of `fusion-explorer bench`. Nothing heavy is imported until it runs."""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path

PEERS = ("numpy", "numexpr", "torch", "jax")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `run` reads."""
    parser.description = "Time the gallery beside NumPy, numexpr, torch.compile and jax.jit."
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
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="libraries to compare with (default: all)"
    )
    parser.add_argument(
        "--budget",
        type=seconds,
        default=1.5,
        metavar="SECONDS",
        help="time spent sampling each case at each size, compiling apart (default: %(default)s)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample to this file")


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
        rows = run_suite(
            device_name=arguments.device,
            cases=arguments.cases,
            sizes=arguments.sizes,
            peers=arguments.peers,
            budget_s=arguments.budget,
            json_path=arguments.json,
        )
    except (fk.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(row.ours for row in rows) else 1
