"""The results of trials, a line of JSON each, so that work which was cut short can go on."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from ...errors import PlanError
from ...graph.graph import Graph
from ...planning.contents import described
from ...planning.remembered import cache_folder
from .trials import Result

Location = str | os.PathLike[str] | bool
"""A file; or True for one in the cache folder, and False for none."""

_FORMAT, _VERSION = "fusion-explorer-trials", 1
_MAX_BYTES = 256_000_000


def digest(graph: Graph) -> str:
    """Of all that a trial's result depends on, the example values too."""
    found = hashlib.sha256(repr((graph.outputs, graph.writes)).encode())
    for node in graph.nodes:
        found.update(repr((node.name, node.inputs, described(node))).encode())
    for value in (*graph.examples, *graph.constants.values()):
        is_array = isinstance(value, np.ndarray)
        found.update(
            np.ascontiguousarray(value).reshape(-1).view(np.uint8) if is_array else repr(value).encode()
        )
    return found.hexdigest()[:32]


@cache
def _code() -> str:
    """Another release makes other kernels."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


class Store:
    def __init__(self, location: Location, name: str) -> None:
        """`name` is for a file in the cache folder. Only a file that the user named must be writable."""
        if not isinstance(location, str | os.PathLike | bool):
            raise PlanError(f"`store` is a path, True or False, not {location!r}.")
        self._results: dict[str, tuple[Result, ...]] = {}
        self._is_named = not isinstance(location, bool)
        own = cache_folder() / "trials" / f"{name}-{_code()[:8]}.jsonl"
        self._path = (own if location else None) if isinstance(location, bool) else Path(location)
        with contextlib.suppress(*[PlanError] * (not self._is_named)):
            self._read()

    def key(self, *parts: object) -> str:
        return hashlib.sha256(repr((_code(), parts)).encode()).hexdigest()[:32]

    def get(self, key: str) -> tuple[Result, ...] | None:
        return self._results.get(key)

    def put(self, key: str, results: tuple[Result, ...]) -> None:
        self._results[key] = results
        with contextlib.suppress(*[PlanError] * (not self._is_named)):
            self._append({"key": key, "results": [asdict(result) for result in results]})

    def _append(self, entry: object) -> None:
        """A line starts with its break, so that one which was cut off spoils no other."""
        if self._path is not None:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("a", encoding="utf-8") as file:
                    file.write("\n" * bool(file.tell()) + json.dumps(entry))
            except (OSError, ValueError) as error:
                raise PlanError(f"Cannot write to {self._path}: {error}") from error

    def _read(self) -> None:
        if (path := self._path) is None:
            return
        try:
            if not path.exists() or not path.stat().st_size:
                return self._append({"format": _FORMAT, "version": _VERSION})
            with path.open("rb") as file:
                first, *lines = file.read(_MAX_BYTES).splitlines()
            head = json.loads(first)
            version = head["version"] if head["format"] == _FORMAT else None
        except OSError as error:
            raise PlanError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, TypeError, KeyError, RecursionError):
            version = None
        if version != _VERSION:
            fault = (
                "holds no stored trials" if version is None else f"has version {version!r}, not {_VERSION}"
            )
            raise PlanError(f"{path} {fault}, and is left as it is. Name another file as the store.")
        for line in lines:
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                entry = json.loads(line)
                self._results[entry["key"]] = tuple(
                    Result(
                        one["status"],
                        str(one["detail"]),
                        tuple(map(float, one["samples_s"])),
                        int(one["launches"]),
                    )
                    for one in entry["results"]
                )
