"""Trace NumPy code, plan its fusion, and run it as generated OpenCL."""

from .api.capturing import Recording, Region, capture, fusing
from .api.exporting import export
from .api.gradients import grad, value_and_grad
from .api.host_call import host_call
from .api.jit import jit
from .api.kernel import kernel
from .api.repeat import repeat
from .api.tuning import Progress, Sweep, sweep, tune
from .errors import (
    ArgumentError,
    CaptureError,
    DeviceError,
    Error,
    FusionError,
    HostCallError,
    MissingDevicesError,
    MissingSizesError,
    ModelError,
    OutOfRangeError,
    PlanError,
    Refusal,
    TraceError,
    UnsupportedModelError,
)
from .frontends.differentiation import stop_gradient, with_derivative
from .frontends.onnx import from_onnx
from .frontends.tracing import scope, trace
from .frontends.tracing.random_numbers import random_integers, random_uniform
from .graph.device import DeviceSpec
from .graph.graph import Graph
from .graph.node import Node
from .planning.advice.moves import Suggestion
from .planning.automatic import auto_plan
from .planning.groups import Group
from .planning.plan import Plan
from .planning.prediction.result import Prediction
from .planning.rules import Rules
from .planning.timeline import Span
from .runtime.calibration import calibrate
from .runtime.devices import devices
from .runtime.measure import HostTiming, LaunchTiming, Measurement, TransferTiming
from .runtime.memory import to_device
from .runtime.program import Program
from .runtime.reports import Launch, Transfer
from .runtime.roofs import Roofs, roofs
from .runtime.verify import Verification

__all__ = [
    "ArgumentError",
    "CaptureError",
    "DeviceError",
    "DeviceSpec",
    "Error",
    "FusionError",
    "Graph",
    "Group",
    "HostCallError",
    "HostTiming",
    "Launch",
    "LaunchTiming",
    "Measurement",
    "MissingDevicesError",
    "MissingSizesError",
    "ModelError",
    "Node",
    "OutOfRangeError",
    "Plan",
    "PlanError",
    "Prediction",
    "Program",
    "Progress",
    "Recording",
    "Refusal",
    "Region",
    "Roofs",
    "Rules",
    "Span",
    "Suggestion",
    "Sweep",
    "TraceError",
    "Transfer",
    "TransferTiming",
    "UnsupportedModelError",
    "Verification",
    "auto_plan",
    "calibrate",
    "capture",
    "devices",
    "export",
    "from_onnx",
    "fusing",
    "grad",
    "host_call",
    "jit",
    "kernel",
    "random_integers",
    "random_uniform",
    "repeat",
    "roofs",
    "scope",
    "stop_gradient",
    "sweep",
    "to_device",
    "trace",
    "tune",
    "value_and_grad",
    "with_derivative",
]
