"""`fusion-explorer run`."""

from __future__ import annotations

import argparse
import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

import fusion_kernels as fk

from ..errors import LoadError
from ..keeping.saving import save_bytes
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
    given: dict[str, Any] = {}
    for text in arguments.input:
        name, array = _input(text, plan.graph)
        if given.setdefault(name, array) is not array:
            raise LoadError(f"--input gives {name} twice. Keep one.")
    program = plan.compile()
    results = program.evaluate(given)
    for name, value in results.items():
        print(f"{name}: {value.dtype}{list(value.shape)}")
    if arguments.output:
        save_bytes(arguments.output, _archive(results))
    print(f"On the examples: {timed(plan, program.measure())}")
    return 0


def timed(plan: fk.Plan, timing: fk.Measurement) -> str:
    where = ", ".join(map(str, plan.devices))
    kernels = count(len(timing.launches), "kernel")
    return f"{duration(timing.median_s)} (spread {duration(timing.spread_s)}) in {kernels}, on {where}"


def _archive(arrays: Mapping[str, Any]) -> bytes:
    """What `np.savez` writes, which itself takes no array that is named like one of its parameters."""
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return contents.getvalue()


def _input(text: str, graph: fk.Graph) -> tuple[str, Any]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise LoadError(f"--input takes a name and a file, as in x=x.npy, not {text!r}.")
    if name in graph.inputs and graph[name].op == "parameter":
        raise LoadError(f"{name} is a scalar, and --input replaces only arrays. Change it in the example.")
    try:
        with open(path, "rb") as file:
            array = np.load(file, allow_pickle=False)
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError:
        raise LoadError(f"{path} is damaged, or too large for this machine's memory.") from None
    except Exception:  # A damaged header fails in NumPy's parser, Python's tokenizer or zipfile.
        array = None
    if not isinstance(array, np.ndarray):
        raise LoadError(f"{path} is not an array of numbers as np.save writes it.")
    return name, array.astype(array.dtype.newbyteorder("="), copy=False)
