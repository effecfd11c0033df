"""The long-lived process of a local lab. Every other process is its child, and dies with it.

A controller that exits is restarted, as a kubelet would. If a part of the control plane exits,
the whole lab stops and says why; the next command starts it again from etcd's data.
"""

import logging
import os
import shutil
import signal
import subprocess
import sys
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from gpulab.kube.client import Kube
from gpulab.kube.kubeconfig import kubeconfig_text
from gpulab.spec.lab import TEMPORARY_MARKER
from gpulab.support import timeouts
from gpulab.support.errors import LabError, last_lines
from gpulab.support.paths import write_private
from gpulab.support.processes import spawn
from gpulab.support.waiting import wait_for
from gpulab.targets.local import control_plane, etcd
from gpulab.targets.local.clock import ChildClocks
from gpulab.targets.local.container import free_port, is_free
from gpulab.targets.local.control_plane import ensure_pki
from gpulab.targets.local.egress import Egress
from gpulab.targets.local.host_node import HostNode
from gpulab.targets.local.lifecycle import SAVED_STATE, LabFiles, read_json, write_json

_MANAGER = "kube-controller-manager"
_GO_CRASH, _MAP_RACE = 2, b"fatal error: concurrent map"


class Supervisor:
    def __init__(self, files: LabFiles) -> None:
        self._files = files
        self._plan = read_json(files.plan)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._commands: dict[str, list[str]] = {}
        self._node: HostNode | None = None
        if not Path(control_plane.ETCD_DATA).exists():  # a new cluster, whose state may be saved
            files.clock.unlink(missing_ok=True)
        self._clocks = ChildClocks(files)
        # The same port as last time keeps copies of the kubeconfig working.
        port = read_json(files.status).get("port")
        self._port: int = port if port and is_free(port) else free_port()

    def run(self) -> None:
        why = "it was asked to stop"
        try:
            self._report("starting")
            self._serve()
        except Exception as error:
            logging.exception("stopping")
            why = self._exited_process() or str(error)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if self._files.plan.exists():
                self._report("stopped", why)
            with self._clocks.lock:
                self._stop()

    def _serve(self) -> None:
        shutil.rmtree(self._files.pods, ignore_errors=True)
        for stale in control_plane.ETCD_SOCKETS:
            Path(stale).unlink(missing_ok=True)
        self._start(control_plane.storage())
        ensure_pki(self._files.pki)
        self._write_kubeconfig()
        write_json(Path(control_plane.EGRESS_FILE), control_plane.EGRESS)
        egress = Egress(control_plane.EGRESS_SOCKET)
        # An API server that finds no etcd waits a whole second before it looks again.
        socket = Path(control_plane.ETCD_SOCKETS[0])
        self._await("etcd", lambda: None if socket.exists() else "no socket", timeouts.REQUEST)
        state = os.environ.get(SAVED_STATE)
        restored = state and etcd.restore_state(self._files.folder, Path(state))
        self._start(control_plane.api_server(self._port))
        kube = Kube(self._files.kubeconfig)
        skipped = control_plane.BOOTSTRAP_CHECKS if restored else ()
        self._await("the API server", lambda: kube.not_ready_reason(skipped), timeouts.CLUSTER)
        housekeeping = read_json(self._files.folder / TEMPORARY_MARKER).get("housekeeping", True)
        clients = control_plane.clients(self._plan["stages"], housekeeping=housekeeping)
        self._start(clients)
        self._node = HostNode(kube, self._files, egress, self._clocks)
        self._node.sync()  # before "ready", so that no pod still shows its readiness of last time
        # The manager exits unless every check passes within 10 s, which on a busy machine they may
        # not. Starting it only then would add a second to every start.
        wait_for(
            "the API server",
            lambda: self._raise_if_exited(_MANAGER) or kube.not_ready_reason(),
            timeouts.CLUSTER,
        )
        if self._processes[_MANAGER].poll() is not None:
            self._start({_MANAGER: clients[_MANAGER]})
        self._clocks.serve()
        self._report("ready")
        while self._files.plan.exists():  # a lab whose folder was deleted leaves no process
            self._node.wait()
            with self._clocks.lock:
                self._raise_if_exited()
                self._node.sync()

    def _await(self, what: str, reason: Callable[[], str | None], timeout: float) -> None:
        """As `wait_for`, but fail at once if a process exits."""
        wait_for(what, lambda: self._raise_if_exited() or reason(), timeout)

    def _start(self, commands: dict[str, list[str]]) -> None:
        env = {"HOME": str(self._files.folder)}  # so that none finds the user's own kubeconfig
        self._commands |= commands
        is_temporary = (self._files.folder / TEMPORARY_MARKER).exists()
        env |= control_plane.TEMPORARY_ENV if is_temporary else {}
        for name, arguments in commands.items():
            with self._files.log(name).open("wb") as log:
                command = [self._plan["programs"][name], *arguments]
                command += control_plane.TEMPORARY_FLAGS.get(name, ()) if is_temporary else ()
                # etcd stays on real time, and so do the timers with which the API server ends
                # watches and requests.
                start = spawn if name == "etcd" else self._clocks.spawn
                if name == "kube-apiserver":
                    start = partial(self._clocks.spawn, timers=False)
                self._processes[name] = start(command, env=env, stdout=log, stderr=log)

    def _write_kubeconfig(self) -> None:
        def data(file: str) -> str:
            return b64encode((self._files.pki / file).read_bytes()).decode()

        server = f"https://127.0.0.1:{self._port}"
        cluster = {"server": server, "certificate-authority-data": data("ca.crt")}
        user = {"client-certificate-data": data("admin.crt"), "client-key-data": data("admin.key")}
        name = f"gpulab-{self._files.folder.name}"
        write_private(self._files.kubeconfig, kubeconfig_text(name, cluster, user))

    def _exited_process(self, ignoring: str | None = None) -> str | None:
        for name, process in self._processes.items():
            if name != ignoring and (code := process.poll()) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                log = f"  the whole log is in {self._files.log(name)}"
                return f"{name} {how}:\n{last_lines(self._files.tail(name), 5)}\n{log}"
        return None

    def _raise_if_exited(self, ignoring: str | None = None) -> str | None:
        self._restart_kwok_after_its_race()
        if exited := self._exited_process(ignoring):
            raise LabError(exited)
        return None

    def _restart_kwok_after_its_race(self) -> None:
        """KWOK can crash on meeting its first node and its first pod at once. It has no state."""
        kwok = self._processes.get("kwok")
        if kwok and kwok.poll() == _GO_CRASH and _MAP_RACE in self._files.log("kwok").read_bytes():
            self._start({"kwok": self._commands["kwok"]})

    def _report(self, phase: str, why: str = "") -> None:
        status = {"pid": os.getpid(), "phase": phase, "why": why, "port": self._port}
        write_json(self._files.status, status | {"plan": self._plan})

    def _stop(self) -> None:
        """Kill every process. All state is in etcd, which survives a kill."""
        if self._node:
            for pod in self._node.pods.values():
                pod.discard()
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()


def main(folder: Path) -> None:
    os.chdir(folder)
    os.umask(0o077)
    logging.basicConfig(format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with FileLock(folder / "supervisor.lock", timeout=timeouts.STOP):
        Supervisor(LabFiles(folder)).run()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
