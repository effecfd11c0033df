"""Starting, checking and stopping a lab's supervisor."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.errors import LabError, last_lines
from gpulab.kube.client import connect
from gpulab.targets.local.layout import MODULE, SAVED_STATE, LabFiles, read_json, write_json
from gpulab.waiting import wait_for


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
