"""Reading ONNX models. Each operator is a NumPy function, which runs under the tracer."""

from .entry import from_onnx

__all__ = ["from_onnx"]
