"""Finding a program of a local lab that is suspended. Its pod stays Ready, and it does nothing."""

from contextlib import suppress
from pathlib import Path

import psutil

from gpulab.targets.local.layout import LabFiles

_SUSPENDED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def processes(folder: Path) -> list[psutil.Process]:
    """The supervisor of the lab in this folder, and all that it runs."""
    found = []
    for supervisor in LabFiles(folder).supervisors():
        with suppress(psutil.NoSuchProcess):
            found += [supervisor, *supervisor.children(recursive=True)]
    return found


def first_suspended(among: list[psutil.Process]) -> str | None:
    """The name and ID of the first process that a signal or a debugger has stopped, if any."""
    for process in among:
        with suppress(psutil.NoSuchProcess):
            if process.status() in _SUSPENDED:
                return f"{process.name()} (process {process.pid})"
    return None
