"""The errors that the app adds to the library's."""

import fusion_kernels as fk


class LoadError(fk.Error):
    """What was asked for cannot be opened in the explorer."""


class WorkerError(fk.Error):
    """The worker process could not do what it was asked."""


class WorkerCrashError(WorkerError):
    """The worker process died."""
