"""One finding of `doctor` or `fractions check`, and the checks of this machine's room."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

GIB = 2**30


@dataclass(frozen=True)
class Check:
    subject: str
    found: str
    #: What to do about it; None when all is well.
    fix: str | None = None
    #: The host that it is about, where that is not this machine.
    where: str | None = None
    #: False where this cluster cannot show it. Such a check has not passed, so it has a `fix`.
    checked: bool = True

    @property
    def failed(self) -> bool:
        return self.checked and bool(self.fix)


def memory_check(needed: float) -> Check:
    import psutil  # here, since every command imports this module

    free = psutil.virtual_memory().available / GIB
    fix = f"close other programs or labs: this needs about {needed:g} GiB"
    return Check("memory", f"{free:.1f} GiB available", fix if free < needed else None)


def disk_check(variable: str, folder: Path, needed: float) -> Check:
    """Whether the folder that `variable` names can take `needed` more GiB."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free / GIB
    fix = None
    if needed and not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        fix = f"set {variable} to a folder that you may write to"
    elif free < needed:
        fix = f"free {needed:g} GiB, or set {variable} to a folder on another disk"
    return Check(variable, f"{folder}, {free:.0f} GiB free", fix)
