"""What the schedules need to know of a device and of the plan's options."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..graph.device import DeviceSpec
from .index import Var

GROUP_SIZE = 128
WARP = 32
_ITEM_OPERATIONS = 100_000


@dataclass(frozen=True)
class Machine:
    device: DeviceSpec
    target: str
    strict: bool
    group_size: int = GROUP_SIZE
    precision: str = "exact"

    @property
    def is_cpu(self) -> bool:
        return self.target == "cpu"

    @property
    def has_tensor_cores(self) -> bool:
        return self.target == "nvidia" and self.device.has_tensor_cores

    @property
    def item(self) -> Var:
        """A work-item's number in its group. On a CPU, a group is one work-item with a long run of work."""
        largest = 1 << self.device.max_work_group_size.bit_length() - 1
        return Var("item", 0 if self.is_cpu else min(self.group_size, largest) - 1)

    def for_rows_of(self, length: int) -> Machine:
        """Longer rows get larger work-groups, so that they still fit in registers."""
        return replace(
            self, group_size=min(max(floor_power(max(length // 16, 1)), GROUP_SIZE), 4 * GROUP_SIZE)
        )

    def width(self, itemsize: int) -> int:
        """The lanes of a vector: a SIMD register on a CPU, one 16-byte access on a GPU."""
        size = max(self.device.vector_bytes, 16) if self.is_cpu else 16
        return min(16, size // max(itemsize, 4))

    def cpu_items(self, operations: int) -> int:
        """How many work-items share some work on a CPU: enough to balance, and none too short to pay."""
        units = self.device.compute_units
        wanted = min(max(1, operations // _ITEM_OPERATIONS), 8 * units)
        return wanted if wanted < units else wanted - wanted % units

    def streams(self, moved_bytes: int) -> bool:
        """Whether results would leave a CPU's cache before being read, so that stores should bypass it."""
        # A large server's cache is shared with cores that this process does not have.
        share = max(32 << 20, self.device.compute_units << 22)
        return self.is_cpu and moved_bytes > min(self.device.cache_bytes or share, share)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def floor_power(n: int) -> int:
    """The largest power of two that is at most n."""
    return 1 << n.bit_length() - 1
