"""The errors that this package raises."""

from __future__ import annotations

from dataclasses import dataclass

from .display import html_table


class Error(Exception):
    """The base of every error of this package."""


class TraceError(Error):
    """A function does something that a graph cannot hold."""


class CaptureError(Error):
    """A recording does not hold what is asked of it."""


class ModelError(Error):
    """A model's file cannot be read, or holds something that a graph cannot."""


class UnsupportedModelError(ModelError):
    """`operators` names all that a model uses and that cannot be imported."""

    def __init__(self, message: str, operators: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.operators = operators


class MissingSizesError(ModelError):
    """`missing` names the dynamic dimensions of a model's inputs that nothing has fixed."""

    def __init__(self, message: str, missing: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.missing = missing


class ArgumentError(Error, ValueError):
    """A call's arguments do not fit what was traced."""


class OutOfRangeError(Error, IndexError):
    """An index lies outside its array."""


class PlanError(Error, ValueError):
    """A pattern, an option or a plan file is not valid for this graph."""


class MissingDevicesError(PlanError):
    """A saved plan uses devices that are not here; `missing` holds their ids."""

    def __init__(self, message: str, missing: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.missing = missing


class DeviceError(Error):
    """A device is missing, or could not build or run a kernel."""


class HostCallError(Error):
    """The function of a host call cannot be found, or returns something else than it did when traced."""


@dataclass(frozen=True)
class Refusal:
    """One reason why some nodes cannot be a group."""

    rule: str
    nodes: tuple[str, ...]
    """The nodes that break the rule."""
    reason: str
    fix: str
    nearest: tuple[str, ...] = ()
    """The nearest selection that is legal; empty if there is none."""

    def __str__(self) -> str:
        return f"{self.reason} {self.fix}"

    def _repr_html_(self) -> str:
        return Refusals((self,))._repr_html_()


class Refusals(tuple[Refusal, ...]):
    """A tuple that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        rows = ((one.rule, one.reason, one.fix, ", ".join(one.nearest)) for one in self)
        caption = "These nodes cannot fuse" if self else "Nothing keeps these nodes from fusing"
        return html_table(caption, ("Rule", "Reason", "Fix", "Nearest legal selection"), rows, len(self))


class FusionError(PlanError):
    """A plan is not legal; `refusals` holds every reason."""

    def __init__(self, refusals: tuple[Refusal, ...]) -> None:
        super().__init__(refusals)
        self.refusals = refusals

    def __str__(self) -> str:
        return "\n".join(f"[{refusal.rule}] {refusal}" for refusal in self.refusals)
