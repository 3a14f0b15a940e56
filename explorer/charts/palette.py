"""Colours. Devices take Okabe and Ito's set, which readers with colour blindness can tell apart."""

from __future__ import annotations

from collections.abc import Iterable

import fusion_kernels as fk

INK = "#1c2430"
MUTED = "#5f6b7a"
EDGE = "#7d8999"
RULE = "#e3e7ec"
ARRAY = "#eceff3"
TRANSFER = "#d55e00"
ASSUMED = "#b8420a"
TEMPORARY = "#00795a"
FONT = "Helvetica"

_DEVICES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31")


def device_colours(devices: Iterable[fk.DeviceSpec]) -> dict[str, str]:
    return {device.id: _DEVICES[place % len(_DEVICES)] for place, device in enumerate(devices)}


def shade(colour: str) -> str:
    """`colour`, dark enough to carry white text."""
    return "#" + bytes(round(channel * 0.62) for channel in bytes.fromhex(colour[1:])).hex()


def tint(colour: str, strength: float) -> str:
    """`colour` mixed into white."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in channels).hex()
