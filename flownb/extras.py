"""The extras that the user's own code imports, so flownb is not the one to find them missing."""

_EXTRA_OF = {"dask": "dask", "distributed": "dask", "opentelemetry": "otel"}
# Exporters and instrumentations share that name, and are packages of their own.
_PARTS_OF_OTEL = {"", "context", "propagate", "sdk", "trace"}


def advice_on_import(error: BaseException | None) -> str | None:
    """The command that installs what *error* misses, if an extra has it."""
    if not isinstance(error, ModuleNotFoundError):
        return None
    package, _, inside = (error.name or "").partition(".")
    extra = _EXTRA_OF.get(package)
    if extra is None or inside not in (_PARTS_OF_OTEL if extra == "otel" else {""}):
        return None
    return f'{error.name} comes with an extra. Install it with: pip install "flownb[{extra}]"'
