"""How an exported module is called: the traced function's parameters and result, as Python."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Sequence
from inspect import Parameter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import PlanError
from ...graph.arguments import Fixed, NamedArguments
from ...graph.graph import Graph
from ...graph.signature import Known, Output, Signature
from ...graph.trees import Branch
from .names import in_python, literal, spelled_number, type_name
from .scalars import Entry

_KIND_MARKS: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


class Calling:
    def __init__(self, graph: Graph, inputs: Sequence[Entry], reserved: Collection[str]) -> None:
        self._signature = signature = graph.signature
        self.parameters: list[str] = []
        self.variables: set[str] = set()
        self.renamed: dict[str, str] = {}
        """Each parameter's name in the body, where it must not hide what the body uses."""
        self.lines: list[str] = []
        """They check what is not an input of the graph."""
        self.values: list[str | None] = []
        """An expression for each input. None for a captured buffer that callers need not give."""
        self.constants: dict[str, NDArray[Any]] = {}
        """The results that do not depend on the arguments."""
        if not isinstance(signature, Signature):
            taken = [entry for entry in inputs if entry.get("buffer") or "scalar" in entry]
            defaults = (f"{e['name']!a}: {spelled_number(e['example'])}" for e in taken if "scalar" in e)
            self._by_name([entry["name"] for entry in taken], f", {{{', '.join(defaults)}}}")
            self.values = [f"given[{entry['name']!a}]" if entry in taken else None for entry in inputs]
        elif isinstance(arguments := signature.structure.arguments, NamedArguments):
            self._by_name(arguments.names, "")
            for name, form in zip(arguments.names, arguments.forms, strict=True):
                self._take(form, f"given[{name!a}]", name)
        else:
            self._as_traced(list(arguments.parameters.parameters.values()), arguments.forms, reserved)

    def _by_name(self, names: Sequence[str], defaults: str) -> None:
        self.parameters, self.variables = ["*args", "**kwargs"], {"args", "kwargs", "given"}
        self.lines.append(f"given = by_name({list(names)!a}, args, kwargs{defaults})")

    def _as_traced(self, given: list[Parameter], forms: Sequence[Any], reserved: Collection[str]) -> None:
        """A fixed argument that cannot be spelled cannot be checked, so it is left out. Those after it are
        then given by name."""
        by_name = has_default = False
        for parameter, form in zip(given, forms, strict=True):
            if type(form) is Fixed and literal(form.value) is None:
                by_name = True
                continue
            name = parameter.name
            while name in reserved or name in self.variables:
                name += "_"
            self.variables.add(name)
            self.renamed[parameter.name] = name
            mark = _KIND_MARKS.get(parameter.kind, "")
            default = None if parameter.default is parameter.empty else literal(parameter.default)
            by_name |= parameter.kind is Parameter.KEYWORD_ONLY or (has_default and not default and not mark)
            if by_name and not mark and not any(each.startswith("*") for each in self.parameters):
                self.parameters.append("*")
            if mark == "*" and "*" in self.parameters:
                raise _unspellable(f"`*{parameter.name}` follows a fixed object")
            has_default |= default is not None
            self.parameters.append(f"{mark}{parameter.name}{f'={default}' if default else ''}")
            self._take(form, name, parameter.name)

    def _take(self, form: Any, value: str, path: str) -> None:
        if type(form) is Fixed:
            self.lines.append(f"require({path!a}, {value}, {_spelled(form.value, f'`{path}`')})")
        elif type(form) is not Branch:
            self.values.append(value)
        else:
            has_fields = not issubclass(form.kind, dict) and form.kind not in (tuple, list)
            keys = [_spelled(key, f"A key of `{path}`") for key in form.keys]
            if not has_fields:
                self.lines.append(f"require_keys({path!a}, {value}, [{', '.join(keys)}])")
            for key, spelled, child in zip(form.keys, keys, form.children, strict=True):
                item = f"getattr({value}, {spelled})" if has_fields else f"{value}[{spelled}]"
                self._take(child, item, f"{path}.{key}")

    def result(self, outputs: Sequence[str]) -> str:
        """From an expression for each output."""
        signature = self._signature
        return (
            self._built(signature.structure.result, outputs) if isinstance(signature, Signature) else "None"
        )

    def _built(self, tree: Any, outputs: Sequence[str]) -> str:
        if type(tree) is Output:
            value, kind = outputs[tree.place], tree.scalar_type
            return f"as_scalar({value}, {in_python(type_name(kind))})" if kind else value
        if type(tree) is Known:
            if (
                literal(tree.value) is None
                and type(tree.value) is np.ndarray
                and not tree.value.dtype.hasobject
            ):
                self.constants[name := f"Result{len(self.constants)}"] = tree.value
                return f"self.constants[{name!r}]"
            return _spelled(tree.value, "A result")
        if type(tree) is not Branch:
            return str(self.values[tree.place])
        items = [self._built(child, outputs) for child in tree.children]
        if tree.kind in (tuple, list):
            return f"[{', '.join(items)}]" if tree.kind is list else f"({''.join(f'{i}, ' for i in items)})"
        keys = [_spelled(key, "A key of the result") for key in tree.keys]
        if issubclass(tree.kind, tuple):
            return f"record({', '.join(keys)})({', '.join(items)})"
        mapping = f"{{{', '.join(f'{key}: {item}' for key, item in zip(keys, items, strict=True))}}}"
        return mapping if issubclass(tree.kind, dict) else f"types.SimpleNamespace(**{mapping})"


def _spelled(value: Any, what: str) -> str:
    if (text := literal(value)) is None:
        raise _unspellable(f"{what} is {reprlib.repr(value)}")
    return text


def _unspellable(problem: str) -> PlanError:
    return PlanError(
        f"{problem}, which a module cannot spell. Export a function that takes and returns only arrays, "
        "numbers, strings and containers of these, and that closes over the rest."
    )
