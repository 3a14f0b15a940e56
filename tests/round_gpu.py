"""A GPU that is not here, with round rates, so that a prediction can be worked out by hand."""

from dataclasses import replace

import fusion_kernels as fk
from fusion_kernels.planning.prediction.costs import Costs
from fusion_kernels.planning.prediction.model import predict_plan
from fusion_kernels.planning.prediction.rates import TIMED_OPERATIONS, Rates

GPU = fk.DeviceSpec(
    "gpu:7",
    "Round",
    "None",
    "0",
    "nvidia",
    128,
    4,
    1024,
    48 << 10,
    4 << 20,
    80 << 30,
    20 << 30,
    4096,
    True,
    True,
)
FLOPS, BANDWIDTH, LINK = 64e12, 3e12, 50e9
_STEP_S = 2 / FLOPS
RATES = Rates(
    units=128,
    enqueue_s=6e-6,
    launch_s=2e-6,
    lone_launch_s=2e-6,
    resident_kernels=0,
    reload_s=0.0,
    signal_s=2e-6,
    wait_s=10e-6,
    instruction_s={
        **{"float32": _STEP_S, "float64": 2 * _STEP_S, "float16": 128 / 600e12, "scalar": _STEP_S},
        **{"load": 4 * _STEP_S, "store": 16 * _STEP_S, "local": 4 * _STEP_S, "lane": 64 * _STEP_S},
        **{"atomic": 400 * _STEP_S, "barrier": 8 * _STEP_S},
        **{f"{op} float{bits}": bits / 2 * _STEP_S for op in TIMED_OPERATIONS for bits in (32, 64)},
    },
    latency_s={"multiply-add": _STEP_S},
    window=34,
    byte_s=[[24 << 20, 0.5 / BANDWIDTH], [48 << 20, 1 / BANDWIDTH]],
    gather_s=[[64 << 10, 20 * _STEP_S], [16 << 20, 200 * _STEP_S], [256 << 20, 800 * _STEP_S]],
    streamed_byte_s=1 / BANDWIDTH,
    item_byte_s=5e-9,
    overlap=1.0,
    link_byte_s=[[1 << 20, 1 / LINK]],
    link_latency_s=10e-6,
    was_busy=False,
)


def on(plan, device=GPU):
    """`place` takes only what is here or described."""
    return plan._with_groups([replace(group, device=device) for group in plan.groups])


def predicted(plan, from_host=False, **changes):
    return predict_plan(plan, Costs(lambda device: replace(RATES, **changes)), from_host)
