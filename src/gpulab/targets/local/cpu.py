"""How much of a local lab's CPU time is its controllers', and how much is gpulab's."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpulab.targets.local.layout import LabFiles


@dataclass(frozen=True)
class CpuSeconds:
    """Subtract an earlier reading from a later one to get the time between them."""

    #: etcd, the Kubernetes servers, KWOK and every component's processes, ended ones included.
    controllers: float
    #: The command and the lab's supervisor.
    gpulab: float

    def __sub__(self, earlier: CpuSeconds) -> CpuSeconds:
        return CpuSeconds(self.controllers - earlier.controllers, self.gpulab - earlier.gpulab)

    @property
    def gpulab_share(self) -> float:
        """From 0 to 1."""
        return self.gpulab / ((self.gpulab + self.controllers) or 1)


def cpu_seconds(folder: Path, command: float | None = None) -> CpuSeconds:
    """What the lab in this folder has used so far. A lab that is not local has no controllers here.

    `command` is the CPU time of the gpulab command, where that is not this process.
    """
    controllers, gpulab = 0.0, time.process_time() if command is None else command
    for supervisor in LabFiles(folder).supervisors():
        with suppress(psutil.NoSuchProcess):
            own = supervisor.cpu_times()
            gpulab += own.user + own.system
            controllers += own.children_user + own.children_system
            controllers += sum(map(_with_ended_children, supervisor.children(recursive=True)))
    return CpuSeconds(controllers, gpulab)


def _with_ended_children(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        used = process.cpu_times()
        return used.user + used.system + used.children_user + used.children_system
    return 0.0
