"""Python prints an error's whole chain, with its source lines, wherever it is not caught."""

import contextlib
import traceback
from typing import Any

from flownb.masking.text import mask_text
from flownb.masking.values import mask

ORIGINAL = "_flownb_original"


class MaskedTraceback(Exception):
    """The text of a traceback, with its credentials hidden."""


def fit_to_print(error: BaseException) -> BaseException:
    """*error*, unless that would show a credential. Then one of its class that would not."""
    whole = "".join(traceback.format_exception(error))
    if (shown := mask_text(whole)) is whole:
        return error
    kind, message = type(error), ""
    with contextlib.suppress(Exception):
        message = mask_text(str(error))
    body: dict[str, Any] = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__str__": lambda _: message,
        "__repr__": lambda _: f"{kind.__name__}({message!r})",
        "__reduce__": lambda _: (Exception, (message,)),
    }
    try:
        twin: BaseException = kind.__new__(type(kind.__name__, (kind,), body))
    except Exception:  # it cannot be made without its parts, as a group cannot
        twin = type(kind.__name__, (Exception,), body)()
    vars(twin).update(vars(error), **{ORIGINAL: error})
    vars(twin).pop("__notes__", None)
    twin.args, twin.__cause__ = tuple(mask(error.args)), MaskedTraceback(f"\n{shown.rstrip()}")
    return twin


def original_of(error: BaseException) -> BaseException:
    return vars(error).get(ORIGINAL, error)  # type: ignore[no-any-return]
