"""A lab's supervisor from outside: the files that it shares, its processes, its start and stop."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpulab.documents import Obj
from gpulab.kube.client import connect
from gpulab.support import timeouts
from gpulab.support.errors import LabError, last_lines
from gpulab.support.paths import write_private
from gpulab.support.waiting import wait_for

MODULE = "gpulab.targets.local.supervisor"
#: The variable that names a state for a new supervisor to start from.
SAVED_STATE = "GPULAB_SAVED_STATE"

_SUSPENDED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class LabFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Written by gpulab: the programs of the control plane.
        self.plan = folder / "control-plane.json"
        #: Written by gpulab: the program that stands for each controller image.
        self.images = folder / "images.json"
        #: Written by the supervisor: its process, its plan, its phase, and why it stopped.
        self.status = folder / "supervisor.json"
        #: Written by the supervisor: how far ahead the lab's clock is, once it has moved.
        self.clock = folder / "clock.json"
        self.kubeconfig = folder / "kubeconfig"
        self.pki = folder / "pki"
        self.pods = folder / "pods"

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def tail(self, name: str) -> str:
        with suppress(OSError), self.log(name).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
            return log.read().decode(errors="replace")
        return ""

    def supervisors(self) -> list[psutil.Process]:
        """The lab's supervisors, found by command line, since a stored PID may be reused."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "uids"])
            if (process.info["cmdline"] or [])[-3:] == ["-m", MODULE, str(self.folder)]
            and process.info["uids"].real == os.getuid()
        ]


def read_json(path: Path) -> Obj:
    """Read a lab's JSON file. Each is rewritten when needed, so a bad one counts as empty."""
    with suppress(OSError, ValueError):
        found = json.loads(path.read_text())
        if isinstance(found, dict):
            return found
    return {}


def write_json(path: Path, content: Obj) -> None:
    write_private(path, json.dumps(content, indent=2))


def lab_processes(folder: Path) -> list[psutil.Process]:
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


def not_ready_reason(files: LabFiles, plan: Obj) -> str | None:
    """Why the lab needs a new supervisor, if it does."""
    status = read_json(files.status)
    running = {process.pid: process for process in files.supervisors()}
    if status.get("pid") not in running or status["phase"] != "ready":
        return "it is not running"
    if status["plan"] != plan:
        return "its programs changed"
    with suppress(psutil.Error):
        alive = [child for child in running[status["pid"]].children() if _is_alive(child)]
        if missing := set(plan["programs"]) - {child.name() for child in alive}:
            return f"{min(missing)} is gone"
    if not files.kubeconfig.exists() or connect(files.kubeconfig).not_ready_reason():
        return "its API server does not answer"
    return None


def start(files: LabFiles, plan: Obj, saved: Path | None) -> None:
    stop(files)
    write_json(files.plan, plan)
    log = files.log("supervisor")
    shutil.rmtree(log.parent, ignore_errors=True)
    log.parent.mkdir(mode=0o700)
    with log.open("wb") as output:
        process = subprocess.Popen(
            # -P: a folder named like one of our imports must not shadow it.
            [sys.executable, "-P", "-m", MODULE, files.folder],
            env=os.environ | {SAVED_STATE: str(saved or "")},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie

    def starting() -> str | None:
        status = read_json(files.status)
        phase = status["phase"] if status.get("pid") == process.pid else "starting"
        if phase == "stopped":
            raise LabError(f"the lab did not start: {status['why']}")
        if process.returncode is not None:
            raise LabError(f"the lab did not start:\n{last_lines(files.tail('supervisor'))}")
        return None if phase == "ready" else f"it is still starting; see {log.parent}"

    wait_for("the lab's control plane", starting, timeouts.CLUSTER + timeouts.STOP)


def stop(files: LabFiles) -> None:
    processes = []
    for supervisor in files.supervisors():
        with suppress(psutil.NoSuchProcess):
            processes += [supervisor, *supervisor.children(recursive=True)]
            supervisor.terminate()

    def still_running() -> str | None:
        alive = (process.pid for process in processes if _is_alive(process))
        return next((f"process {pid} is still running" for pid in alive), None)

    try:
        wait_for("the lab to stop", still_running, timeouts.STOP)
    except LabError:
        for process in processes:
            # psutil checks the start time too, so a reused ID is never signalled.
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for("the lab to stop", still_running, timeouts.STOP)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
