"""Which export a file's name asks for."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

import fusion_kernels as fk

from .snapshot import Snapshot
from .tables import as_csv, as_trace


def exporter(path: str | os.PathLike[str], figure: str | None = None) -> Callable[[Snapshot], bytes]:
    from .figures import FIGURES, as_svg  # Matplotlib takes a while to import.
    from .report import as_html

    suffix = os.path.splitext(path)[1].lower()
    by_suffix: dict[str, Callable[[Snapshot], bytes]] = {
        ".html": as_html,
        ".svg": partial(as_svg, figure=figure or "graph"),
        ".csv": as_csv,
        ".json": as_trace,
    }
    if suffix not in by_suffix:
        raise fk.ArgumentError(
            f"Cannot tell what {os.fspath(path)!r} should hold. End it in .html for a report, .svg for a "
            "figure, .csv for the kernels, or .json for a trace."
        )
    if figure is not None and (suffix != ".svg" or figure not in FIGURES):
        raise fk.ArgumentError(f"A figure goes to an .svg file, and is one of {', '.join(FIGURES)}.")
    return by_suffix[suffix]
