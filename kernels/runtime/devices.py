"""The OpenCL devices of this machine, and one context and queue for each."""

from __future__ import annotations

import os
import re
import threading
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

import pyopencl as cl

from ..errors import DeviceError
from ..graph.device import DeviceSpec

_NO_DRIVER = (
    "No OpenCL device was found. For the CPU, install PoCL: `conda install -c conda-forge pocl-cpu`, "
    "or `apt install pocl-opencl-icd`. For a GPU, install its vendor's driver; inside a conda environment, "
    "also `conda install -c conda-forge ocl-icd-system`."
)
_contexts: dict[DeviceSpec, cl.Context] = {}
"""Intel's CPU driver ends a context with its last handle, even if it still has queues."""
_queues: dict[DeviceSpec, cl.CommandQueue] = {}
_halves: dict[str, dict[DeviceSpec, cl.Device]] = {}
"""By the id of their parent."""
_lock = threading.RLock()
_is_forked = False


@cache
def _handles() -> dict[DeviceSpec, cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    found: dict[DeviceSpec, cl.Device] = {}
    counts: Counter[str] = Counter()
    for platform in {(p.name, p.version): p for p in platforms}.values():  # A platform can be listed twice.
        try:
            handles = platform.get_devices()
        except cl.Error:
            continue
        for handle in (handle for handle in handles if handle.available and handle.compiler_available):
            kind = (
                "gpu"
                if handle.type & cl.device_type.GPU
                else "cpu"
                if handle.type & cl.device_type.CPU
                else "accelerator"
            )
            found[_describe(handle, f"{kind}:{counts[kind]}")] = handle
            counts[kind] += 1
    return found


def _note_fork() -> None:
    global _is_forked
    _is_forked = bool(_handles.cache_info().currsize)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def require_no_fork() -> None:
    """A driver's threads do not survive a fork, so the child would wait for ever."""
    if _is_forked:
        raise DeviceError(
            "This process was forked after OpenCL had started, and cannot use it. Start processes with "
            'multiprocessing.get_context("spawn"), or fork before the first use of a device.'
        )


def _describe(handle: cl.Device, device_id: str) -> DeviceSpec:
    is_nvidia = "NVIDIA" in handle.platform.name and handle.compute_capability_major_nv >= 3
    return DeviceSpec(
        id=device_id,
        name=handle.name.strip(),
        platform=handle.platform.name.strip(),
        driver=handle.driver_version.strip(),
        target="cpu" if device_id.startswith("cpu") else "nvidia" if is_nvidia else "gpu",
        compute_units=handle.max_compute_units,
        vector_bytes=4 * handle.native_vector_width_float,
        max_work_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_memory_bytes=handle.local_mem_size,
        cache_bytes=handle.global_mem_cache_size,
        memory_bytes=handle.global_mem_size,
        max_allocation_bytes=handle.max_mem_alloc_size,
        max_argument_bytes=handle.max_parameter_size,
        has_exact_division=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        has_float64="cl_khr_fp64" in handle.extensions.split(),
        has_tensor_cores=is_nvidia and handle.compute_capability_major_nv >= 8,
    )


def _sub_devices(parent: DeviceSpec) -> dict[DeviceSpec, cl.Device]:
    """Two, each with half of the compute units; none if the driver cannot make them."""
    with _lock:
        if parent.id not in _halves:
            equally: list[Any] = [cl.device_partition_property.EQUALLY, parent.compute_units // 2]
            try:
                handles = _handles()[parent].create_sub_devices(equally) if equally[1] else []
            except cl.Error:
                handles = []
            _halves[parent.id] = {
                replace(_describe(handle, f"{parent.id}.{place}"), parent=parent.id): handle
                for place, handle in enumerate(handles[:2])
            }
        return _halves[parent.id]


def _whole_devices() -> tuple[DeviceSpec, ...]:
    if not _handles():
        raise DeviceError(_NO_DRIVER)
    return tuple(_handles())


def devices() -> tuple[DeviceSpec, ...]:
    """The OpenCL devices of this machine. If there is only one, its two sub-devices follow it."""
    whole = _whole_devices()
    return whole if len(whole) > 1 else (*whole, *_sub_devices(whole[0]))


def _handle(device: DeviceSpec) -> cl.Device:
    return _halves[device.parent][device] if device.parent else _handles()[device]


def find_device(wanted: str | DeviceSpec | None = None) -> DeviceSpec:
    """By id (`gpu:1`, `cpu:0.1`), by kind (`gpu`), or by part of a device's or a platform's name."""
    known, note = _whole_devices(), ""
    if wanted is None:
        return _default()
    if isinstance(wanted, DeviceSpec) and wanted.is_described:
        raise DeviceError(f"{wanted.id} is only described, so nothing can be run, stored or measured on it.")
    named = wanted.id if isinstance(wanted, DeviceSpec) else str(wanted).strip().lower()
    for parent in [device for device in known if re.fullmatch(rf"{device.id}\.\d+", named)]:
        known += (parts := tuple(_sub_devices(parent)))
        has = f"the sub-devices {parent.id}.0 and {parent.id}.1" if parts else "no sub-devices"
        note = f" {parent.id} has {parent.compute_units} compute unit(s), and {has}."
    if isinstance(wanted, DeviceSpec) and wanted in known:
        return wanted
    if isinstance(wanted, str) and (text := wanted.strip().lower()):
        if text.isdecimal() and len(text) < 3:  # It would be found within a name such as H100.
            matches, note = [], " A number needs its kind, as in gpu:0."
        elif text.partition(":")[0] in ("cpu", "gpu", "accelerator"):
            matches = [device for device in known if text in (device.id, device.kind)]
        else:
            matches = [device for device in known if text in f"{device.name}\n{device.platform}".lower()]
        if matches:
            return matches[0]
    here = ", ".join(map(str, devices()))
    raise DeviceError(f"No device matches {str(wanted)!r}. This machine has {here}.{note}")


def _default() -> DeviceSpec:
    if name := os.environ.get("FUSION_EXPLORER_DEVICE"):
        try:
            return find_device(name)
        except DeviceError as error:
            raise DeviceError(f"FUSION_EXPLORER_DEVICE is set. {error}") from None
    if choice := os.environ.get("PYOPENCL_CTX"):
        try:
            chosen = cl.choose_devices(interactive=False, answers=choice.split(":"))[0]
        except (cl.Error, RuntimeError) as error:
            raise DeviceError(f"PYOPENCL_CTX={choice!r} names no device: {error}") from None
        for device, handle in _handles().items():
            if handle == chosen:
                return device
        return find_device(chosen.name)
    return next((device for device in _whole_devices() if device.kind == "gpu"), _whole_devices()[0])


def queue_of(device: DeviceSpec) -> cl.CommandQueue:
    """The in-order queue that all of this process's work on a device goes through."""
    require_no_fork()
    with _lock:
        if device not in _queues:
            try:
                # PoCL lists a sub-device's parent as the context's device, so a queue must name its own.
                handle = _handle(find_device(device))
                _contexts[device] = cl.Context([handle])
                _queues[device] = cl.CommandQueue(_contexts[device], handle)
            except cl.Error as error:
                raise DeviceError(f"Cannot open {device}: {error}") from error
        return _queues[device]


def spec_of(handle: cl.Device) -> DeviceSpec:
    """Of any of PyOpenCL's devices. A sub-device that the caller made counts as its parent."""
    for device, known in [pair for parts in list(_halves.values()) for pair in parts.items()]:
        if known == handle:
            return device
    while (parent := _parent(handle)) is not None:
        handle = parent
    same = (device for device, known in _handles().items() if known == handle)
    names = handle.name.strip(), handle.platform.name.strip()  # A platform can be listed twice.
    alike = (device for device in _handles() if (device.name, device.platform) == names)
    if (found := next(same, None) or next(alike, None)) is None:
        raise DeviceError(f"{names[0]} is not available, or has no compiler.")
    return found


def _parent(handle: cl.Device) -> cl.Device | None:
    try:
        return handle.parent_device
    except cl.Error:  # before OpenCL 1.2
        return None


def device_of(queue: object) -> DeviceSpec | None:
    """The device whose queue this is, if it is one of ours."""
    return next((device for device, own in list(_queues.items()) if own is queue), None)
