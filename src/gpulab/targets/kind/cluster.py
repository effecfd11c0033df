"""A lab's kind cluster: its configuration, and how to tell it from anyone else's."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from docker.models.containers import Container

from gpulab.model.documents import Obj, read_versioned
from gpulab.model.errors import InputError, LabError, last_lines
from gpulab.model.paths import DATA, write_private
from gpulab.model.spec import LabSpec
from gpulab.model.stored import Damaged, read_stored, write_stored
from gpulab.model.values import fingerprint, merge
from gpulab.targets.kind import engine
from gpulab.tools.go import Module
from gpulab.tools.processes import CommandFailed, run

KIND = Module("kind", "sigs.k8s.io/kind", {"kind": ""}, minutes=1)
_DIGESTS = DATA / "cluster" / "locks" / "images.yaml"
_HOSTS = "/etc/containerd/certs.d"

_ALONE_AND_QUICK = {"leader-elect": "false", "kube-api-qps": "500", "kube-api-burst": "1000"}
_CONTROL_PLANE = {
    "kind": "ClusterConfiguration",
    # Steer the pods of a controller's namespace to the control plane, as on `local`.
    "apiServer": {
        "extraArgs": {
            "enable-admission-plugins": "NodeRestriction,PodNodeSelector,PodTolerationRestriction"
        }
    },
    # A lease that a busy laptop fails to renew would restart them in the middle of a run.
    "controllerManager": {"extraArgs": _ALONE_AND_QUICK},
    "scheduler": {"extraArgs": _ALONE_AND_QUICK},
}
# Controllers write their own certificate to a Secret, then wait for it to appear in their pod.
_KUBELET = {"kind": "KubeletConfiguration", "syncFrequency": "5s"}


@dataclass(frozen=True)
class Cluster:
    lab: LabSpec

    @property
    def name(self) -> str:
        return f"gpulab-{self.lab.name}"

    @property
    def mirror(self) -> str | None:
        return self.lab.image_mirror

    @property
    def node_image(self) -> str:
        if chosen := self.lab.settings.get("node_image"):
            return str(chosen)
        tag = f"kindest/node:v{self.lab.pin('kubernetes')}"
        digest = read_versioned(_DIGESTS, 1, ["images"]).body["images"].get(tag)
        return engine.mirrored(f"{tag}@{digest}" if digest else tag, self.mirror)

    @property
    def _mark(self) -> str:
        """kind cannot label its containers, so a mount point says which lab made them."""
        return f"/gpulab/{fingerprint(self.lab.folder)}"

    @property
    def _receipt(self) -> Path:
        """The configuration, written once kind has made all of the cluster from it."""
        return self.lab.folder / "kind.json"

    def config(self) -> Obj:
        mounts = [{"hostPath": "/dev/null", "containerPath": self._mark, "readOnly": True}]
        if self.mirror:
            hosts = str(self.lab.folder / "registries")
            mounts.append({"hostPath": hosts, "containerPath": _HOSTS, "readOnly": True})

        def node(role: str, kind: str, name: str) -> Obj:
            named = yaml.safe_dump({"kind": kind, "nodeRegistration": {"name": name}})
            common = {"image": self.node_image, "extraMounts": mounts}
            return {"role": role, **common, "kubeadmConfigPatches": [named]}

        workers = range(1, self.lab.shape.nodes + 1)
        config: Obj = {
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "nodes": [node("control-plane", "InitConfiguration", "control-plane")]
            + [node("worker", "JoinConfiguration", f"node-{number}") for number in workers],
            "kubeadmConfigPatches": [yaml.safe_dump(each) for each in (_CONTROL_PLANE, _KUBELET)],
            "containerdConfigPatches": [
                f'[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{_HOSTS}"'
            ],
        }
        patches = self.lab.settings.get("kind_patches") or {}
        if "nodes" in patches:
            raise self.lab.error("kind_patches cannot set nodes; the shape does")
        added = {
            key: config[key] + value
            for key, value in patches.items()
            if isinstance(value, list) and isinstance(config.get(key), list)
        }
        return merge(config, patches, added)

    def containers(self) -> list[Container]:
        """Its node containers. A cluster of this name that is not the lab's is an error."""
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
            return read_stored(self._receipt, 1, lambda body: dict(body["config"]), "")
        except (FileNotFoundError, Damaged):
            return None

    def create(self) -> None:
        self._receipt.unlink(missing_ok=True)
        engine.remove(self.containers())
        self.lab.kubeconfig.unlink(missing_ok=True)
        Path(f"{self.lab.kubeconfig}.lock").unlink(missing_ok=True)  # a killed kind leaves it
        self._kind("create", "cluster", "--config=-", stdin=json.dumps(self.config()))
        write_stored(self._receipt, 1, {"config": self.config()})

    def write_kubeconfig(self) -> None:
        write_private(self.lab.kubeconfig, self._kind("get", "kubeconfig"))

    def _kind(self, *arguments: str, stdin: str = "") -> bytes:
        command = [str(KIND.entry(self.lab).program("kind")), *arguments, f"--name={self.name}"]
        env = {"KUBECONFIG": str(self.lab.kubeconfig), "KIND_EXPERIMENTAL_PROVIDER": "docker"}
        try:
            return run(command, os.environ | env, stdin=stdin.encode())
        except CommandFailed as error:
            write_private(log := self.lab.folder / "logs" / "kind.log", error.output)
            message = f"`kind {' '.join(arguments[:2])}` failed:\n{last_lines(error.output)}"
            if "Creating cluster" not in error.output and self.lab.settings.get("kind_patches"):
                raise self.lab.error(f"{message}\n  mend kind_patches") from None
            raise LabError(f"{message}\n  the whole log is in {log}") from None
