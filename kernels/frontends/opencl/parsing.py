"""From a user's program to the syntax tree of one of its kernels."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from .accesses import UnanalysableError
from .calls import Code
from .options import HERE_FIRST, include_option, normalised
from .reader.cursors import Cursor
from .reader.libclang import LOCK, decoded, on_deep_stack
from .reader.routines import Routines
from .reader.sources import MAIN, NEW, OLD, PRELUDE, enabled_extensions, translate
from .reader.spaces import with_named_spaces
from .reader.types import Types
from .reader.units import CompileError, Unit
from .syntax import Routine, Variable


def describe_program(
    source: str | bytes,
    options: str | Sequence[str] | None = (),
    macros: Iterable[tuple[str, str]] = (),
    label: str = "<program>",
) -> Code:
    """The program with the files that it includes, as they are now. A faulty source is described too."""
    text = decoded(source) if isinstance(source, bytes) else source
    code = Code(text, normalised(options), macros=tuple(macros), label=label)
    if "include" not in text:
        return code
    # Drivers also search the working directory. It is kept among the options only if that makes a difference.
    here = include_option(".")
    first = _with_headers(replace(code, options=(here, *code.options)))
    if not any(path.startswith(os.path.join(os.getcwd(), "")) for path, _ in first.headers):
        return replace(code, headers=first.headers)
    if _texts(plain := _with_headers(code)) == _texts(first):
        return plain
    if HERE_FIRST in dict(code.macros):
        return first
    if _texts(last := _with_headers(replace(code, options=(*code.options, here)))) == _texts(first):
        return last
    paths = " or ".join(sorted({path for path, _ in set(first.headers) ^ set(last.headers)}))
    doubt = f"It includes {paths}, depending on where the driver looks first. Rename or remove one of them."
    return replace(code, headers=tuple(dict((*first.headers, *last.headers)).items()), doubt=doubt)


def kernel_names(code: Code) -> tuple[str, ...]:
    """In the order of the text. Empty for a program without source."""
    with contextlib.suppress(UnanalysableError), _reading():
        return tuple(_unit(code, OLD).kernels)
    return ()


def parameters(code: Code, kernel: str) -> tuple[Variable, ...]:
    """Of a kernel whose signature can be read, whatever its body holds."""
    return _parameters(code, kernel)


def parse(code: Code, kernel: str) -> Routine:
    """Raises UnanalysableError for a kernel that cannot be converted with certainty."""
    with LOCK:
        result = _parsed(code, kernel)
    if isinstance(result, UnanalysableError):
        raise UnanalysableError(result.reason, result.origin)
    return result


def _with_headers(code: Code) -> Code:
    with LOCK:
        try:
            translation = translate(code, {MAIN: code.source})
        except (ValueError, UnanalysableError):
            return code
        found = dict(translation.files().values())
    return replace(code, headers=tuple(each for each in found.items() if each[0] not in (MAIN, PRELUDE)))


def _texts(code: Code) -> list[str]:
    return [text for _, text in code.headers]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    with LOCK:
        try:
            yield
        except RecursionError:
            raise UnanalysableError("It is nested too deeply.") from None
        except ValueError as error:
            raise UnanalysableError(f"It cannot be read: {error}.") from error


@functools.lru_cache(maxsize=16)
def _unit(code: Code, standard: str) -> Unit:
    if code.binary is not None and not code.source:
        raise UnanalysableError("Its program was made from a binary, so there is no source to read.")
    return Unit(code, standard)


def _definition(unit: Unit, kernel: str) -> Cursor:
    if kernel in unit.erased:
        raise unit.erased[kernel]
    declarations = unit.functions.get(kernel) if kernel in unit.kernels else None
    if declarations and (definition := declarations[0].definition):
        return definition
    known = ", ".join(unit.kernels) or "none"
    raise unit.fault or UnanalysableError(f"The program has no kernel {kernel!r}. Its kernels: {known}.")


@functools.lru_cache(maxsize=1024)
def _parameters(code: Code, kernel: str) -> tuple[Variable, ...]:
    with _reading():
        unit = _unit(code, OLD)
        if kernel in unit.erased:
            unit = _unit(code, NEW)
        types, found = Types(unit), _definition(unit, kernel).parameters
        return tuple(types.parameter(each, number) for number, each in enumerate(found))


@functools.lru_cache(maxsize=1024)
def _parsed(code: Code, kernel: str) -> Routine | UnanalysableError:
    try:
        with _reading():
            try:
                return _routine(code, kernel, OLD)
            except CompileError:
                return with_named_spaces(_routine(code, kernel, NEW))
    except UnanalysableError as error:
        return UnanalysableError(error.reason, error.origin)


def _routine(code: Code, kernel: str, standard: str) -> Routine:
    if code.doubt:
        raise UnanalysableError(code.doubt)
    unit = _unit(code, standard)
    if unit.fault:
        raise unit.fault
    return on_deep_stack(Routines(unit).routine, _definition(unit, kernel), enabled_extensions(code))
