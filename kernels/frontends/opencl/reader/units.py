"""A program as clang read it: its functions, and which of them hold errors."""

from __future__ import annotations

import os

from ....graph.node import Origin
from ..accesses import UnanalysableError
from ..calls import Code
from ..lexing import lines_of, words_of
from ..vocabulary import KEYWORDS
from .cursors import Cursor, Kind
from .libclang import api, decoded, encoded
from .sources import MAIN, MARKER, PRELUDE, translate, with_markers

_MAX_ROUNDS = 8
_MAX_LINE = 400


class CompileError(UnanalysableError):
    """Clang found an error."""


class Unit:
    """Clang silently drops what uses a faulty declaration. So such declarations are erased and the program is
    read again, until errors are left only in the bodies of functions, where they affect nothing else."""

    def __init__(self, code: Code, standard: str) -> None:
        self._code = code
        self._written = {MAIN: code.source, **dict(code.headers)}
        self._lines: dict[str, list[str]] = {}
        self.kernels: dict[str, None] = {}
        self.erased: dict[str, UnanalysableError] = {}
        """By name, why a declaration was erased."""
        self.fault: UnanalysableError | None = None
        """What is wrong with the whole program."""
        texts = {name: with_markers(text) for name, text in self._written.items()}
        for _ in range(_MAX_ROUNDS):
            self._read(texts, standard)
            faulty = self._sort_errors()
            if self.fault or not faulty:
                return
            for declaration in faulty:
                file, start, end = declaration.extent
                texts[self._files[file]] = _erased(texts[self._files[file]], start, end)
        self.fault = next(iter(self.erased.values()))

    def _read(self, texts: dict[str, str], standard: str) -> None:
        self._translation = translate(self._code, texts, standard)
        known = {os.path.normpath(name): name for name in self._written}
        files = self._translation.files().items()
        self._files = {file: known.get(os.path.normpath(name), name) for file, (name, _) in files}
        self._origins: dict[tuple[int, int], Origin] = {}
        self.errors: dict[int, UnanalysableError] = {}
        """By function, the first in its body."""
        self.functions: dict[str, list[Cursor]] = {}
        self.rounding: dict[int, str] = {}
        """By function, the marker that is in force."""
        self.declarations = Cursor(self._translation.cursor).children
        rounding = "on"
        for each in self.declarations:
            if each.kind == Kind.TYPEDEF and each.name.startswith(MARKER) and rounding != "other":
                rounding = each.name.removeprefix(MARKER)
            elif each.kind == Kind.FUNCTION and not self.is_ours(each):
                self.functions.setdefault(each.name, []).append(each)
                self.rounding[each.identity] = rounding
                if {"kernel", "__kernel"} & set(words_of(each.printed(body=False))) and each.definition:
                    self.kernels[each.name] = None
        for name in self._files.values():
            if name not in self._written and name != PRELUDE:
                self.fault = UnanalysableError(f"It includes {name}, which was not there when it was built.")

    def _sort_errors(self) -> list[Cursor]:
        """Files each error under its function, and returns the declarations to erase."""
        faulty = []
        for message, category, (file, line, offset) in self._translation.errors():
            named = words_of(" ".join(message.split("'")[1::2]))
            cause = next((each for name, each in self.erased.items() if name and name in named), None)
            error = cause or CompileError(
                f"It does not compile as OpenCL C 1.2: {message.rstrip('.')}.", self._origin(file, line)
            )
            holders = [
                each
                for each in self.declarations
                if each.extent[0] == file and each.extent[1] <= offset <= each.extent[2]
            ]
            if not holders or "Preprocessor" in category or self._files.get(file) not in self._written:
                self.fault = self.fault or error
            for each in holders:
                body = each.body if each.kind == Kind.FUNCTION else None
                if body and body.extent[1] <= offset and not api().isInvalidDeclaration(each.raw):
                    self.errors.setdefault(each.identity, error)
                else:
                    self.erased.setdefault(each.name, error)
                    faulty.append(each)
                    if each.name in KEYWORDS:  # once erased, its uses would find the prelude's type
                        self.fault = self.fault or error
        return faulty

    def is_ours(self, declaration: Cursor) -> bool:
        return self._files.get(declaration.place[0]) == PRELUDE

    def origin(self, cursor: Cursor) -> Origin | None:
        return self._origin(*cursor.place[:2])

    def refusal(self, reason: str, cursor: Cursor) -> UnanalysableError:
        return UnanalysableError(f"{reason[0].upper()}{reason[1:]}.", self.origin(cursor))

    def _origin(self, file: int, line: int) -> Origin | None:
        if (file, line) not in self._origins:
            name = self._files.get(file, "")
            if name not in self._written:
                return None
            if name not in self._lines:
                self._lines[name] = self._written[name].replace("\r\n", "\n").replace("\r", "\n").split("\n")
            text = "".join(self._lines[name][line - 1 : line]).strip()[:_MAX_LINE]
            label = self._code.label if name == MAIN else os.path.normpath(name)
            self._origins[file, line] = Origin(label, line, text)
        return self._origins[file, line]


def _erased(text: str, start: int, end: int) -> str:
    """Spaces in place of the tokens between two offsets, except for the preprocessor's lines."""
    data = bytearray(encoded(text))
    for line in lines_of(data.decode("latin-1")):
        for token in line if line[0].text != "#" else ():
            if start <= token.start < end:
                for at in range(token.start, token.end):
                    data[at] = data[at] if data[at] in b"\r\n" else ord(" ")
    return decoded(bytes(data))
