"""Recording, or holding and fusing, what unmodified PyOpenCL code enqueues."""

from .recording import Recording, capture
from .region import Region, fusing

__all__ = ["Recording", "Region", "capture", "fusing"]
