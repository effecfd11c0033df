"""A stand-in for the GPU Operator: all that there is of the GPU side on the rig's hosts.

It writes the ClusterPolicy's status, each node's GPU labels and devices, the RuntimeClass, and the
annotation by which KAI's reservation pod names its GPU. It proves nothing about the real operator.
"""

import shutil
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from gpulab.components.gpu_operator.observe import CLUSTER_POLICY
from gpulab.documents import dig
from gpulab.hardware.shape import GPU
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, POD, Kind, Ref, annotations_of, labels, name, new, phase
from gpulab.spec.lab import default_pins
from gpulab.support.errors import LabError
from rig import node_image
from rig.archives import image, layer

POLICY = Ref(CLUSTER_POLICY, "cluster-policy")
VERSIONS = (default_pins()["older-gpu-operator"], default_pins()["gpu-operator"])
DRIVER = "nvidia.com/cuda.driver-version.full"
UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
_CHART = Path(__file__).parents[1] / "lab" / "stand_in_chart"
_RUNTIME = Ref(Kind("node.k8s.io/v1", "RuntimeClass"), "nvidia")
_RESERVED = "run.ai/reserve_for_gpu_index"
#: How long a node's GPUs take to come back after a reboot, or with a new driver.
_STARTUP = 8


def charts(folder):
    for version in VERSIONS:
        shutil.copytree(_CHART, chart := folder / f"gpu-operator-{version}")
        with (chart / "Chart.yaml").open("a") as about:
            about.write(f"appVersion: {version}\n")


def idle_image(tag):
    """For a pod that would talk to a GPU. It does nothing, and ends when it is told to."""
    command = ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]
    return image(tag, layer(node_image.busybox()), Entrypoint=command)


@contextmanager
def repeating(work):
    """Call `work` in the background, through the times at which the API server is away."""
    done = threading.Event()

    def repeat():
        while not done.wait(0.5):
            with suppress(LabError):
                work()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Operator:
    def __init__(self, kubeconfig, machines):
        self.kubeconfig, self.machines = kubeconfig, {each.name: each for each in machines}
        #: For each node: its boot ID, the driver that it has loaded, and when its GPUs work.
        self._seen = {}

    def look_again(self):
        """For a test that changed a host's driver without a reboot."""
        self._seen = {}

    def reconcile(self):
        kube = connect(self.kubeconfig)
        if (policy := kube.get(POLICY)) is None:
            return
        if kube.get(_RUNTIME) is None:
            kube.create(new(_RUNTIME, handler="runc"))
        nodes, driver = kube.items(NODE), policy["spec"]["driver"]
        working = [self._offer_gpus(kube, node) for node in nodes]
        if driver["enabled"]:
            working.append(self._roll_out(kube, nodes, driver["version"]))
        state = "ready" if all(working) else "notReady"
        if dig(policy, "status", "state") != state:
            kube.patch(POLICY, {"status": {"state": state}}, "status")
        for pod in kube.items(POD, "kai-resource-reservation"):
            if phase(pod) == "Running" and _RESERVED not in annotations_of(pod):
                device = {_RESERVED: f"GPU-{pod['metadata']['uid']}"}
                kube.patch(Ref.of(pod), {"metadata": {"annotations": device}})

    def _loaded(self, node):
        """The node's driver, once its GPUs work."""
        boot, seen = dig(node, "status", "nodeInfo", "bootID"), self._seen
        if name(node) not in seen or seen[name(node)][0] != boot:
            said = self.machines[name(node)].exec_run("cat /run/rig-driver").output
            seen[name(node)] = boot, said.decode().strip(), time.monotonic() + _STARTUP
        _, driver, works_at = seen[name(node)]
        return driver if time.monotonic() > works_at else None

    def _offer_gpus(self, kube, node):
        """The device plugin's and the feature discovery's part."""
        driver = self._loaded(node)
        offer = {GPU: "8" if driver else "0"}
        if dig(node, "status", "allocatable", GPU) != offer[GPU]:
            status = {"capacity": offer, "allocatable": offer}
            kube.patch(Ref.of(node), {"status": status}, "status")
        found = {"nvidia.com/gpu.present": "true"}
        if driver:
            found[DRIVER] = driver
            found["nvidia.com/cuda.runtime-version.full"] = "13.4" if driver >= "6" else "13.0"
            found |= {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.memory": "81559"}
        if not found.items() <= labels(node).items():
            kube.patch(Ref.of(node), {"metadata": {"labels": found}})
        return bool(driver)

    def _roll_out(self, kube, nodes, version):
        """One step of giving each node that driver, in turn. Returns whether all have it."""
        for node in nodes:
            if (loaded := self._loaded(node)) is None:
                return False
            if loaded != version:
                _mark(kube, node, "pod-restart-required", cordoned=True)
                self.machines[name(node)].exec_run(["/rig/driver-container", version])
                self._seen.pop(name(node), None)
                return False
            if labels(node).get(UPGRADE) == "pod-restart-required":
                _mark(kube, node, "upgrade-done", cordoned=None)
                return False
        return True


def _mark(kube, node, state, cordoned):
    edit = {"metadata": {"labels": {UPGRADE: state}}, "spec": {"unschedulable": cordoned}}
    kube.patch(Ref.of(node), edit)
