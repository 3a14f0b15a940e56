"""Colours. Devices take Okabe and Ito's set, which readers with colour blindness can tell apart."""

from __future__ import annotations

from typing import Any

INK = "#1c2430"
MUTED = "#5f6b7a"
EDGE = "#7d8999"
FAINT = "#b4bcc8"
RULE = "#e3e7ec"
ARRAY = "#eceff3"
TRANSFER = "#d55e00"
ASSUMED = "#b8420a"
TEMPORARY = "#00795a"
ESTIMATE = "#6a4c9c"
FONT = "Helvetica"
BOUNDS = {"memory": "#56b4e9", "compute": "#e69f00", "launch": "#cc79a7"}

_DEVICES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31")


class DeviceColours(dict[str, str]):
    """By device id. A device gets the next colour when it is first drawn, and keeps it."""

    def __missing__(self, device: str) -> str:
        return self.setdefault(device, _DEVICES[len(self) % len(_DEVICES)])


def shade(colour: str) -> str:
    """`colour`, dark enough to carry white text."""
    return "#" + bytes(round(channel * 0.62) for channel in bytes.fromhex(colour[1:])).hex()


def tint(colour: str, strength: float) -> str:
    """`colour` mixed into white."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in channels).hex()


HALO: dict[str, Any] = {"background_fill_color": "white", "background_fill_alpha": 0.8, "border_radius": 3}
"""For a text that an edge may run through."""
