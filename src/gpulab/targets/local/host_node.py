"""A minimal kubelet, which runs each controller's pod as a process on this machine.

Controllers' Deployments are left to the real controller manager. Their pods are bound here and run
as host processes, so scaling, rolling out and deleting a pod mean what they mean on any cluster.
"""

import logging
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

from gpulab.components.registry import COMPONENTS
from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import HOST_LABEL, HOST_NODE
from gpulab.kube.client import ApiError, Kube, Unreachable
from gpulab.kube.objects import (
    CONFIG_MAP,
    NAMESPACE,
    POD,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    Ref,
    deleting,
    labels,
    matches,
    name,
    namespace,
    uid,
)
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.controllers import restarts
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import fingerprint
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.paths import write_private
from gpulab.targets.local.clock import MAX_DAYS_AHEAD, ChildClocks
from gpulab.targets.local.container import ApiAccess, CannotStart, Container, PortMap, Probe
from gpulab.targets.local.egress import Egress, Routes
from gpulab.targets.local.lifecycle import LabFiles, read_json
from gpulab.targets.local.sandbox import Sandbox

_PROGRAMS = {
    (component.name, program.name): program
    for component in COMPONENTS.values()
    for program in component.programs
}
_TOKEN_SECONDS = (365 + MAX_DAYS_AHEAD) * 24 * 3600
_LONGEST_BACKOFF = 5.0

_IDLE = 0.2


def image_key(image: str) -> str:
    """An image's last name and its tag. The registry does not matter to a host process."""
    return image.rpartition("/")[2]


def image_id(record: Obj) -> str:
    """What a pod reports as its `imageID`, by which gpulab tells which program it runs."""
    return f"{record['source']}://{fingerprint(record)}"


def _owner_name(pod: Obj) -> str:
    """The name of the pod's Deployment or DaemonSet."""
    stem = pod["metadata"].get("generateName", name(pod)).rstrip("-")
    return str(stem.removesuffix(f"-{labels(pod).get('pod-template-hash')}"))


class HostPod:
    def __init__(
        self, kube: Kube, files: LabFiles, egress: Egress, clocks: ChildClocks, pod: Obj
    ) -> None:
        self._clocks = clocks
        self._kube, self._files, self._egress, self.pod = kube, files, egress, pod
        self._root = files.pods / uid(pod)
        self._log = _owner_name(pod)
        self.process: subprocess.Popen[bytes] | None = None
        self.container: Container | None = None
        self.ready = False
        self._image_id = ""
        self._probes: list[Probe] = []
        self._written: dict[Path, bytes] = {}
        # A pod that ran before this supervisor did is being restarted.
        self._restarts = restarts(pod) + 1 if dig(pod, "status", "containerStatuses") else 0
        self._crashes = 0
        self._not_before = 0.0
        self._kill_at: float | None = None
        self._waiting: Obj = {}
        self._last_exit: Obj = {}
        self._reported: Obj = {}

    def sync(self, pod: Obj, cluster: Snapshot, changed: bool) -> None:
        """Move the process one step toward what the pod asks, and report on it."""
        self.pod = pod
        if self.process and self.process.poll() is not None:
            self._exited(self.process.returncode)
        if deleting(pod):
            self._stop()
            return
        try:
            if self.process is None and time.monotonic() >= self._not_before:
                self._start(cluster)
            elif self.process and changed:
                self._write_files(cluster)
        except CannotStart as error:
            self._waiting = {"reason": error.reason, "message": str(error)}
        if self.process:
            readiness, liveness = self._probes
            self.ready = readiness.passing()
            if readiness.has_passed and not liveness.passing() and liveness.has_passed:
                self.process.kill()
        self._report()

    def discard(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        if self.container:
            self.container.close()
        shutil.rmtree(self._root, ignore_errors=True)

    def _start(self, cluster: Snapshot) -> None:
        image = self.pod["spec"]["containers"][0]["image"]
        if not (built := read_json(self._files.images).get(image_key(image))):
            message = f"no program was built for {image}; choose versions with --pin"
            raise CannotStart(message, "ErrImageNeverPull")
        built = {"source": "build", **built}  # earlier releases wrote none
        if self._image_id != image_id(built):  # the mount points of another program may be there
            shutil.rmtree(self._root, ignore_errors=True)
            self._image_id, self._written = image_id(built), {}
        program = _PROGRAMS[built["component"], built["program"]]
        form = Sandbox if program.sandboxed else Container
        self.container = container = form(
            self.pod, program, self._root, PortMap(), self._clocks.spawn
        )
        for folder in container.folders():
            folder.mkdir(parents=True, exist_ok=True)
        self._write_files(cluster)
        with self._files.log(self._log).open("ab") as log:
            path, source = Path(built["path"]), built["source"]
            try:
                self.process = container.start(path, source, cluster, self._api_access(), log)
            except LabError as error:  # such as a program for another processor
                if isinstance(error, ApiError | Unreachable):
                    raise
                raise CannotStart(str(error), "RunContainerError") from None
        self._probes = [Probe(container, field) for field in ("readinessProbe", "livenessProbe")]

    def _write_files(self, cluster: Snapshot) -> None:
        files = self.container.files(cluster) if self.container else {}
        # Backwards, so that tls.key is there before tls.crt, which is what controllers wait for.
        for path in sorted(files, reverse=True):
            if self._written.get(path) != files[path]:
                write_private(path, files[path])
        self._written = files

    def _api_access(self) -> ApiAccess:
        home = namespace(self.pod) or "default"
        account = Ref(SERVICE_ACCOUNT, self.pod["spec"]["serviceAccountName"], home)
        # Bound to the pod, as a kubelet's is: that is how a token comes to name a node.
        bound = {"apiVersion": "v1", "kind": "Pod", "name": name(self.pod), "uid": uid(self.pod)}
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS, "boundObjectRef": bound}}
        token = self._kube.call("POST", self._kube.path(account, "token"), request)["status"]
        port, ca = read_json(self._files.status)["port"], self._files.pki / "ca.crt"
        return ApiAccess(port, ca.read_bytes(), token["token"], home, self._egress.reach)

    def _exited(self, code: int) -> None:
        self._crashes = 0 if self._probes[0].has_passed else self._crashes + 1
        self._not_before = time.monotonic() + min(_LONGEST_BACKOFF, 0.25 * 2**self._crashes)
        self._restarts += 1
        self._last_exit = {
            "exitCode": code if code >= 0 else 128 - code,
            "message": self._files.tail(self._log),
        }
        self._waiting = {"reason": "CrashLoopBackOff"}
        self.process, self.ready = None, False
        if self.container:
            self.container.close()

    def _stop(self) -> None:
        self.ready = False
        if self.process is None:
            self._kube.delete(Ref.of(self.pod), grace=0)
        elif self._kill_at is None:
            self.process.terminate()
            self._kill_at = time.monotonic() + timeouts.STOP
        elif time.monotonic() > self._kill_at:
            self.process.kill()

    def _report(self) -> None:
        spec = self.pod["spec"]["containers"][0]
        container = {
            "name": spec["name"],
            "image": spec["image"],
            "imageID": self._image_id,
            "ready": self.ready,
            "restartCount": self._restarts,
            "state": {"running": {}} if self.process else {"waiting": self._waiting},
            "lastState": {"terminated": self._last_exit} if self._last_exit else {},
        }
        holds = {"PodScheduled": True, "Initialized": True}
        holds |= {"ContainersReady": self.ready, "Ready": self.ready}
        conditions = [{"type": type_, "status": str(value)} for type_, value in holds.items()]
        status = {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}
        if status != self._reported:
            self._kube.patch(Ref.of(self.pod), {"status": status}, "status")
            self._reported = status


