"""Building a program with the headers that it had when it was recorded."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import DeviceError
from ..frontends.opencl.calls import Code
from ..frontends.opencl.options import HERE_FIRST, include_option
from ..frontends.opencl.parsing import describe_program


@contextmanager
def build_options(code: Code) -> Iterator[list[str]]:
    """The code's own options; or, if its headers have moved or changed, ones that find copies of them."""
    if not code.headers or _finds_headers(code, list(code.options)):
        yield list(code.options)
        return
    with tempfile.TemporaryDirectory(prefix="fusion-explorer-") as root:
        for path, text in code.headers:
            copy = _inside(root, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, encoding="utf-8", errors="surrogateescape")
        options = list(_redirected(code.options, root))
        if not _finds_headers(code, options):
            paths = ", ".join(path for path, _ in code.headers)
            raise DeviceError(
                f"{code.label} included {paths}, and would now get other text: the working directory has a "
                "file of the same name, or an #include with an absolute path finds its file changed. "
                "Undo that, or capture again."
            )
        yield options


def _finds_headers(code: Code, options: list[str]) -> bool:
    """Whether the driver searches the working directory first, as PoCL does, or not."""
    macros = (macro for macro in code.macros if macro[0] != HERE_FIRST)
    found = describe_program(code.source, tuple(options), macros, code.label).headers
    return [text for _, text in found] == [text for _, text in code.headers]


def _inside(root: str, path: str) -> Path:
    return Path(root, *Path(path).parts[1:])


def _redirected(options: tuple[str, ...], root: str) -> Iterator[str]:
    for option in options:
        if option.startswith("-I"):
            folder = _inside(root, option[2:].strip('"'))
            folder.mkdir(parents=True, exist_ok=True)
            yield include_option(str(folder))
        else:
            yield option
