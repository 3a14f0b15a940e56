"""Running an unchanged PyOpenCL script under capture."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import fusion_kernels as fk

from ..errors import LoadError, blaming
from .subject import Subject

MOST_LAUNCHES = 200
"""A longer script is opened up to here. Its loops have shown their bodies by then."""


def from_script(path: Path, arguments: Sequence[str]) -> Subject:
    if not path.is_file():
        raise LoadError(f"There is no file {path}.")
    with _as_main(path, arguments), fk.capture(first=MOST_LAUNCHES) as recording, blaming(path):
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as stop:
            if stop.code not in (None, 0):
                how = f"status {stop.code}" if isinstance(stop.code, int) else f"the message {stop.code!r}"
                raise LoadError(f"{path} exited with {how}.") from None
    graph, description = _graph(recording, path)
    return Subject(
        fk.Plan(replace(graph, name=path.stem)),
        path.name,
        description,
        imports=("from fusion_explorer import load_graph",),
        setup=(
            f"graph = load_graph({', '.join(map(repr, (str(path), *arguments)))})  # It runs the script.",
        ),
    )


def _graph(recording: fk.Recording, path: Path) -> tuple[fk.Graph, str]:
    """As much as there is, and what it leaves out."""
    notes = " ".join(recording.notes)
    if not recording.segments:
        hint = f"To open a NumPy function in it, serve {path.name}:name."
        raise LoadError(f"{path} launched no OpenCL kernel that could be recorded. {notes or hint}")
    try:
        graph = recording.graph()
    except fk.CaptureError:
        return recording.graph(segment=0), f"This is the script up to the host's first read. {notes}"
    return graph, f"This is only a part of the script. {notes}" if notes else "All that the script launched."


@contextlib.contextmanager
def _as_main(path: Path, arguments: Sequence[str]) -> Iterator[None]:
    """What `python script.py` sets up. The script may change any of it, so all of it is put back."""
    argv, search, folder = sys.argv, sys.path, os.getcwd()
    sys.argv, sys.path = [str(path), *arguments], [str(path.parent), *search]
    try:
        yield
    finally:
        sys.argv, sys.path = argv, search
        os.chdir(folder)
