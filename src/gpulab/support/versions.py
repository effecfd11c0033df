"""Reading and comparing version numbers."""

import re

#: Keeps a pre-release, such as -rc.1, and drops a vendor's suffix, such as -gke.100 or +k3s1.
_VERSION = re.compile(r"\d+(\.\d+)*([-.]?(alpha|beta|rc|dev)[-.]?\d*(?![a-z]))?")


def first_version(text: str) -> str | None:
    """The first dotted number in some program's output."""
    found = re.search(r"(?<![\w.])v?(\d+(?:\.\d+)+)", text)
    return found[1] if found else None


def at_least(version: str | None, minimum: str) -> bool:
    """True if `version >= minimum`; False for None, and for text with no version in it."""
    from packaging.version import Version  # here, so that `gpulab list` does not import it

    found, floor = _VERSION.search(version or ""), _VERSION.search(minimum)
    return found is not None and (floor is None or Version(found[0]) >= Version(floor[0]))
