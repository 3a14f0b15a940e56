"""Where a real device's rates come from: a file, the cache folder, or a measurement."""

from __future__ import annotations

import os
import threading
import warnings

from ..errors import DeviceError
from ..graph.device import DeviceSpec
from ..planning.prediction import rate_files
from ..planning.prediction.costs import hardware_of
from ..planning.prediction.rates import Rates
from ..schedules.machine import Machine
from .devices import find_device
from .microbenchmarks import SOURCE, Bench
from .roofs import kept, source_of

_measured: dict[str, Rates] = {}
"""By hardware. They stand for the life of the process, so that its predictions can be compared."""
_lock = threading.Lock()


def calibrate(device: str | DeviceSpec | None = None, *, save: str | os.PathLike[str] | None = None) -> None:
    """Measure again the rates from which a device's times are predicted. `save` adds them to a file, which
    replaces measuring wherever `FUSION_EXPLORER_RATES` names it."""
    found = find_device(device)
    saved = rate_files.load(save, must_exist=False) if save is not None else {}
    rates = _rates(found, refresh=True)
    if rates.was_busy:
        warnings.warn(
            f"{found} was busy, so its rates are rough and were not cached. Calibrate when it is idle.",
            RuntimeWarning,
            stacklevel=2,
        )
    if save is not None:
        rate_files.save(save, {**saved, hardware_of(found): rates})


def rates_of(device: DeviceSpec) -> Rates:
    try:
        given = rate_files.load(path) if (path := os.environ.get("FUSION_EXPLORER_RATES")) else {}
    except DeviceError as error:
        raise DeviceError(f"FUSION_EXPLORER_RATES is set. {error}") from None
    return given.get(hardware_of(device)) or _rates(device, refresh=False)


def _rates(device: DeviceSpec, refresh: bool) -> Rates:
    """A sub-device has those of its parent."""
    whole, hardware = find_device(device.parent or device), hardware_of(device)
    machine = Machine(whole, whole.target, strict=False)
    method = source_of(SOURCE) + repr(Rates.__annotations__)
    with _lock:
        if refresh or hardware not in _measured:
            _measured[hardware] = kept(
                Rates, whole, method, lambda: Bench(machine).rates(), refresh, lambda own: not own.was_busy
            )
        return _measured[hardware]
