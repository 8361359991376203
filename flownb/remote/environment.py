"""What the environment says about reaching modules."""

from __future__ import annotations

import importlib.util
import os
import re

from flownb.engine import positive_number
from flownb.masking import remember_secret

File = str | os.PathLike[str] | None
TOKEN_VARIABLE = "FLOWNB_TOKEN"
_PACKAGES = {"nats": ("nats",), "grpc": ("grpc", "grpc_health", "grpc_reflection")}


def require(extra: str) -> None:
    if not all(map(importlib.util.find_spec, _PACKAGES[extra])):
        raise ImportError(f'this needs a package that is missing: pip install "flownb[{extra}]"')


def wire_name(name: str) -> str:
    """A module's or a flow's name as subjects spell it."""
    spelled = re.sub("[^a-z0-9]+", "-", name.lower())[-48:].strip("-")
    if not spelled:
        raise ValueError(f"{name!r} cannot name a module: it needs a letter from a to z or a digit")
    return spelled


def nats_url() -> str | None:
    return os.environ.get("TINY_NATS_URL", "").strip() or None


def token(given: str | None = None) -> str | None:
    secret = given or os.environ.get(TOKEN_VARIABLE, "").strip()
    remember_secret(secret)
    if not (secret.isascii() and secret.isprintable()):  # gRPC's own error would quote it
        raise ValueError(f"the token ({TOKEN_VARIABLE}) must be printable ASCII, on one line")
    return secret or None


def authority_file() -> str | None:
    """The certificates to trust, in place of the system's."""
    return os.environ.get("FLOWNB_TLS_CA") or None


def silence_seconds() -> float:
    """How long a worker may give no sign of life before its hops count as lost."""
    text = os.environ.get("FLOWNB_WORKER_SILENCE") or "30"
    try:
        return positive_number(float(text))
    except ValueError:
        raise ValueError(f"FLOWNB_WORKER_SILENCE is seconds above 0, not {text!r}") from None


def grpc_addresses() -> dict[str, str]:
    """The address of each module that FLOWNB_MODULES lists."""
    addresses: dict[str, str] = {}
    for entry in filter(str.strip, os.environ.get("FLOWNB_MODULES", "").split(",")):
        found = re.fullmatch(r"\s*([^=]+?)\s*=\s*((?:tls://)?(?:[\w.-]+|\[[\w:]+\]):\d+)\s*", entry)
        if not found:
            raise ValueError(
                f"entry {len(addresses) + 1} of FLOWNB_MODULES is not name=host:port. "
                "For example: geo=127.0.0.1:7001,text=tls://workers.example:7002"
            )
        if addresses.setdefault(wire_name(found[1]), found[2]) != found[2]:
            raise ValueError(f"FLOWNB_MODULES gives {found[1]} two addresses. Replicas need NATS")
    return addresses
