"""Identifiers for variables, functions and structs that come from several programs."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterable, Iterator

from ..frontends.opencl.syntax import Variable
from ..frontends.opencl.vocabulary import KEYWORDS, may_be_builtin, standard_macros

_DRIVERS_PREFIXES = ("_", "cl_", "CL_", "CLK_", "FK_", "POCL_", "LLVM_", "FP_FAST_")


def identifier(wanted: str, *taken: Container[str]) -> str:
    """`wanted`, or the nearest to it that is valid, not the driver's and not taken."""
    stem = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in wanted)
    if not stem or stem[0].isdigit() or stem.startswith(_DRIVERS_PREFIXES):
        stem = f"v_{stem.lstrip('_')}"
    name, number = stem, 1
    while name in KEYWORDS or name in standard_macros() or any(name in names for names in taken):
        number += 1
        name = f"{stem}_{number}"
    return name


class Names:
    """No name ever hides another, so moving code cannot change what it refers to."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._variables: dict[Variable, str] = {}

    def at_top(self, wanted: str) -> str:
        """A name in the program's scope, where all the built-in functions are."""
        name = identifier(f"own_{wanted}" if may_be_builtin(wanted) else wanted, self._taken)
        self._taken.add(name)
        return name

    def declare(self, variable: Variable, top: bool = False) -> str:
        name = self.at_top(variable.name) if top else identifier(variable.name, self._taken)
        self._taken.add(name)
        self._variables[variable] = name
        return name

    def of(self, variable: Variable) -> str:
        if variable not in self._variables:
            raise ValueError(f"The variable {variable.name!r} is used where it is not declared.")
        return self._variables[variable]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        outer = set(self._taken), dict(self._variables)
        yield
        self._taken, self._variables = outer
