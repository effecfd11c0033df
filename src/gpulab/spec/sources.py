"""The settings that say where programs come from."""

import os
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from gpulab.spec.lab import Source
from gpulab.support.errors import InputError, unknown

T = TypeVar("T")

_REGISTRY = re.compile(
    r"((?P<scheme>https?|oci)://)?"
    r"(?P<address>(?P<host>[\w.-]+|\[[0-9a-f:]+\])(?P<port>:\d+)?(/[a-z0-9._-]+)*)/?"
)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[?::1\]?")


def from_environment(key: str, parse: Callable[[str], T]) -> T | None:
    """The setting in the variable `GPULAB_KEY`, if that is set."""
    variable = f"GPULAB_{key.upper()}"
    given = os.environ.get(variable, "").strip()
    try:
        return parse(given) if given else None
    except ValueError as error:
        raise InputError(f"{variable}: {error}") from None


def parse_source(text: str) -> Source:
    if text.lower() not in tuple(Source):
        raise ValueError(unknown("source", text, Source))
    return Source(text.lower())


def parse_registry(text: str) -> str:
    """A registry's address with its scheme: by default https, or http on loopback."""
    found = _REGISTRY.fullmatch(text)
    # Without a dot or a port, crane would take the host for a name on Docker Hub.
    if not found or not re.search("[.:]", found["host"] + (found["port"] or "")):
        raise ValueError(f"'{text}' is no registry; give HOST[:PORT][/PATH], as in mirror.lan:5000")
    loopback = _LOOPBACK.fullmatch(found["host"])
    if found["scheme"] == "http" and not loopback:
        raise ValueError(f"only a registry on loopback may be plain HTTP, and {text} is not one")
    scheme = found["scheme"] if found["scheme"] in ("http", "https") else None
    return f"{scheme or ('http' if loopback else 'https')}://{found['address']}"


def parse_conda_mirror(text: str) -> str:
    """Check a mirror's address. It may hold a password, so no message repeats it."""
    url = urlsplit(text)
    if url.scheme == "http" and not _LOOPBACK.fullmatch(url.hostname or ""):
        raise ValueError("only a mirror on loopback may be plain HTTP")
    if not (url.scheme == "file" or (url.scheme in ("http", "https") and url.hostname)):
        raise ValueError("give the channel's address, as in https://mirror.lan/conda-forge")
    return text.rstrip("/")
