"""Facts about this machine's room for a lab."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import psutil

from gpulab.model.checks import Check

GIB = 2**30


def memory(needed: float) -> Check:
    free = psutil.virtual_memory().available / GIB
    mend = f"close other programs or labs: this needs about {needed:g} GiB"
    return Check("memory", f"{free:.1f} GiB available", mend if free < needed else None)


def room(variable: str, folder: Path, needed: float) -> Check:
    """Whether the folder that `variable` names can take `needed` more GiB."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free / GIB
    mend = None
    if needed and not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        mend = f"set {variable} to a folder that you may write to"
    elif free < needed:
        mend = f"free {needed:g} GiB, or set {variable} to a folder on another disk"
    return Check(variable, f"{folder}, {free:.0f} GiB free", mend)
