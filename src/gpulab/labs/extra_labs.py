"""The labs that `run --jobs` adds beside the named one, and removes afterwards.

A file in its folder marks an extra lab and names its owner. The name alone never does.
"""

import secrets
from dataclasses import replace

from gpulab.paths import home
from gpulab.spec.lab import LabSpec
from gpulab.stored import write_stored

_VERSION = 1


def describe(owner: LabSpec) -> LabSpec:
    """A lab like `owner`, under a name that no lab has."""
    while (extra := replace(owner, name=f"job-{secrets.token_hex(6)}")).folder.exists():
        pass
    return extra


def mark(extra: LabSpec, owner: LabSpec) -> None:
    write_stored(extra.folder / _marker(owner), _VERSION, {})


def find(owner: LabSpec) -> list[str]:
    """The names of the extra labs that this lab has now."""
    return sorted(marker.parent.name for marker in home().glob(f"labs/*/{_marker(owner)}"))


def _marker(owner: LabSpec) -> str:
    return f"extra-of-{owner.name}.json"
