"""Measuring plans against each other, here or on a cluster. docs/tuning.md describes it."""

from .search import Progress, tune
from .sweeps import sweep
from .table import Sweep

__all__ = ["Progress", "Sweep", "sweep", "tune"]
