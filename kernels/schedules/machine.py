"""What the schedules need to know of a device and of the plan's options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..graph.device import DeviceSpec
from .index import Var
from .parameters import PARAMETERS, Offer, Values

GROUP_SIZE = 128
WARP = 32
_ITEM_OPERATIONS = 100_000
_STREAMED_BYTES = 1 << 20


@dataclass(frozen=True)
class Machine:
    device: DeviceSpec
    target: str
    strict: bool
    group_size: int = GROUP_SIZE
    precision: str = "exact"
    parameters: Values = ()
    offers: list[Offer] | None = field(default=None, compare=False, repr=False)
    """If it is a list, `choose` adds to it."""

    def choose(self, name: str, default: int, suits: Callable[[int], bool] = lambda _: True) -> int:
        """The plan's value of a parameter if it suits the schedule that asks, which so never gets another."""
        wanted = dict(self.parameters).get(name)
        taken = wanted if wanted in PARAMETERS[name] and wanted is not None and suits(wanted) else default
        if self.offers is not None:
            self.offers.append(Offer(name, taken, tuple(filter(suits, PARAMETERS[name]))))
        return taken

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

    def with_chosen_group(self) -> Machine:
        """For a schedule that is correct with work-groups of any size."""
        if self.is_cpu:
            return self
        largest = self.device.max_work_group_size
        return replace(self, group_size=self.choose("group_size", self.group_size, lambda n: n <= largest))

    def chosen_width(self, itemsize: int) -> int:
        """`width`, for a schedule that is correct with others. Only a CPU takes any alignment."""
        usual = self.width(itemsize)
        return self.choose("vector_width", usual, lambda n: usual // 4 <= n <= usual * (1 + self.is_cpu))

    def width(self, itemsize: int) -> int:
        """The lanes of a vector: a SIMD register on a CPU, one 16-byte access on a GPU."""
        size = max(self.device.vector_bytes, 16) if self.is_cpu else 16
        return min(16, size // max(itemsize, 4))

    def cpu_items(self, operations: int) -> int:
        """How many work-items share some work on a CPU: enough to balance, and none too short to pay."""
        units = self.device.compute_units
        wanted = min(max(1, operations // _ITEM_OPERATIONS), 8 * units)
        most = 10 * operations // _ITEM_OPERATIONS
        each = self.choose("items_per_core", wanted // units, lambda n: n * units <= most)
        return each * units or (wanted if wanted < units else 1)

    def streams(self, moved_bytes: int) -> bool:
        """Whether results would leave a CPU's cache before being read, so that stores should bypass it."""
        # A large server's cache is shared with cores that this process does not have.
        share = max(32 << 20, self.device.compute_units << 22)
        usual = moved_bytes > min(self.device.cache_bytes or share, share)
        return self.is_cpu and bool(
            self.choose("stream", int(usual), lambda _: moved_bytes >= _STREAMED_BYTES)
        )


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def floor_power(n: int) -> int:
    """The largest power of two that is at most n."""
    return 1 << n.bit_length() - 1
