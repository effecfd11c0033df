"""Taking a node out of service, and seeing it back in."""

from gpulab import timeouts
from gpulab.artifacts import kubernetes
from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.documents import dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true
from gpulab.processes import run
from gpulab.spec.lab import LabSpec
from gpulab.waiting import wait_for

#: On a node that gpulab cordoned, so that it is uncordoned even after a crash.
CORDONED = "gpulab.dev/cordoned"


def await_api(spec: LabSpec) -> None:
    wait_for("the API server", connect(spec.kubeconfig).not_ready_reason, timeouts.CLUSTER)


def drain(spec: LabSpec, name: str) -> None:
    """Cordon and drain a node. Fails if a pod has no controller that would recreate it."""
    kube, node = connect(spec.kubeconfig), Ref(NODE, name)
    if not dig(kube.get(node), "spec", "unschedulable"):  # an admin's cordon is theirs to lift
        cordon = {"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": True}}
        kube.patch(node, cordon)
    kubectl = kubernetes.kubectl(spec)
    options = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeouts.REBOOT:.0f}s"]
    env = {"KUBECONFIG": str(spec.kubeconfig), "HOME": str(spec.folder)}
    run([kubectl, "drain", name, *options], env)


def uncordon(kube: Kube, name: str) -> None:
    """Lift gpulab's own cordon, if the node has one."""
    node = Ref(NODE, name)
    found = kube.get(node)
    if found and CORDONED in annotations_of(found):
        opened = {"metadata": {"annotations": {CORDONED: None}}, "spec": {"unschedulable": None}}
        kube.patch(node, opened)


def await_ready(kube: Kube, name: str, boot: str | None = None) -> None:
    """Wait until a node is Ready, and has reported the boot ID `boot` if that is given.

    The boot ID matters because a node goes on saying Ready through a short reboot.
    """

    def unready() -> str | None:
        node = kube.get(Ref(NODE, name)) or {}
        if boot and dig(node, "status", "nodeInfo", "bootID") != boot:
            return "its kubelet has not reported since the reboot"
        return None if is_true(node, "Ready") else "it is not Ready"

    wait_for(name, unready, timeouts.COMPONENT)


def await_gpus(kube: Kube, name: str, driver: str) -> None:
    """Wait until the GPU Operator, if there is one, offers the node's GPUs on this driver."""

    def not_offered() -> str | None:
        node = kube.get(Ref(NODE, name))
        return gpu_stack.node_problem([node] if node else [], driver, exactly=False)

    if gpu_stack.find_policy(kube):
        wait_for(f"the GPUs of {name}", not_offered, timeouts.REBOOT)
