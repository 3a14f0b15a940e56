"""`fusion-explorer run`."""

from __future__ import annotations

import argparse
import io
from typing import Any

import numpy as np

import fusion_kernels as fk

from ..errors import LoadError
from ..saving import save_bytes
from ..units import count, duration
from .choosing import add_plan_arguments, chosen_plan

SUMMARY = "run a plan, on the example inputs or on your files, and say how long it takes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    hint = "instead of this input's example"
    parser.add_argument("--input", action="append", default=[], metavar="name=file.npy", help=hint)
    parser.add_argument("-o", "--output", metavar="results.npz", help="save the results and changed inputs")


def run(arguments: argparse.Namespace) -> int:
    plan = chosen_plan(arguments)
    given = dict(map(_input, arguments.input))
    program = plan.compile()
    results = program.evaluate(given)
    for name, value in results.items():
        print(f"{name}: {value.dtype}{list(value.shape)}")
    if arguments.output:
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **results)
        save_bytes(arguments.output, archive.getvalue())
    print(f"On the examples: {timed(plan, program.measure())}")
    return 0


def timed(plan: fk.Plan, timing: fk.Measurement) -> str:
    where = ", ".join(map(str, plan.devices))
    kernels = count(len(timing.launches), "kernel")
    return f"{duration(timing.median_s)} (spread {duration(timing.spread_s)}) in {kernels}, on {where}"


def _input(text: str) -> tuple[str, Any]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise LoadError(f"--input takes a name and a file, as in x=x.npy, not {text!r}.")
    try:
        array = np.load(path, allow_pickle=False)
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError):
        array = None
    if not isinstance(array, np.ndarray):
        raise LoadError(f"{path} is not an array of numbers as np.save writes it.")
    return name, array
