"""Starting, checking and stopping a lab's supervisor."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from gpulab.kube.client import connect
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.errors import LabError, last_lines
from gpulab.model.waiting import wait_for
from gpulab.targets.local.layout import MODULE, SAVED_STATE, Layout, read_json, write_json


def obstacle(layout: Layout, plan: Obj) -> str | None:
    """Why the lab needs a new supervisor, if it does."""
    status = read_json(layout.status)
    running = {process.pid: process for process in layout.supervisors()}
    if status.get("pid") not in running or status["phase"] != "ready":
        return "it is not running"
    if status["plan"] != plan:
        return "its programs changed"
    with suppress(psutil.Error):
        alive = [child for child in running[status["pid"]].children() if _is_alive(child)]
        if missing := set(plan["programs"]) - {child.name() for child in alive}:
            return f"{min(missing)} is gone"
    if not layout.kubeconfig.exists() or connect(layout.kubeconfig).obstacle():
        return "its API server does not answer"
    return None


def start(layout: Layout, plan: Obj, saved: Path | None) -> None:
    stop(layout)
    write_json(layout.plan, plan)
    log = layout.log("supervisor")
    shutil.rmtree(log.parent, ignore_errors=True)
    log.parent.mkdir(mode=0o700)
    with log.open("wb") as output:
        process = subprocess.Popen(
            # -P: a folder named like one of our imports must not shadow it.
            [sys.executable, "-P", "-m", MODULE, layout.folder],
            env=os.environ | {SAVED_STATE: str(saved or "")},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie

    def starting() -> str | None:
        status = read_json(layout.status)
        phase = status["phase"] if status.get("pid") == process.pid else "starting"
        if phase == "stopped":
            raise LabError(f"the lab did not start: {status['why']}")
        if process.returncode is not None:
            raise LabError(f"the lab did not start:\n{last_lines(layout.tail('supervisor'))}")
        return None if phase == "ready" else f"it is still starting; see {log.parent}"

    wait_for("the lab's control plane", starting, timeouts.CLUSTER + timeouts.STOP)


def stop(layout: Layout) -> None:
    for supervisor in layout.supervisors():
        _end(supervisor)


def _end(supervisor: psutil.Process) -> None:
    family = [supervisor]
    with suppress(psutil.NoSuchProcess):
        family += supervisor.children(recursive=True)
        supervisor.terminate()

    def survivor() -> str | None:
        return next((f"process {each.pid} lives" for each in family if _is_alive(each)), None)

    try:
        wait_for("the lab to stop", survivor, timeouts.STOP)
    except LabError:
        for process in family:
            # psutil checks the start time too, so a reused ID is never signalled.
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for("the lab to stop", survivor, timeouts.STOP)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
