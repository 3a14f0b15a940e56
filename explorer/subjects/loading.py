"""Opening `file.py:name`, `script.py` or `model.onnx`."""

from __future__ import annotations

import copy
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard

import fusion_kernels as fk
from fusion_kernels.workloads import Workload

from ..errors import LoadError, blaming
from .capturing import from_script
from .subject import Subject, from_call, from_model

if TYPE_CHECKING:
    from ..views.explorer import Explorer


def load_graph(location: str | os.PathLike[str], *arguments: str) -> fk.Graph:
    """The graph that `fusion-explorer serve` would open: of `file.py:name`, or of a script and arguments."""
    found = load(os.fspath(location), *arguments)
    if isinstance(found, Subject):
        return found.plan.graph
    found.close()
    return found.graph


def load(location: str, *arguments: str, sizes: Mapping[str, int] | None = None) -> Subject | Explorer:
    if location.lower().endswith(".onnx"):
        if arguments:
            raise LoadError(f"A model takes no arguments, only --size name=number: {' '.join(arguments)}")
        return from_model(location, sizes=sizes)
    if sizes:
        raise LoadError(f"Only an ONNX model has dynamic dimensions, and {location} is none.")
    if Path(location).is_file() or location.endswith(".py"):
        return from_script(Path(location).resolve(), arguments)
    file, _, name = location.rpartition(":")
    if not file or not name.isidentifier():
        raise LoadError(f"Expected script.py, or file.py:name such as model.py:example, not {location!r}.")
    if arguments:
        raise LoadError(
            f"Only a script takes arguments, and {location} names an object: {' '.join(arguments)}"
        )
    path = Path(file).resolve()
    module = _import(path)
    if not hasattr(module, name):
        offered = [key for key, held in vars(module).items() if _is_candidate(key, held, module)]
        raise LoadError(f"{file} defines no {name!r}. It offers: {', '.join(offered) or 'nothing'}.")
    with blaming(path):
        found = _resolve(getattr(module, name), name, file)
    if not isinstance(found, Subject):
        return found
    return replace(
        found,
        description=found.description or f"From {path.name}",
        imports=("from fusion_explorer import load_graph",),
        setup=(f"graph = load_graph({f'{path}:{name}'!r})",),
    )


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise LoadError(f"There is no file {path}.")
    name = f"_explored_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise LoadError(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with blaming(path):
        spec.loader.exec_module(module)
    return module


def _resolve(value: object, name: str, file: str) -> Subject | Explorer:
    if (found := _ready(value)) is not None:
        return found
    if callable(value) and (defaults := _defaults(value)) is not None:
        # A function that makes the example and one that computes look alike, until they are called.
        trial = copy.deepcopy(defaults)
        if (found := _ready(value(*trial.args, **trial.kwargs))) is not None:
            return found
        if defaults.arguments:
            return from_call(value, defaults.args, defaults.kwargs, {})
    problem = (
        f"{name} needs example inputs"
        if callable(value)
        else f"{name} has type {type(value).__name__}, and is not a function with example inputs"
    )
    raise LoadError(
        f"{problem}. In {file}, write\n\n"
        f"    example = ({name if callable(value) else 'f'}, np.ones((512, 1024), np.float32))"
        "  # the function, then its arguments\n\n"
        f"and serve {file}:example. A Graph, a Workload, an Explorer, a function that returns one of these, "
        "or a function whose parameters all have defaults will also do."
    )


def _ready(value: object) -> Subject | Explorer | None:
    if _is_explorer(value):
        return value
    if isinstance(value, fk.Graph | fk.Plan | Workload):
        return from_call(value, (), {}, {})
    if isinstance(value, tuple) and value and callable(value[0]):
        return from_call(value[0], value[1:], {}, {})
    return None


def _is_explorer(value: object) -> TypeGuard[Explorer]:
    views = sys.modules.get("fusion_explorer.views.explorer")  # If it is one, Panel is imported already.
    return views is not None and isinstance(value, views.Explorer)


def _defaults(function: Callable[..., Any]) -> inspect.BoundArguments | None:
    try:
        bound = inspect.signature(function).bind()
    except (TypeError, ValueError):
        return None
    bound.apply_defaults()
    return bound


def _is_candidate(name: str, value: object, module: ModuleType) -> bool:
    if inspect.isfunction(value):
        return value.__module__ == module.__name__ and not name.startswith("_")
    return isinstance(value, fk.Graph | fk.Plan | Workload | tuple) or _is_explorer(value)
