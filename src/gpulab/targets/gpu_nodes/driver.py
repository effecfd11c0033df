"""Upgrading the NVIDIA driver on a host, with its node out of service meanwhile."""

import time
from collections.abc import Iterator
from shlex import quote

from pyinfra.operations import apt

from gpulab.artifacts import kubernetes
from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.documents import dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true
from gpulab.operations import nvidia_driver
from gpulab.provision.operation import Change
from gpulab.spec.hosts import DriverUpgrade
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.support.processes import run
from gpulab.support.versions import at_least
from gpulab.support.waiting import wait_for
from gpulab.targets.gpu_nodes.facts import REBOOTING
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host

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


def is_due(fleet: Fleet, host: Host) -> bool:
    if fleet.driver() != "host":
        return False
    return not at_least(_loaded_version(fleet, host), fleet.spec.pin("driver"))


def _loaded_version(fleet: Fleet, host: Host) -> str | None:
    return fleet.facts(host).driver["version"]


def upgraded(fleet: Fleet, host: Host, approve: Approve) -> Iterator[Change]:
    if is_due(fleet, host):
        versions = f"{_loaded_version(fleet, host) or 'none'} to {fleet.spec.pin('driver')}"
        doing = f"{host.name}: upgrade its driver from {versions}, and reboot it"
        yield Change(doing, _upgrade, fleet, host, approve)
    yield Change(f"{host.name}: return it to service", _return_to_service, fleet, host)


def _upgrade(fleet: Fleet, host: Host, approve: Approve) -> None:
    """Drain, install, reboot, and see the new driver loaded. Nothing starts without consent."""
    spec, node, in_cluster = fleet.spec, fleet.node(host), _in_cluster(fleet, host)
    wanted = spec.pin("driver")
    plan = [f"Evict the pods of {node.name}"] if in_cluster else []
    plan += [f"Install driver {wanted} on {host.name}", f"Reboot {host.name}"]
    if not spec.settings.get("reboot") and not approve(plan):
        message = f"{host.name} needs a reboot for driver {wanted}, and that was not approved; "
        message += 'pass --yes, or set "reboot": True in the inventory'
        if loaded := _loaded_version(fleet, host):
            message += f'. To keep its driver, set "stack": "older" and pin driver at {loaded}'
        raise InputError(message)
    pinning = quote(f"nvidia-driver-pinning-{wanted}")
    missing = "add NVIDIA's CUDA repository to apt there (its package cuda-keyring does that)"
    look = f"apt-cache show {pinning} || {{ echo {quote(missing)}; exit 1; }}"
    host.apply(f"find driver {wanted}", [*apt.update._inner(), look])
    resumed = fleet.upgrading() is host
    fleet.store_upgrade(DriverUpgrade(host.name))
    if in_cluster:
        await_api(spec)
        try:
            drain(spec, node.name)
        except LabError:
            if not resumed:  # so its driver is untouched
                uncordon(connect(spec.kubeconfig), node.name)
                fleet.store_upgrade(None)
            raise
    host.apply(f"install driver {wanted}", nvidia_driver._inner(wanted))
    fleet.store_upgrade(DriverUpgrade(host.name, rebooted_at=time.time()))
    # Not `server.reboot`, whose wait a later run could not take up.
    soon = "systemd-run --on-active=1 --timer-property=AccuracySec=1ms"
    host.apply("reboot", [f"{soon} systemctl reboot && touch {REBOOTING}"])
    fleet.await_reboot()
    loaded = _loaded_version(fleet, host)
    if not at_least(loaded, wanted):
        raise LabError(f"{host.name} came back with driver {loaded or 'unknown'}, not {wanted}")


def _return_to_service(fleet: Fleet, host: Host) -> None:
    """End a host's upgrade: uncordon its node once the restarted kubelet is Ready."""
    if _in_cluster(fleet, host):
        await_api(fleet.spec)
        kube, name = connect(fleet.spec.kubeconfig), fleet.node(host).name
        await_ready(kube, name, fleet.facts(host).boot)
        uncordon(kube, name)
        # The GPU Operator's own readiness covers the last, once any fault in it is repaired.
        if any(is_due(fleet, other) for other in fleet.hosts):
            await_gpus(kube, name, fleet.spec.pin("driver"))
    fleet.store_upgrade(None)


def await_restart(fleet: Fleet) -> None:
    """If an upgrade was cut off, wait for its host's reboot, and for the API server."""
    if host := fleet.upgrading():
        fleet.await_reboot()
        if _in_cluster(fleet, host):
            await_api(fleet.spec)


def _in_cluster(fleet: Fleet, host: Host) -> bool:
    return all(map(fleet.is_joined, (host, fleet.hosts[0]))) and fleet.spec.kubeconfig.exists()
