"""`%%fuse`, which opens a cell's NumPy code in an explorer."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import LoadError

if TYPE_CHECKING:
    from .views.explorer import Explorer


def register(shell: Any) -> None:
    def fuse(line: str, cell: str) -> Explorer:
        """Explore the cell's code. `%%fuse ui` also keeps the explorer in the variable `ui`.

        The arrays that it reads are the inputs. The result is its last expression, or what its last line
        assigns. It is traced, not run, so no variable or array changes.
        """
        from .views.explorer import Explorer

        if (name := line.strip()) and (not name.isidentifier() or keyword.iskeyword(name)):
            raise LoadError(f"%%fuse takes nothing, or a variable's name, and not {name!r}.")
        function, inputs = as_function(cell, shell.compile.cache(cell), shell.user_ns)
        explorer = Explorer(function, *inputs)
        if name:
            shell.user_ns[name] = explorer
        return explorer

    shell.register_magic_function(fuse, "cell")


def as_function(text: str, file: str, namespace: dict[str, Any]) -> tuple[Callable[..., Any], list[Any]]:
    """The code as a function of the arrays that it reads, and those arrays."""
    body = ast.parse(text, file).body
    names = _inputs(body, namespace)
    if not any(_holds_array(namespace[name]) for name in names):
        raise LoadError("The cell reads no NumPy array. Make its inputs in an earlier cell.")
    last = body[-1]
    if isinstance(last, ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    else:
        assigned = dict.fromkeys(_names(last, ast.Store)).keys() - _loop_variables(last)
        results = ", ".join(f"{name!r}: {name}" for name in sorted(assigned))
        body += ast.increment_lineno(ast.parse(f"return {{{results}}}"), last.lineno - 1).body
    module = ast.parse(f"def cell({', '.join(names)}): pass")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.body = body
    (code,) = (held for held in compile(module, file, "exec").co_consts if hasattr(held, "co_code"))
    return FunctionType(code, namespace), [namespace[name] for name in names]


def _inputs(body: list[ast.stmt], namespace: Mapping[str, Any]) -> list[str]:
    """What is read before it is assigned, if it holds an array or is assigned later."""
    stored = {name for statement in body for name in _names(statement, ast.Store)}
    read: dict[str, None] = {}
    known: set[str] = set()
    for statement in body:
        updated = [n.target for n in ast.walk(statement) if isinstance(n, ast.AugAssign)]
        loaded = [*_names(statement, ast.Load), *(one.id for one in updated if isinstance(one, ast.Name))]
        known |= _loop_variables(statement)
        read |= dict.fromkeys(name for name in loaded if name not in known and name in namespace)
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            known.update(_names(statement, ast.Store))
    return [name for name in read if name in stored or _holds_array(namespace[name])]


def _names(tree: ast.AST, context: type[ast.expr_context]) -> list[str]:
    return [
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)
    ]


def _loop_variables(tree: ast.AST) -> set[str]:
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.comprehension))
    return {name for loop in loops for name in _names(loop.target, ast.Store)}


def _holds_array(value: object) -> bool:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    )
    return any(isinstance(item, np.ndarray) for item in items)
