"""Whatever a source holds, fusing its kernels gives code, a refusal or an `fk.Error`. No driver sees it.

`test_random_kernels.py` compares the results of valid kernels.
"""

import os
from collections import Counter

import numpy as np
import pytest
from mutated_kernels import mutated_pair
from running import thorough

import fusion_kernels as fk
from fusion_kernels.api.kernel import Kernel
from fusion_kernels.frontends.opencl.accesses import UnanalysableError
from fusion_kernels.frontends.opencl.parsing import describe_program, parameters, parse
from fusion_kernels.frontends.tracing.kernel_arguments import Prototype
from fusion_kernels.planning.steps import Steps
from fusion_kernels.schedules.source.schedule import SourceSchedule
from fusion_kernels.targets.source import ENTRY, emit_call


def outcome(source):
    code = describe_program(source)
    try:
        f, g = (Kernel(Prototype(code, name, parameters(code, name))) for name in "fg")
    except UnanalysableError:
        return "unreadable"

    def both(x):
        between, y = np.empty_like(x), np.empty_like(x)
        f(32, 8, x, between, np.int32(32))
        g(32, 8, between, y, np.int32(32))
        return x, y

    try:
        plan = fk.Plan(fk.trace(both, np.zeros(512, np.int32)))
    except fk.Error:
        return "error"
    launches = [node.name for node in plan.graph.nodes if node.op == "launch"]
    if len(launches) < 2:
        return "alone"
    if refusals := plan.check(*launches):
        return refusals[0].rule
    schedules = (getattr(step, "schedule", None) for step in Steps(plan.fuse(*launches)).steps)
    (fused,) = (each for each in schedules if isinstance(each, SourceSchedule))
    printed = emit_call(fused, "both")[0].code.source
    parse(describe_program(printed), ENTRY)  # What is printed is OpenCL C again.
    return "fused"


@pytest.mark.parametrize("default", ["0:48", *thorough("48:1000")])
def test_a_mutated_source_is_fused_or_refused(default):
    outcomes = Counter()
    for seed in range(*map(int, os.environ.get("FUSION_EXPLORER_SEEDS", default).split(":"))):
        source = mutated_pair(seed, roughly=seed % 2)
        try:
            outcomes[outcome(source)] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}: {source!r}") from error
    assert outcomes.keys() >= {"unreadable", "opaque", "dependence", "fused"}, outcomes
