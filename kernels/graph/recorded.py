"""Between a call and the inputs of a captured graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import ArgumentError, CaptureError
from .node import Node
from .sharing import is_device_array

_USE_HOST_PTR = 8
_IMAGE_KINDS = range(0x10F1, 0x10F7)

Extent = tuple[int, int, int]
"""An address space (0 for the host's, or the identity of a buffer), a first byte and an end."""


@dataclass(frozen=True, eq=False)
class RecordedSignature:
    """Every input has a default, which is what was recorded. A keyword replaces it."""

    inputs: tuple[Node, ...]
    defaults: tuple[Any, ...]
    """Per input, a NumPy scalar or the OpenCL memory. Pickling leaves None in place of memory."""
    written: frozenset[str]
    pinned: frozenset[str]
    """The parameters whose values the analysis relied on."""
    obstacle: str = ""
    """Why a call would not do what the host code did. Such a graph can still be verified and measured."""
    queue: Any = None
    """The recorded command queue, unless this was unpickled."""
    labels: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.inputs)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One value per input: a buffer, an image, a contiguous device array, a NumPy array or a scalar.

        A NumPy array has the input's shape and dtype, and is a view of the caller's if it is written.
        """
        if self.obstacle:
            raise CaptureError(self.obstacle)
        if args:
            raise ArgumentError(f"A captured program takes only keywords: {self._listed()}.")
        values = list(self.defaults)
        rebound = []
        for name, value in kwargs.items():
            if (place := self._places.get(name)) is None:
                raise ArgumentError(f"The captured program has no input `{name}`. It has {self._listed()}.")
            if self.inputs[place].op == "parameter":
                values[place] = self._scalar(place, value)
            else:
                values[place] = self._memory(self.inputs[place], value)
                rebound.append(place)
        if missing := [name for name in self._lost if name not in kwargs]:
            raise ArgumentError(
                f"Pass {', '.join(missing)} by keyword: the recorded memory was released to its pool, or "
                "lost when the graph was pickled."
            )
        if rebound:
            self._check_overlaps(values, rebound)
        return values

    def scalars(self, values: Sequence[Any]) -> dict[str, Any]:
        """The value of every host node, from one value per input."""
        return {name: values[place] for place, name in self._parameters}

    def results(self, values: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Captured kernels leave their results in buffers."""

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _parameters(self) -> list[tuple[int, str]]:
        return [(place, node.name) for place, node in enumerate(self.inputs) if node.op == "parameter"]

    @cached_property
    def _lost(self) -> list[str]:
        return [name for name, default in zip(self.names, self.defaults, strict=True) if default is None]

    def _listed(self) -> str:
        return ", ".join(self.names) or "none"

    def _scalar(self, place: int, value: Any) -> Any:
        node, recorded = self.inputs[place], self.defaults[place]
        scalar = _converted(value, node)
        if node.name in self.pinned and scalar.tobytes() != recorded.tobytes():
            raise ArgumentError(
                f"`{node.name}` was {recorded} when it was recorded, and what the kernels read and write was "
                f"worked out for that value. To run with {value}, capture again, or use fk.fusing."
            )
        return scalar

    def _memory(self, node: Node, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._host_array(node, value)
        handle = value
        if is_device_array(value):
            handle = value.base_data
            if not value.flags.c_contiguous and not value.flags.f_contiguous:
                raise ArgumentError(f"`{node.name}` must be contiguous: kernels do not see strides.")
            _check_dtype(node, value.dtype)
            if _fills_pooled_buffer(value, node):
                value = handle
            else:
                _check_size(node, value.nbytes)
        if not hasattr(handle, "int_ptr") or not hasattr(handle, "associated_memobject"):
            raise ArgumentError(
                f"`{node.name}` must be an OpenCL buffer or image, a PyOpenCL array over a buffer, or a "
                f"NumPy array, not {type(handle).__name__}."
            )
        if self.queue is not None and handle.context != self.queue.context:
            raise ArgumentError(f"`{node.name}` belongs to another context than the one that was recorded.")
        if (handle.type in _IMAGE_KINDS) != ("image" in node.attrs):
            raise ArgumentError(
                f"`{node.name}` must be {'an image' if 'image' in node.attrs else 'a buffer'}."
            )
        if "image" in node.attrs:
            _check_image(node, handle)
        elif handle is value and not (
            _is_pooled(handle) and 0 <= handle.size - node.nbytes < node.dtype.itemsize
        ):
            _check_size(node, handle.size)
        return value

    def _host_array(self, node: Node, value: Any) -> Any:
        if isinstance(value, np.ma.MaskedArray) or value.dtype.hasobject:
            raise ArgumentError(f"`{node.name}` must be a plain array of numbers.")
        _check_dtype(node, value.dtype)
        _check_size(node, value.nbytes)
        if node.name in self.written and not value.flags.writeable:
            raise ArgumentError(f"`{node.name}` is read-only, but the kernels write to it. Pass a copy.")
        if (value.shape, value.dtype) == (node.shape, node.dtype):
            return value
        if node.name in self.written and not value.flags.c_contiguous:
            raise ArgumentError(f"`{node.name}` must be contiguous, or have the shape {node.shape}.")
        return np.ascontiguousarray(value).reshape(-1).view(node.dtype).reshape(node.shape)

    def _check_overlaps(self, values: list[Any], rebound: list[int]) -> None:
        extents = {
            place: extent(values[place]) for place, node in enumerate(self.inputs) if node.op == "input"
        }
        for first, second in combinations(extents, 2):
            (space, start, end), (other_space, other_start, other_end) = extents[first], extents[second]
            if space == other_space and start < other_end and other_start < end:
                names = self.names[first], self.names[second]
                if (first in rebound or second in rebound) and not self.written.isdisjoint(names):
                    raise ArgumentError(
                        f"`{names[0]}` and `{names[1]}` share memory but were recorded as separate, and the "
                        "kernels write to one. Capture them as they are now, or use fk.fusing."
                    )

    def __reduce__(self) -> tuple[Any, ...]:
        defaults = tuple(
            default if node.op == "parameter" else None
            for node, default in zip(self.inputs, self.defaults, strict=True)
        )
        return RecordedSignature, (self.inputs, defaults, self.written, self.pinned, self.obstacle)


def extent(value: Any) -> Extent:
    """The bytes of an array, a buffer or an image. An image made from a buffer has all of that buffer."""
    if isinstance(value, np.ndarray):
        return 0, *np.lib.array_utils.byte_bounds(value)
    if is_device_array(value):
        space, start, _ = extent(value.base_data)
        return space, start + value.offset, start + value.offset + value.nbytes
    start, nbytes = 0, value.size
    while (parent := value.associated_memobject) is not None:
        if value.type in _IMAGE_KINDS:
            start, nbytes = 0, parent.size
        else:
            start += value.offset
        value = parent
    if value.flags & _USE_HOST_PTR:
        start += value.get_host_array((1,), np.uint8).ctypes.data
        return 0, start, start + nbytes
    return value.int_ptr, start, start + nbytes


def _converted(value: Any, node: Node) -> Any:
    """A scalar of the node's type. A float may be rounded, and nothing else may change."""
    dtype = node.dtype
    if type(value) is dtype.type and dtype.kind != "V":
        return value
    if dtype.kind == "V":
        if isinstance(value, np.generic | np.ndarray) and value.nbytes == dtype.itemsize:
            return np.void(value.tobytes())
        raise ArgumentError(f"`{node.name}` must be a NumPy vector or struct of {dtype.itemsize} bytes.")
    given = np.asarray(value) if isinstance(value, int | float | np.generic | np.ndarray) else None
    if given is None or given.ndim or given.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        wanted = "a number" if dtype.kind == "f" else "an integer"
        raise ArgumentError(f"`{node.name}` must be {wanted} that fits {dtype}, not {value!r}.")
    scalar = given.astype(dtype)[()]
    if dtype.kind != "f" and int(scalar) != int(given):
        raise ArgumentError(f"`{node.name}` is {value}, which does not fit {dtype}.")
    return scalar


def _is_pooled(buffer: Any) -> bool:
    return type(buffer).__name__ == "PooledBuffer"


def _fills_pooled_buffer(array: Any, node: Node) -> bool:
    """A pool rounds sizes up, so what was recorded is larger than the array that it held."""
    return (
        _is_pooled(array.base_data)
        and not array.offset
        and 0 < node.nbytes - array.nbytes <= node.nbytes // 8
    )


def _check_size(node: Node, nbytes: int) -> None:
    if nbytes != node.nbytes:
        raise ArgumentError(f"`{node.name}` has {nbytes:,} bytes, but was recorded with {node.nbytes:,}.")


def _check_dtype(node: Node, dtype: Any) -> None:
    """Bytes stand for a type that capture could not tell, and a struct or a vector for its parts."""
    if dtype != node.dtype and node.dtype != np.uint8 and (dtype.kind not in "Vc" or not dtype.isnative):
        raise ArgumentError(f"`{node.name}` holds {dtype}, but the kernels use it as {node.dtype}.")


def _check_image(node: Node, image: Any) -> None:
    wanted, given = node.attrs["image"], image.format
    sizes = [size for size in (image.width, image.height, image.depth, image.array_size) if size]
    found = image.type, given.channel_order, given.channel_data_type, sizes[: len(wanted.extents)]
    if found != (wanted.kind, wanted.channel_order, wanted.channel_type, list(wanted.extents)):
        raise ArgumentError(f"`{node.name}` has another size or format than the image that was recorded.")
