"""Writing the app's files, and reading its versioned JSON."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

from ..errors import LoadError
from ..units import amount

Source = str | os.PathLike[str] | bytes
"""A path, or a file's contents."""


def save_bytes(path: str | os.PathLike[str], contents: bytes) -> None:
    """A failure leaves the old file whole."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(contents)
        else:
            _replace(Path(os.path.realpath(path)), contents)
    except OSError as error:
        raise LoadError(f"Cannot write {path}: {error.strerror}.") from error


def _replace(target: Path, contents: bytes) -> None:
    draft = target.with_name(f".draft.{os.urandom(8).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_document(source: Source, kind: str, newest: int, noun: str, max_bytes: int) -> dict[str, Any]:
    """UTF-8, -16 and -32 are all read, with or without a byte-order mark."""
    name = "The file" if isinstance(source, bytes) else os.fspath(source)
    try:
        if not isinstance(source, bytes):
            with open(source, "rb") as file:
                source = file.read(max_bytes + 1)
        if len(source) > max_bytes:
            raise LoadError(f"{name} is over {amount(max_bytes, 'B')}, too large for {noun}.")
        document = json.loads(source)
    except OSError as error:
        raise LoadError(f"Cannot read {name}: {error.strerror}.") from error
    except RecursionError:
        raise LoadError(f"{name} is not {noun}, since it is nested too deeply.") from None
    except UnicodeDecodeError as error:
        raise LoadError(
            f"{name} is not {error.encoding} text at byte {error.start}. Save it as UTF-8."
        ) from None
    except ValueError as error:
        raise LoadError(f"{name} is not {noun}, since it is not JSON: {str(error)[:200]}") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise LoadError(f"{name} is not {noun}: it lacks the format {kind!r}.")
    if type(version := document.get("version")) is not int:
        raise LoadError(f"{name} gives its version as {repr(version)[:20]}. Write a whole number, such as 1.")
    if not 1 <= version <= newest:
        raise LoadError(
            f"{name} has format version {str(version)[:20]}, and this release reads up to {newest}."
        )
    return document
