"""Checks of this machine's free memory and disk."""

import os
import shutil
from pathlib import Path

import psutil

from gpulab.provision.checks import Check

GIB = 2**30


def memory(needed: float) -> Check:
    free = psutil.virtual_memory().available / GIB
    fix = f"close other programs or labs: this needs about {needed:g} GiB"
    return Check("memory", f"{free:.1f} GiB available", fix if free < needed else None)


def room(variable: str, folder: Path, needed: float) -> Check:
    """Whether the folder that `variable` names can take `needed` more GiB."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free / GIB
    fix = None
    if needed and not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        fix = f"set {variable} to a folder that you may write to"
    elif free < needed:
        fix = f"free {needed:g} GiB, or set {variable} to a folder on another disk"
    return Check(variable, f"{folder}, {free:.0f} GiB free", fix)
