"""What to raise when the traced function fails, so that the error names the user's line and a way out."""

from __future__ import annotations

import re
import traceback

from ...errors import Error, TraceError
from ...graph.node import Origin
from .frames import is_machinery, is_users, module_of, origin_of
from .recorder import Recorder, located

_WANTS_AN_ARRAY = re.compile(r"(?=.*\b(Tracer|Masked)\b).*(array|buffer)", re.DOTALL)
"""As in "argument 1 must be numpy.ndarray, not Tracer"."""


def explained(error: Exception, recorder: Recorder) -> Exception:
    """The error itself if it is one that real arrays would cause too."""
    origin, library = _last_call(error, recorder.package)
    cause = error if recorder.refusal is None or isinstance(error, Error) else recorder.refusal
    if isinstance(cause, TraceError) and library:
        return located(
            TraceError,
            f"This call of {library} cannot be traced.",
            f"Run it on the host with fk.host_call(function, *args). What stopped it:\n{cause}",
            origin,
        )
    if isinstance(cause, TypeError) and _WANTS_AN_ARRAY.match(str(cause)):
        return located(
            TraceError,
            f"Compiled code needs a real array, and gets a stand-in: {cause}.",
            "Run it on the host with fk.host_call(function, *args), or outside the traced function.",
            origin,
        )
    return cause


def _last_call(error: Exception, package: str) -> tuple[Origin | None, str | None]:
    """The user's innermost line, and the library that it was calling, if any."""
    origin = library = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = module_of(frame)
        if is_users(module, package):
            origin, library = origin_of(frame, line), None
        elif origin and not library and not is_machinery(module):
            library = module.partition(".")[0]
    return origin, library
