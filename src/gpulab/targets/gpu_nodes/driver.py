"""Upgrading the NVIDIA driver that is installed on a host, from NVIDIA's apt repository."""

from shlex import quote

from gpulab import timeouts
from gpulab.artifacts import conda
from gpulab.documents import dig
from gpulab.errors import InputError, LabError
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, Ref
from gpulab.processes import run
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets.gpu_nodes import facts
from gpulab.targets.gpu_nodes.hosts import Host, Unconnected
from gpulab.targets.gpu_nodes.kubeadm import ClusterHost
from gpulab.versions import at_least
from gpulab.waiting import wait_for

#: On a node that gpulab cordoned, so that it is uncordoned even after a crash.
CORDONED = "gpulab.dev/cordoned"


def upgrade(spec: LabSpec, node: ClusterHost, approve: Approve, *, in_cluster: bool) -> None:
    """Drain, install, reboot, and see the new driver loaded. Nothing starts without consent."""
    host, wanted = node.host, spec.pin("driver")
    before = facts.read(host)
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
    host.run(f"find driver {wanted}", look)
    if in_cluster:
        _drain(spec, node.name)
    packages = "nvidia-open nvidia-fabricmanager" if before.nvswitch else "nvidia-open"
    # Driver packages carry no branch in their names: a pinning package picks it, one at a time.
    host.run(
        f"install driver {wanted}",
        f"""export DEBIAN_FRONTEND=noninteractive; dpkg --configure -a
        dpkg-query -W -f '${{Package}}\\n' 'nvidia-driver-pinning-*' 2> /dev/null |
          grep -vxF {pinning} | xargs -r apt-get purge -qy
        apt-get install -qy {pinning}
        headers=linux-headers-$(uname -r); apt-cache show $headers > /dev/null 2>&1 || headers=
        apt-get install -qy $headers {packages}""",
    )
    _reboot(host, before.boot)
    if not at_least(loaded := facts.read(host).driver, wanted):
        raise LabError(f"{host.name} came back with driver {loaded or 'unknown'}, not {wanted}")


def _drain(spec: LabSpec, name: str) -> None:
    kube, node = connect(spec.kubeconfig), Ref(NODE, name)
    if not dig(kube.get(node), "spec", "unschedulable"):  # an admin's cordon is theirs to lift
        kube.patch(node, {"metadata": {"annotations": {CORDONED: "true"}}})
    kubectl = conda.KUBECTL.entry(spec).ensured("kubectl")
    options = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeouts.REBOOT:.0f}s"]
    env = {"KUBECONFIG": str(spec.kubeconfig), "HOME": str(spec.folder)}
    run([kubectl, "drain", name, *options], env)


def _reboot(host: Host, boot: str | None) -> None:
    host.run(
        "reboot", "systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot"
    )

    def away() -> str | None:
        host.disconnect()
        try:
            now = facts.read(host)
        except Unconnected as error:
            return str(error)
        return None if now.boot not in (boot, None) and now.systemd else "it has not restarted"

    wait_for(f"{host.name} to reboot", away, timeouts.REBOOT)
