"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
from pathlib import Path


def write_atomically(path: Path, contents: bytes) -> None:
    """A link, a pipe or a terminal stays what it is."""
    if path.exists() and not path.is_file():
        path.write_bytes(contents)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".draft.{os.urandom(8).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())  # Some file systems report a full disk only here.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
