"""Each schedule's generic GPU code, on a simulator that sees races and stray accesses. Attention's test of
this kind is with its others."""

import os
import shutil
import subprocess
import sys

import pytest
import simulated_cases
from running import thorough

NAMES = [cases.__name__ for cases in simulated_cases.CASES]
USUAL_GPU = "--compute-units 8"
SMALL_GPU = "--compute-units 8 --max-wgsize 64 --local-mem-size 16384"


def is_first_guess(report):
    """An atomic sum starts from a plain read, which its compare-and-exchange corrects if it was stale."""
    return "data race" in report and "seen = *word" in report and "_cmpxchg(word" in report


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
@pytest.mark.parametrize("limits", [USUAL_GPU, *thorough(SMALL_GPU)])
def test_no_schedule_races_or_strays(limits):
    oclgrind = ["oclgrind", "--data-races", "--max-errors", "1000000", *limits.split()]
    run = subprocess.run(
        [*oclgrind, sys.executable, simulated_cases.__file__, *NAMES],
        capture_output=True,
        text=True,
        env=os.environ | {"PYOPENCL_NO_CACHE": "1", "FUSION_EXPLORER_DEVICE": "", "PYOPENCL_CTX": ""},
    )
    said = (run.stdout + run.stderr).replace("1 warning generated.\n", "")  # of a loop that it did not unroll
    reports = [report for report in said.split("\n\n") if report.strip() and not is_first_guess(report)]
    assert not reports, "\n\n".join(reports[:3])
    assert run.returncode == 0
