"""Reads a model's file and its weights. Each weight is copied once, from the file to its array."""

from __future__ import annotations

import io
import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ...errors import ModelError
from .naming import plain
from .table import check_size, element_type

MAX_FILE_BYTES = 2**31 - 1
"""The limit of the format. Larger models keep their weights in other files."""
_MAX_FIELDS = 2_000_000
_SMALL_BYTES = 4096
"""A tensor of at most this size is left to protobuf."""
_ALIGNMENT = 128
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
"""The numbers of the fields that lead from a model to the bytes of a weight."""


class Model:
    """An open model. `proto` lacks the bytes of its large initializers, which `array` reads on demand."""

    def __init__(self, stream: BinaryIO, label: str, folder: Path | None) -> None:
        self.label, self._stream, self._folder = label, stream, folder
        self._fields_read = 0
        size = stream.seek(0, os.SEEK_END)
        if size > MAX_FILE_BYTES:
            raise ModelError(
                f"{label} has {size:,} bytes, and an ONNX file has at most {MAX_FILE_BYTES:,}. "
                "Save the model with its weights as external data."
            )
        places: list[tuple[int, int] | None] = []
        try:
            self.proto = onnx.ModelProto.FromString(self._without_weights(size, places))
        except DecodeError:
            raise self._corrupt("it cannot be decoded") from None
        if not self.proto.ir_version or not self.proto.HasField("graph"):
            raise self._corrupt("it holds no graph" if size else "it is empty")
        self.name = plain(Path(label).stem if folder else self.proto.graph.name) or "model"
        self._initializers = list(self.proto.graph.initializer)  # Held, so that their ids stay their own.
        self._places = dict(zip(map(id, self._initializers), places, strict=True))

    def _corrupt(self, why: str) -> ModelError:
        self._stream.seek(0)
        if self._stream.read(40).startswith(b"version https://git-lfs"):
            return ModelError(
                f"{self.label} is a Git LFS pointer, not the model. Fetch it with `git lfs pull`."
            )
        return ModelError(f"{self.label} is corrupt, or is not an ONNX model: {why}.")

    def _without_weights(self, size: int, places: list[tuple[int, int] | None]) -> bytes:
        """The file less its large weights. `places` gets the start and the length of each."""
        model = bytearray()
        for field, start, body, end in self._fields(0, size):
            if field != _GRAPH:
                model += self._read(start, end)
                continue
            graph = bytearray()
            for part, first, inside, last in self._fields(body, end):
                if part == _INITIALIZER:
                    places.append(None)
                if part == _INITIALIZER and last - inside > _SMALL_BYTES:
                    graph += _field(part, self._without_data(inside, last, places))
                else:
                    graph += self._read(first, last)
            model += _field(field, graph)
        return bytes(model)

    def _without_data(self, first: int, last: int, places: list[tuple[int, int] | None]) -> bytearray:
        tensor = bytearray()
        for field, start, body, end in self._fields(first, last):
            if field == _RAW_DATA:
                places[-1] = body, end - body
            else:
                tensor += self._read(start, end)
        return tensor

    def _fields(self, start: int, stop: int) -> Iterator[tuple[int | None, int, int, int]]:
        """Of each field of a message: its number if it has a length, its start, that of its body, its end."""
        while start < stop:
            self._fields_read += 1
            head = self._read(start, min(start + 20, stop))
            key, used = _number(head, 0)
            kind = key & 7
            if kind not in (0, 1, 2, 5) or key < 8 or self._fields_read > _MAX_FIELDS:
                raise self._corrupt("it cannot be decoded")
            length, used = _number(head, used) if kind in (0, 2) else (8 if kind == 1 else 4, used)
            end = start + used + (length if kind else 0)
            if end > stop:
                raise self._corrupt("it ends in the middle of a field, as a truncated file does")
            yield key >> 3 if kind == 2 else None, start, start + used, end
            start = end

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(end - start)

    def array(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        """Read-only. Raises ValueError if the data does not fit the shape."""
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        check_size(shape)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            with self._external(entries.get("location", "")) as stream:
                length = int(entries.get("length", math.prod(shape) * dtype.itemsize))
                array = _read_array(stream, int(entries.get("offset", 0)), length, shape, dtype)
        elif place := self._places.get(id(tensor)):
            array = _read_array(self._stream, *place, shape, dtype)
        else:
            array = onnx.numpy_helper.to_array(tensor)
        array.flags.writeable = False
        return array

    def _external(self, location: str) -> BinaryIO:
        where = f"{self.label} keeps weights in {location!r}"
        if self._folder is None:
            raise ModelError(
                f"{where}, and a model that is given as data has no folder. Give its path instead."
            )
        written = PureWindowsPath(location if isinstance(location, str) else "")  # It knows both separators.
        if written.anchor or ".." in written.parts or not written.parts or "\0" in location:
            raise ModelError(f"{where}. Weights are read only from the model's own folder.")
        path = Path(os.path.realpath(self._folder / location))
        if not path.is_relative_to(os.path.realpath(self._folder)):
            raise ModelError(
                f"{where}, a link that leaves the model's folder. Weights are read only from that folder: "
                "copy them there. From Hugging Face, download with `local_dir=`."
            )
        return _open(path, f"{where}, which")


def _read_array(
    stream: BinaryIO, start: int, length: int, shape: tuple[int, ...], dtype: Any
) -> NDArray[Any]:
    if length != (needed := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"{dtype}{list(shape)} needs {needed:,} bytes, and there are {length:,}")
    if not 0 <= start <= stream.seek(0, os.SEEK_END) - length:
        raise ValueError("the file of its data is truncated")
    memory = np.empty(length + _ALIGNMENT, np.uint8)
    data = memory[-memory.ctypes.data % _ALIGNMENT :][:length]
    stream.seek(start)
    if stream.readinto(data) != length:  # type: ignore[attr-defined]
        raise ValueError("the file of its data is truncated")
    return np.reshape(data.view(dtype.newbyteorder("<")).astype(dtype, copy=False), shape)


def _number(data: bytes, start: int) -> tuple[int, int]:
    """A protobuf integer, and where it ends. That is past the data if it does not end."""
    value = 0
    for count, byte in enumerate(data[start:]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    return value, MAX_FILE_BYTES + 1


def _field(number: int, body: bytearray) -> bytearray:
    head, length = bytearray([number << 3 | 2]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return head + bytes([length]) + body


def _open(path: Path, subject: str) -> BinaryIO:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ModelError(f"{subject} is not a file.")
        return path.open("rb")
    except (OSError, ValueError) as error:
        raise ModelError(f"{subject} cannot be read: {getattr(error, 'strerror', error)}.") from None


@contextmanager
def opened(source: Any) -> Iterator[Model]:
    if isinstance(source, str | os.PathLike):
        path = Path(os.fsdecode(source))
        with _open(path, str(path)) as stream:
            yield Model(stream, path.name, path.parent)
        return
    if isinstance(source, onnx.ModelProto):
        if source.ByteSize() > MAX_FILE_BYTES:
            raise ModelError("The model has more than 2 GB. Save it with external data, and give its path.")
        source = source.SerializeToString()
    if not isinstance(source, bytes | bytearray | memoryview):
        raise ModelError(f"A model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}.")
    yield Model(io.BytesIO(source), "The model", None)
