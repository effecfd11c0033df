"""A minimal kubelet, for the one node that is this machine.

Controllers' Deployments are left to the real controller manager. Their pods are bound here and run
as host processes, so scaling, rolling out and deleting a pod mean what they mean on any cluster.
"""

import logging
import socket
from collections.abc import Callable
from functools import partial
from itertools import product

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.hardware.fake_node import HOST_LABEL, HOST_NODE
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import (
    CONFIG_MAP,
    NAMESPACE,
    POD,
    SECRET,
    SERVICE,
    Ref,
    deleting,
    labels,
    matches,
    name,
    namespace,
    uid,
)
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.snapshot import Snapshot
from gpulab.targets.local.egress import Egress, Routes
from gpulab.targets.local.layout import LabFiles
from gpulab.targets.local.pod import HostPod

_IDLE = 0.2


class HostNode:
    def __init__(self, kube: Kube, files: LabFiles, egress: Egress) -> None:
        self._kube, self._files, self._egress = kube, files, egress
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
                self.pods[uid(pod)] = HostPod(self._kube, self._files, self._egress, pod)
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
