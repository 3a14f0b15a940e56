"""Writing an export, over nothing but an earlier one."""

from __future__ import annotations

import hashlib
import io
import json
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import PlanError
from ...planning.atomic import write_atomically
from ...planning.names import listing
from ...planning.plan import Plan
from .manifest import FORMAT, Manifest
from .module import MARK, Module

_MANIFEST = "manifest.json"


def export(plan: Plan, path: str | os.PathLike[str]) -> tuple[Path, ...]:
    """Write a module that needs only NumPy and PyOpenCL, if `path` ends in `.py`; and otherwise a folder of
    `.cl` files with a launch manifest. Returns the files, the module or the manifest first."""
    if not isinstance(plan, Plan):
        raise PlanError(f"fk.export takes a plan, not {type(plan).__name__}. Make one with fk.auto_plan.")
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise PlanError(f"An export is named by a path, not by {reprlib.repr(path)}.")
    if calls := plan.graph.host_calls:
        raise PlanError(
            f"An export holds only kernels, and {listing(calls)} would run Python through fk.host_call. "
            "Trace and export what comes before and after separately, and call the function between them."
        )
    target = Path(path)
    try:
        files = _module(plan, target) if target.suffix.lower() == ".py" else _folder(plan, target)
        next(iter(files)).parent.mkdir(parents=True, exist_ok=True)
        for file, contents in reversed(files.items()):
            write_atomically(file, contents)
    except OSError as error:
        raise PlanError(f"Cannot export to {target}: {error.strerror}.") from error
    return tuple(files)


def _module(plan: Plan, target: Path) -> dict[Path, bytes]:
    if target.exists() and target.stat().st_size and not _opens_with(target, MARK):
        raise PlanError(f"{target} is no exported module, so it is not replaced. Choose another name.")
    module, beside = Module(Manifest(plan)), target.with_suffix(".constants.npz")
    archive = io.BytesIO()
    arrays: Mapping[str, Any] = module.constants
    np.savez(archive, **arrays)
    text = module.text(beside.name, hashlib.sha256(archive.getbuffer()).hexdigest())
    return {target: text.encode()} | ({beside: archive.getvalue()} if arrays else {})


def _folder(plan: Plan, target: Path) -> dict[Path, bytes]:
    index = target / _MANIFEST
    is_ours = index.is_file() and _opens_with(index, f'{{\n "format": "{FORMAT}"')
    if target.exists() and not is_ours and any(target.iterdir()):
        raise PlanError(f"{target} holds other files. Export to a new folder, or to a name that ends in .py.")
    manifest = Manifest(plan)
    files = {index: (json.dumps(manifest.data, indent=1) + "\n").encode()}
    files |= {target / name: text.encode(errors="surrogateescape") for name, text in manifest.files.items()}
    return files | {target / f"{name}.bin": array.tobytes() for name, array in manifest.constants.items()}


def _opens_with(path: Path, text: str) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(len(text)) == text
