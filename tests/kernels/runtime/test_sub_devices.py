import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from running import assert_matches_numpy, normal

import fusion_kernels as fk

GRAPH = fk.trace(lambda x: np.abs(x) + 1, normal(1000))
WHOLE = fk.Plan(GRAPH, "cpu:0").device
pytestmark = pytest.mark.skipif(WHOLE.compute_units < 2, reason="One core cannot be partitioned.")


def test_a_plan_runs_across_the_halves_of_a_cpu():
    plan = fk.Plan(GRAPH, "cpu:0.0").place("add_1", "CPU:0.1")
    assert [(d.id, d.parent, d.kind) for d in plan.devices] == [
        (f"cpu:0.{i}", "cpu:0", "cpu") for i in (0, 1)
    ]
    program = plan.compile()
    assert len(program.transfers) == 1
    assert_matches_numpy(program, lambda x: np.abs(x) + 1, normal(1000))
    for half in plan.devices:
        queue = fk.to_device(normal(3), half).queue
        assert queue.device.max_compute_units == half.compute_units == WHOLE.compute_units // 2
    assert fk.Plan.from_json(plan.to_json(), GRAPH) == plan
    with pytest.raises(fk.DeviceError, match=r"sub-devices cpu:0\.0 and cpu:0\.1"):
        plan.place("add_1", "cpu:0.2")


def test_a_lone_cpu_lists_its_halves_and_stays_the_default():
    code = """
import pickle, sys, numpy as np, fusion_kernels as fk
half = pickle.load(sys.stdin.buffer)
print(fk.to_device(np.ones(1), half).queue.device.max_compute_units == half.compute_units)
print(fk.Plan(fk.trace(np.exp, np.ones(1))).device.id, *(device.id for device in fk.devices()))
"""
    if {device.platform for device in fk.devices()} != {"Portable Computing Language"}:
        pytest.skip("This machine has other drivers.")
    half = pickle.dumps(fk.Plan(GRAPH, "cpu:0.1").device)
    environment = {**os.environ, "POCL_DEVICES": "cpu", "FUSION_EXPLORER_DEVICE": "", "PYOPENCL_CTX": ""}
    done = subprocess.run([sys.executable, "-c", code], input=half, env=environment, capture_output=True)
    assert done.stdout.decode().split() == ["True", "cpu:0", "cpu:0", "cpu:0.0", "cpu:0.1"], done.stderr
