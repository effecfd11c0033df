"""Upgrading the NVIDIA driver that is installed on a host, from NVIDIA's apt repository."""

import time
from shlex import quote

from gpulab.errors import InputError, LabError
from gpulab.kube.client import connect
from gpulab.spec.request import Approve
from gpulab.targets.gpu_nodes import nodes, steps
from gpulab.targets.gpu_nodes.facts import REBOOTING
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.targets.gpu_nodes.state import DriverUpgrade
from gpulab.versions import at_least


def upgrade(fleet: Fleet, host: Host, approve: Approve) -> None:
    """Drain, install, reboot, and see the new driver loaded. Nothing starts without consent."""
    spec, node, in_cluster = fleet.spec, fleet.node(host), _in_cluster(fleet, host)
    wanted = spec.pin("driver")
    plan = [f"Evict the pods of {node.name}"] if in_cluster else []
    plan += [f"Install driver {wanted} on {host.name}", f"Reboot {host.name}"]
    if not spec.settings.get("reboot") and not approve(plan):
        raise InputError(
            f"{host.name} needs a reboot for driver {wanted}, and that was not approved; "
            'pass --yes, or set "reboot": True in the inventory'
        )
    pinning = quote(f"nvidia-driver-pinning-{wanted}")
    missing = "add NVIDIA's CUDA repository to apt there (its package cuda-keyring does that)"
    look = f"apt-get update -q; apt-cache show {pinning} || {{ echo {quote(missing)}; exit 1; }}"
    host.run(f"find driver {wanted}", f"{steps.LOCK}\n{look}")
    resumed = fleet.upgrading() is host
    fleet.store_upgrade(DriverUpgrade(host.name))
    if in_cluster:
        nodes.await_api(spec)
        try:
            nodes.drain(spec, node.name)
        except LabError:
            if not resumed:  # so its driver is untouched
                nodes.uncordon(connect(spec.kubeconfig), node.name)
                fleet.store_upgrade(None)
            raise
    host.run(f"install driver {wanted}", _install_script(pinning, fleet.facts(host).nvswitch))
    fleet.store_upgrade(DriverUpgrade(host.name, rebooted_at=time.time()))
    soon = "systemd-run --on-active=1 --timer-property=AccuracySec=1ms"
    host.run("reboot", f"{soon} systemctl reboot; touch {REBOOTING}")
    fleet.await_reboot()
    if not at_least(loaded := fleet.facts(host).driver, wanted):
        raise LabError(f"{host.name} came back with driver {loaded or 'unknown'}, not {wanted}")


def return_to_service(fleet: Fleet, host: Host, *, await_gpus: bool) -> None:
    """End a host's upgrade: uncordon its node once the restarted kubelet is Ready."""
    if _in_cluster(fleet, host):
        nodes.await_api(fleet.spec)
        kube, name = connect(fleet.spec.kubeconfig), fleet.node(host).name
        nodes.await_ready(kube, name, fleet.facts(host).boot)
        nodes.uncordon(kube, name)
        if await_gpus:
            nodes.await_gpus(kube, name, fleet.spec.pin("driver"))
    fleet.store_upgrade(None)


def await_restart(fleet: Fleet) -> None:
    """If an upgrade was cut off, wait for its host's reboot, and for the API server."""
    if host := fleet.upgrading():
        fleet.await_reboot()
        if _in_cluster(fleet, host):
            nodes.await_api(fleet.spec)


def _in_cluster(fleet: Fleet, host: Host) -> bool:
    return all(map(fleet.is_joined, (host, fleet.hosts[0]))) and fleet.spec.kubeconfig.exists()


def _install_script(pinning: str, nvswitch: bool) -> str:
    packages = "nvidia-open nvidia-fabricmanager" if nvswitch else "nvidia-open"
    # Driver packages carry no branch in their names: a pinning package picks it, one at a time.
    return f"""{steps.LOCK}
        export DEBIAN_FRONTEND=noninteractive; dpkg --configure -a
        dpkg-query -W -f '${{Package}}\\n' 'nvidia-driver-pinning-*' 2> /dev/null |
          grep -vxF {pinning} | xargs -r apt-get purge -qy
        apt-get install -qy {pinning}
        headers=linux-headers-$(uname -r); apt-cache show $headers > /dev/null 2>&1 || headers=
        apt-get install -qy $headers {packages}"""
