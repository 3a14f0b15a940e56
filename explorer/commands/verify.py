"""`fusion-explorer verify`."""

from __future__ import annotations

import argparse

from ..editing.buffers import reference
from ..units import duration
from . import baselines
from .choosing import add_plan_arguments, chosen_plan, positive
from .run import timed

SUMMARY = "check a plan's results, and that it is no slower than a stored baseline"
WRONG, SLOWER = 3, 4
_ATTEMPTS, _BUDGET_S = 3, 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--baseline", metavar="timings.json", help=f"exit with {SLOWER} if it is slower")
    either.add_argument("--save-baseline", metavar="timings.json", help="store the timing for this hardware")
    hint = "how much slower it may be (default: %(default)g)"
    parser.add_argument("--tolerance", type=positive, default=15.0, metavar="percent", help=hint)
    parser.description = f"It exits with {WRONG} if a result is wrong."


def run(arguments: argparse.Namespace) -> int:
    plan = chosen_plan(arguments)
    stored_s = baselines.stored_s(arguments.baseline, plan) if arguments.baseline else None
    program = plan.compile()
    check = program.verify()
    errors = f"largest error {check.max_abs_error:.1e} absolute, {check.max_rel_error:.1e} relative"
    print(
        f"{'Matches' if check.ok else 'DIFFERS from'} {reference(plan.graph)}: {errors}",
        *check.failures,
        sep="\n",
    )
    if not check.ok:
        return WRONG
    if stored_s is None and not arguments.save_baseline:
        return 0
    # Other work on the machine only ever slows it, so the best of a few timings is the one to trust.
    timing = min(
        (program.measure(budget_s=_BUDGET_S) for _ in range(_ATTEMPTS)), key=lambda one: one.median_s
    )
    print(timed(plan, timing))
    if stored_s is None:
        baselines.store(arguments.save_baseline, plan, timing)
        return 0
    change = 100 * (timing.median_s / stored_s - 1)
    is_slower = change > arguments.tolerance
    print(f"{'SLOWER than' if is_slower else 'Within'} the baseline of {duration(stored_s)}: {change:+.0f}%")
    return SLOWER if is_slower else 0
