"""Building a program with the headers that it had when it was recorded."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import DeviceError
from ..frontends.opencl.calls import Code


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
        # A header that was found in the working directory has no option that leads to it.
        folders = (folder for path, _ in code.headers for folder in Path(path).parents)
        options += [f"-I{_inside(root, str(folder))}" for folder in dict.fromkeys(folders)]
        if not _finds_headers(code, options):
            paths = ", ".join(path for path, _ in code.headers)
            raise DeviceError(
                f"{code.label} included {paths}, and would now get other files. Restore them, leave the "
                "directory that has others of their names, or capture again."
            )
        yield options


def _finds_headers(code: Code, options: list[str]) -> bool:
    from ..frontends.opencl.parsing import describe_program

    found = describe_program(code.source, tuple(options), code.macros, code.label).headers
    return [text for _, text in found] == [text for _, text in code.headers]


def _inside(root: str, path: str) -> Path:
    return Path(root, *Path(path).parts[1:])


def _redirected(options: tuple[str, ...], root: str) -> Iterator[str]:
    remaining = iter(options)
    for option in remaining:
        if option.startswith("-I"):
            folder = _inside(root, (option[2:] or next(remaining, "")).strip('"'))
            folder.mkdir(parents=True, exist_ok=True)
            yield f"-I{folder}"
        else:
            yield option
