"""The errors that the app adds to the library's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fusion_kernels as fk


class LoadError(fk.Error):
    """What was asked for cannot be opened in the explorer."""


class WorkerError(fk.Error):
    """The worker process could not do what it was asked."""


class WorkerCrashError(WorkerError):
    """The worker process died."""


class WorkerTimeoutError(WorkerError):
    """The worker process gave no answer in time."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure of the user's code into a message that names their line."""
    try:
        yield
    except fk.Error:
        raise
    except Exception as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)
        ]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines.append(error.lineno)
        where = f"{path}:{lines[-1]}" if lines else str(path)
        raise LoadError(f"{where} raised {type(error).__name__}: {error}") from error
