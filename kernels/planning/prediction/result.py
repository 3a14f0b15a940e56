"""What `Plan.predict` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...display import in_bytes, in_seconds
from ..timeline import Span


@dataclass(frozen=True, repr=False)
class Prediction:
    """One run as a model foresees it, with the arguments already on their devices. Nothing was measured."""

    time_s: float
    timeline: tuple[Span, ...]
    peak_bytes: Mapping[str, int]
    """By device id: all that the program holds there, with its arguments and results."""
    memory: Mapping[str, tuple[tuple[float, int], ...]]
    """By device id: pairs of a time and the bytes that are live from then on, up to `time_s`."""
    described: tuple[str, ...]
    """The ids of the devices involved whose rates come from a description."""
    shortages: tuple[str, ...]
    """Why the plan does not fit its devices' memory, in the words with which `compile` refuses it."""
    calibrated_under_load: tuple[str, ...] = ()
    """The ids of the devices that were busy while their rates were measured. `fk.calibrate` does it again."""
    unpredicted: tuple[str, ...] = ()
    """The host calls. Their time is in neither `time_s` nor the timeline."""

    @property
    def fits(self) -> bool:
        return not self.shortages

    def __repr__(self) -> str:
        parts = [in_seconds(self.time_s)]
        parts += [f"{in_bytes(nbytes)} on {device}" for device, nbytes in self.peak_bytes.items()]
        parts += [f"described: {', '.join(self.described)}"] if self.described else []
        parts += [f"{device} was calibrated under load" for device in self.calibrated_under_load]
        parts += [f"not predicted: {', '.join(self.unpredicted)}"] if self.unpredicted else []
        parts += [] if self.fits else ["does not fit"]
        return f"<Prediction, not measured: {'; '.join(parts)}>"
