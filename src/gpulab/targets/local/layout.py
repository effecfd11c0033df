"""The files through which gpulab and a lab's supervisor talk, and how to find that process."""

import json
import os
from contextlib import suppress
from pathlib import Path

import psutil

from gpulab.documents import Obj
from gpulab.paths import write_private

MODULE = "gpulab.targets.local.supervisor"
#: The variable that names a state for a new supervisor to start from.
SAVED_STATE = "GPULAB_SAVED_STATE"


class LabFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Written by gpulab: the programs of the control plane.
        self.plan = folder / "control-plane.json"
        #: Written by gpulab: the program that stands for each controller image.
        self.images = folder / "images.json"
        #: Written by the supervisor: its process, its plan, its phase, and why it stopped.
        self.status = folder / "supervisor.json"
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
