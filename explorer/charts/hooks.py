"""HoloViews hooks that several charts share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import holoviews as hv


def named(name: str) -> Callable[[Any, hv.Element], None]:
    """Gives an element's renderer the name by which it is looked up."""

    def hook(plot: Any, element: hv.Element) -> None:
        plot.handles["glyph_renderer"].name = name

    return hook
