"""A lab's kind cluster: its configuration, whether it works, and when it must be made again."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from docker.models.containers import Container

from gpulab.artifacts.go import Module
from gpulab.documents import Obj, dig, read_versioned
from gpulab.documents.stored import Damaged, read_stored, write_stored
from gpulab.kube.client import ApiError, Unreachable, connect
from gpulab.kube.objects import NODE, POD, Kind, is_true, labels, name
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.spec.values import fingerprint, merge
from gpulab.support.errors import InputError, LabError, last_lines
from gpulab.support.paths import DATA, write_private
from gpulab.support.processes import CommandFailed, run
from gpulab.targets.kind import engine

KIND = Module("kind", "sigs.k8s.io/kind", {"kind": ""}, minutes=1)
_DIGESTS = DATA / "cluster" / "locks" / "images.yaml"
_HOSTS = "/etc/containerd/certs.d"

_CONTROLLER_FLAGS = {"leader-elect": "false", "kube-api-qps": "500", "kube-api-burst": "1000"}
_CONTROL_PLANE = {
    "kind": "ClusterConfiguration",
    # Steer the pods of a controller's namespace to the control plane, as on `local`.
    "apiServer": {
        "extraArgs": {
            "enable-admission-plugins": "NodeRestriction,PodNodeSelector,PodTolerationRestriction"
        }
    },
    # A lease that a busy laptop fails to renew would restart them in the middle of a run.
    "controllerManager": {"extraArgs": _CONTROLLER_FLAGS},
    "scheduler": {"extraArgs": _CONTROLLER_FLAGS},
}
# Controllers write their own certificate to a Secret, then wait for it to appear in their pod.
_KUBELET = {"kind": "KubeletConfiguration", "syncFrequency": "5s"}

_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_SERVERS = 4  # etcd, the API server, the controller manager and the scheduler

_CHANGED = "its shape or settings changed"


def _config(stored: Obj) -> Obj:
    return dict(stored["config"] or {})


@dataclass(frozen=True)
class Cluster:
    spec: LabSpec

    @property
    def name(self) -> str:
        return f"gpulab-{self.spec.name}"

    @property
    def node_image(self) -> str:
        if chosen := self.spec.settings.get("node_image"):
            return str(chosen)
        tag = f"kindest/node:v{self.spec.pin('kubernetes')}"
        digest = read_versioned(_DIGESTS, 1, ["images"]).body["images"].get(tag)
        return engine.mirrored(f"{tag}@{digest}" if digest else tag, self.spec.image_mirror)

    @property
    def _mark(self) -> str:
        """A mount point that says which lab made a container, as kind cannot set labels."""
        return f"/gpulab/{fingerprint(self.spec.folder)}"

    @property
    def _config_file(self) -> Path:
        """The file that holds the configuration once kind has made the whole cluster."""
        return self.spec.folder / "kind.json"

    def config(self) -> Obj:
        mounts = [{"hostPath": "/dev/null", "containerPath": self._mark, "readOnly": True}]
        if self.spec.image_mirror:
            hosts = str(self.spec.folder / "registries")
            mounts.append({"hostPath": hosts, "containerPath": _HOSTS, "readOnly": True})

        def node(role: str, kind: str, name: str) -> Obj:
            named = yaml.safe_dump({"kind": kind, "nodeRegistration": {"name": name}})
            common = {"image": self.node_image, "extraMounts": mounts}
            return {"role": role, **common, "kubeadmConfigPatches": [named]}

        workers = self.spec.shape.fake_nodes()
        config: Obj = {
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "nodes": [node("control-plane", "InitConfiguration", "control-plane")]
            + [node("worker", "JoinConfiguration", worker.name) for worker in workers],
            "kubeadmConfigPatches": [yaml.safe_dump(part) for part in (_CONTROL_PLANE, _KUBELET)],
            "containerdConfigPatches": [
                f'[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{_HOSTS}"'
            ],
        }
        patches = self.spec.settings.get("kind_patches") or {}
        if "nodes" in patches:
            raise self.spec.error("kind_patches cannot set nodes; set them in the shape")
        added = {
            key: config[key] + value
            for key, value in patches.items()
            if isinstance(value, list) and isinstance(config.get(key), list)
        }
        return merge(config, patches, added)

    def containers(self) -> list[Container]:
        """The cluster's node containers. Raises if a cluster of this name is not the lab's."""
        found = engine.nodes(self.name)
        if found != self.ours(found):
            raise InputError(
                f"a kind cluster named {self.name} exists, and this lab did not make it; "
                "pick another --name"
            )
        return found

    def ours(self, containers: Sequence[Container]) -> list[Container]:
        return [
            container
            for container in containers
            if any(mount["Destination"] == self._mark for mount in container.attrs["Mounts"])
        ]

    def made_from(self) -> Obj | None:
        """The configuration of the cluster that kind last finished making, if it did."""
        try:
            return read_stored(self._config_file, 1, _config, "") or None
        except (FileNotFoundError, Damaged):
            return None

    def create(self) -> None:
        # Even for a half-made cluster, this file shows that the lab runs on kind.
        write_stored(self._config_file, 1, {"config": None})
        engine.remove(self.containers())
        self.spec.kubeconfig.unlink(missing_ok=True)
        Path(f"{self.spec.kubeconfig}.lock").unlink(missing_ok=True)  # a killed kind leaves it
        self._kind("create", "cluster", "--config=-", stdin=json.dumps(self.config()))
        write_stored(self._config_file, 1, {"config": self.config()})

    def write_kubeconfig(self) -> None:
        write_private(self.spec.kubeconfig, self._kind("get", "kubeconfig"))

    def _kind(self, *arguments: str, stdin: str = "") -> bytes:
        command = [str(KIND.entry(self.spec).program("kind")), *arguments, f"--name={self.name}"]
        env = {"KUBECONFIG": str(self.spec.kubeconfig), "KIND_EXPERIMENTAL_PROVIDER": "docker"}
        try:
            return run(command, os.environ | env, stdin=stdin.encode())
        except CommandFailed as error:
            log = self.spec.folder / "logs" / "kind.log"
            write_private(log, error.output)
            message = f"`kind {' '.join(arguments[:2])}` failed:\n{last_lines(error.output)}"
            if "Creating cluster" not in error.output and self.spec.settings.get("kind_patches"):
                raise self.spec.error(f"{message}\n  fix kind_patches") from None
            raise LabError(f"{message}\n  the whole log is in {log}") from None


def stopped_reason(containers: Sequence[Container]) -> str | None:
    return next((f"{c.name} is {c.status}" for c in containers if c.status != "running"), None)


def not_ready_reason(spec: LabSpec, containers: Sequence[Container]) -> str | None:
    """Why the cluster cannot be used yet, if it cannot."""
    if why := stopped_reason(containers):
        return why
    try:
        kube = connect(spec.kubeconfig)
        if why := kube.not_ready_reason():
            return why
        nodes = {name(node): node for node in kube.items(NODE)}
        leases = {name(lease): lease for lease in kube.items(_LEASE, "kube-node-lease")}
        pods = kube.items(POD, "kube-system")
    except (Unreachable, ApiError) as error:
        return str(error)
    workers = [node.name for node in spec.shape.fake_nodes()]
    for container in containers:
        node, started = _node_name(container, workers), container.attrs["State"]["StartedAt"]
        # A node that restarted still shows its earlier Ready condition, for up to a minute.
        if dig(leases.get(node), "spec", "renewTime", default="") < started:
            return f"{node} has not reported since it started"
        if node not in nodes or not is_true(nodes[node], "Ready"):
            return f"{node} is not Ready"
        for taint in nodes[node]["spec"].get("taints", []):
            if taint["key"] in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
                return f"{node} is still tainted {taint['key']}"
    servers = [pod for pod in pods if labels(pod).get("tier") == "control-plane"]
    if sum(is_true(pod, "Ready") for pod in servers) < _SERVERS:
        return "the control plane's pods are not all Ready"
    return None


def _node_name(container: Container, workers: Sequence[str]) -> str:
    """kind calls its containers worker, worker2 and so on, in the order of the shape's nodes."""
    if container.labels["io.x-k8s.kind.role"] != "worker":
        return "control-plane"
    return workers[int(str(container.name).rpartition("-worker")[2] or 1) - 1]


