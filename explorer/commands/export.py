"""`fusion-explorer export`."""

from __future__ import annotations

import argparse

import fusion_kernels as fk

from .choosing import add_plan_arguments, chosen_plan

SUMMARY = "write a plan as a standalone module, or as .cl files with a launch manifest"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="module.py | folder")


def run(arguments: argparse.Namespace) -> int:
    print(*fk.export(chosen_plan(arguments), arguments.output), sep="\n")
    return 0
