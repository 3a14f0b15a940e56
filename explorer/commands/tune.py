"""`fusion-explorer tune`."""

from __future__ import annotations

import argparse
import signal
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import fusion_kernels as fk

from ..errors import LoadError
from ..units import count
from .choosing import add_plan_arguments, chosen_plan, positive

SUMMARY = "measure groupings and kernel parameters, and save the fastest plan"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="tuned.json")
    parser.add_argument(
        "--budget", type=positive, default=30.0, metavar="seconds", help="default: %(default)g"
    )
    parser.add_argument("--keep-groups", action="store_true", help="tune only parameters and queues")
    parser.add_argument("--store", metavar="trials.jsonl", help="for the results (default: the cache folder)")
    parser.add_argument("--scheduler", metavar="address", help="of a Dask cluster whose workers have devices")
    parser.description = "Ctrl+C ends it with the best plan so far. Run again, it goes on from there."


def run(arguments: argparse.Namespace) -> int:
    if not (folder := Path(arguments.output).parent).is_dir():
        raise LoadError(f"There is no folder {folder} for the tuned plan.")
    if Path(arguments.output).is_dir():
        raise LoadError(f"{arguments.output} is a folder. Name a file for the tuned plan.")
    plan, cancel, news = chosen_plan(arguments), threading.Event(), list[fk.Progress]()

    def tell(progress: fk.Progress) -> None:
        news[:] = [progress]
        print(progress, file=sys.stderr, flush=True)

    with _client(arguments.scheduler) as client:
        usual = signal.signal(signal.SIGINT, lambda *_: cancel.set())
        try:
            tuned = fk.tune(
                plan,
                arguments.budget,
                regroup=not arguments.keep_groups,
                progress=tell,
                cancel=cancel,
                store=arguments.store or True,
                client=client,
            )
        finally:
            signal.signal(signal.SIGINT, usual)
    tuned.save(arguments.output)
    outcome = "none was faster" if tuned == plan else f"{news[0].speed_up:.2f} times as fast"
    print(f"{arguments.output}: {count(news[0].tried if news else 0, 'candidate')} tried, {outcome}")
    return 0


def _client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        client: AbstractContextManager[Any] = import_module("distributed").Client(address, timeout=10)
    except ImportError:
        raise LoadError("--scheduler needs Dask: pip install 'fusion-explorer[cluster]'.") from None
    except (OSError, ValueError) as error:
        raise LoadError(f"Cannot reach a scheduler at {address}: {error}") from error
    return client
