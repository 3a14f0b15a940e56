"""One edit of a plan, as data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...display import in_seconds
from ...graph.device import DeviceSpec

if TYPE_CHECKING:
    from ..plan import Plan

Kind = Literal["fuse", "split", "regroup", "place", "recompute", "store", "queues", "parameters"]


@dataclass(frozen=True)
class Move:
    kind: Kind
    nodes: tuple[str, ...] = ()
    parts: tuple[tuple[str, ...], ...] = ()
    """The groups that the nodes form after a split or a regrouping."""
    device: DeviceSpec | None = None
    values: tuple[tuple[str, int], ...] = ()
    """The number of queues, or kernel parameters."""

    def apply(self, plan: Plan) -> Plan:
        """Raises a PlanError if it no longer fits the plan."""
        match self.kind:
            case "fuse":
                return plan.fuse(self.nodes)
            case "split" | "regroup":
                plan = plan.split(self.nodes)
                for part in self.parts:
                    plan = plan.fuse(part)
                return plan
            case "place":
                assert self.device is not None
                return plan.place(self.nodes, self.device)
            case "recompute":
                return plan.recompute(self.nodes)
            case "store":
                return plan.store(self.nodes)
            case "queues":
                return plan.with_options(**dict(self.values))
            case "parameters":
                return plan.with_parameters(self.nodes[-1], **dict(self.values))

    @property
    def title(self) -> str:
        nodes = self.nodes[-1:] and self.nodes[-1]
        many = f"{len(self.nodes)} nodes up to {nodes}" if self.nodes[1:] else nodes
        values = ", ".join(f"{name}={value}" for name, value in self.values)
        match self.kind:
            case "split":
                return (
                    f"Cut the kernel of {nodes} after {self.parts[0][-1]}" if self.parts else f"Split {many}"
                )
            case "regroup":
                return f"Regroup {many} as {' + '.join(str(len(part)) for part in self.parts)}"
            case "place":
                return f"Move {many} to {self.device and self.device.id}"
            case "queues":
                return f"Use {self.values[0][1]} queue{'s' * (self.values[0][1] > 1)}"
            case "parameters":
                return f"Set {values} for {nodes}"
            case _:
                return f"{self.kind.capitalize()} {many}"


@dataclass(frozen=True, repr=False)
class Suggestion:
    """A move, and what the model expects of it. Nothing was measured."""

    move: Move
    gain_s: float
    """For one call. Negative for a loss."""
    reason: str

    @property
    def kind(self) -> str:
        return self.move.kind

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.move.nodes

    @property
    def title(self) -> str:
        return self.move.title

    def apply(self, plan: Plan) -> Plan:
        return self.move.apply(plan)

    def __str__(self) -> str:
        return f"{self.title}: {self.reason}."

    def __repr__(self) -> str:
        return f"<Suggestion, about {in_seconds(self.gain_s)}: {self}>"
