"""The versions that a lab runs."""

import re
from collections.abc import Mapping
from functools import cache

from gpulab.documents import read_versioned
from gpulab.errors import InputError, unknown
from gpulab.paths import DATA

_VERSION = re.compile(r"v?(\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?)", re.ASCII)
_LONGEST = 128  # as an image's tag


@cache
def default_pins() -> Mapping[str, str]:
    document = read_versioned(DATA / "cluster" / "versions.yaml", 1, ["pins"])
    for name, version in document.body["pins"].items():
        if not _VERSION.fullmatch(str(version)):
            raise document.error(f"{name} needs a full version, such as 1.2.3", "pins", name)
    return dict(document.body["pins"])


def checked_pin(name: str, version: str) -> str:
    """`version` as this pin spells it, with or without the leading v."""
    defaults = default_pins()
    if name not in defaults:
        raise InputError(unknown("pin", name, defaults))
    if len(version) > _LONGEST:
        raise InputError(f"the version of {name} is longer than {_LONGEST} characters")
    if not (match := _VERSION.fullmatch(version)):
        raise InputError(f"'{version}' is not a full version; {name} is now {defaults[name]}")
    return ("v" if defaults[name].startswith("v") else "") + match[1]
