"""Trains the case studies, fused and unfused, and prints the quality, the launches and the time of a step.

    python benchmarks/case_studies.py [--device gpu] [--size large] [--plans fused unfused] [study ...]

A step's time is the wall time of the training loop, divided by its steps. The exit status is 1 if a run
misses its study's bar.
"""

import argparse
import sys

import fusion_kernels as fk
from fusion_kernels.workloads import STUDIES

BARS = {"regression": 5, "image_compression": 30, "nerf": 25, "vortex": 2}
"""At least so many dB, or under so many per cent."""
PLANS = ("fused", "unfused")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", nargs="*", metavar="study", help=f"of {', '.join(STUDIES)}")
    parser.add_argument("--device", help="cpu, gpu, gpu:1 or part of a name")
    parser.add_argument("--size", choices=("small", "default", "large"), help="if not given, large on a GPU")
    parser.add_argument("--plans", nargs="+", choices=PLANS, default=PLANS)
    parser.add_argument("--steps", type=int, help="instead of those of the size")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.studies if name not in STUDIES]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(STUDIES)}")

    print("| study | plan | steps | quality | bar | launches | ms a step | build, s |\n" + "|---" * 8 + "|")
    changes = {} if arguments.steps is None else {"steps": arguments.steps}
    devices, missed = set(), False
    for name in arguments.studies or STUDIES:
        study, bar = STUDIES[name], BARS[name]
        settings = study.settings(arguments.size, arguments.device, **changes)
        for plan in arguments.plans:
            run = study.train(settings, fused=plan == "fused", device=arguments.device)
            is_met = run.quality >= bar if study.unit == "dB" else run.quality < bar
            missed |= not is_met
            devices.add(str(run.program.plan.device))
            cells = (
                *(name, plan, f"{settings.steps:,}", f"{run.quality:.2f} {study.unit}"),
                f"{bar} {study.unit}{'' if is_met else ', missed'}",
                *(str(run.launches), f"{run.step_s * 1e3:.3g}", f"{run.build_s:.0f}"),
            )
            print("|", " | ".join(cells), "|", flush=True)
    print("\nOn", *devices)
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except fk.Error as error:
        sys.exit(str(error))