class HostNode:
    def __init__(self, kube: Kube, files: LabFiles, egress: Egress, clocks: ChildClocks) -> None:
        self._kube, self._files, self._egress, self._clocks = kube, files, egress, clocks
        self._watches = WatchCache(kube)
        self._watches.watch(NAMESPACE)
        self._seen = -1
        self.pods: dict[str, HostPod] = {}

    def wait(self) -> None:
        """Block until the cluster changes, or a pod is due to be checked."""
        starting = any(not pod.ready for pod in self.pods.values())
        self._watches.wait(self._seen, timeouts.POLL if starting else _IDLE)

    def sync(self) -> None:
        for found in self._watches.objects()[NAMESPACE]:
            if HOST_LABEL in labels(found):
                for kind in (POD, SERVICE, CONFIG_MAP):
                    self._watches.watch(kind, name(found))
                self._watches.watch(SECRET, name(found), fields="type!=helm.sh/release.v1")
        changed, self._seen = self._seen != self._watches.version, self._watches.version
        cluster = Snapshot(self._watches.objects())
        for gone in self.pods.keys() - map(uid, cluster.all(POD)):
            self.pods.pop(gone).discard()
        for pod in cluster.all(POD):
            try:
                self._sync_pod(pod, cluster, changed)
            except ApiError as error:  # the pod has moved on; the next round sees how
                logging.warning("%s: %s", name(pod), error)
        self._egress.routes = self._routes(cluster)

    def _sync_pod(self, pod: Obj, cluster: Snapshot, changed: bool) -> None:
        node = pod["spec"].get("nodeName")
        steered = HOST_LABEL in pod["spec"].get("nodeSelector", {})
        if node is None and steered and not deleting(pod):
            binding = {"metadata": {"name": name(pod)}, "target": {"name": HOST_NODE}}
            self._kube.send("POST", self._kube.path(Ref.of(pod), "binding"), binding)
        elif node:  # this machine also stands in for a worker that has a node agent's pod
            if uid(pod) not in self.pods:
                self.pods[uid(pod)] = HostPod(
                    self._kube, self._files, self._egress, self._clocks, pod
                )
            self.pods[uid(pod)].sync(pod, cluster, changed)

    def _routes(self, cluster: Snapshot) -> Routes:
        routes: dict[str, Callable[[], socket.socket]] = {}
        for service, host in product(cluster.all(SERVICE), self.pods.values()):
            spec, home = service["spec"], namespace(service)
            near = namespace(host.pod) == home and "selector" in spec
            if host.ready and host.container and near and matches(host.pod, spec["selector"]):
                names = spec["clusterIP"], f"{name(service)}.{home}.svc"
                for port, at in product(spec.get("ports", []), names):
                    if backend := host.container.port(port["targetPort"]):
                        routes[f"{at}:{port['port']}"] = partial(host.container.dial, backend)
        return routes
