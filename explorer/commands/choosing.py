"""The arguments that say which plan a command works on."""

from __future__ import annotations

import argparse
import math

import fusion_kernels as fk

from ..subjects.loading import load
from ..subjects.subject import Subject


def add_size_argument(parser: argparse.ArgumentParser) -> None:
    hint = "a dynamic dimension of an ONNX model"
    parser.add_argument("--size", type=_size, action="append", default=[], metavar="name=number", help=hint)


def _size(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a name and a whole number, as in batch=1, not {text!r}")
    return name, int(number)


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")


def add_plan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("location", metavar="file.py:name | script.py | model.onnx", help="as for serve")
    parser.add_argument("--plan", metavar="plan.json", help="a saved plan (default: the automatic one)")
    parser.add_argument("--device", help="run all of it on this device, wherever the plan was made")
    add_size_argument(parser)
    parser.epilog = "Arguments after -- go to the script."


def chosen_plan(arguments: argparse.Namespace) -> fk.Plan:
    found = load(arguments.location, *arguments.for_script, sizes=dict(arguments.size))
    plan = found.plan
    if not isinstance(found, Subject):
        found.close()
    if arguments.plan:
        plan = _saved(arguments.plan, plan.graph, arguments.device)
    if arguments.device:
        plan = plan.remap({device.id: arguments.device for device in (plan.device, *plan.devices)})
    return plan if arguments.plan else fk.auto_plan(plan)


def _saved(path: str, graph: fk.Graph, device: str | None) -> fk.Plan:
    try:
        return fk.Plan.load(path, graph)
    except fk.MissingDevicesError as error:
        if not device:
            raise fk.PlanError(f"{error} On the command line, pass --device.") from error
        return fk.Plan.load(path, graph, devices=dict.fromkeys(error.missing, device))
