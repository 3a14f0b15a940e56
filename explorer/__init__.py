"""The app: draw a graph, lasso nodes into kernels, and see what it gains."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .charts.sweep import plot_sweep
    from .subjects.loading import load_graph
    from .views.explorer import Explorer

__all__ = ["Explorer", "load_graph", "plot_sweep"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext fusion_explorer` adds the cell magic `%%fuse`."""
    from .magic import register

    register(shell)


def __getattr__(name: str) -> Any:
    # Imported on demand: the command line and the worker process start without Panel.
    if name == "Explorer":
        from .views.explorer import Explorer

        return Explorer
    if name == "load_graph":
        from .subjects.loading import load_graph

        return load_graph
    if name == "plot_sweep":
        from .charts.sweep import plot_sweep

        return plot_sweep
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