def remake_reason(kind: Cluster, nodes: int) -> str | None:
    """Why the lab needs a new cluster, if it does, given how many node containers it has."""
    if not nodes:
        return "there is none"
    if (made_from := kind.made_from()) is None or nodes != len(made_from["nodes"]):
        return "the last one is not whole"
    return None if made_from == kind.config() else _CHANGED


def is_remake_approved(request: ConvergeRequest, nodes: int) -> bool:
    """Whether a cluster is to be replaced. Raises if it would have to be, and may not."""
    spec, kind = request.spec, Cluster(request.spec)
    if not nodes or not (why := remake_reason(kind, nodes)):
        return False
    resized_by_default = nodes != spec.shape.nodes + 1 and not spec.choices.shape
    if why == _CHANGED and (resized_by_default or not request.may_remake):
        raise InputError(
            f"lab '{spec.name}' was made with another shape ({nodes - 1} workers) or "
            "other settings. Repeat those options, pick another --name, or delete and recreate "
            f"its cluster with `gpulab up --shape {spec.shape.name}`"
        )
    plan = f"Delete kind cluster {kind.name}, with all that is in it, and make it again: {why}"
    if not request.approve([plan]):
        raise InputError(
            f"kind cluster {kind.name} stays as it is, since a new one was not approved; "
            "in a script, run `gpulab up --yes`"
        )
    return True
