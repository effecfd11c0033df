"""Removing a lab from its hosts. A host that cannot be cleaned stays in the lab's state."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

from pyinfra.context import ctx_host
from pyinfra.facts.files import File
from pyinfra.operations import files, systemd

from gpulab.operations import Commands
from gpulab.provision import ssh
from gpulab.spec.hosts import PATHS, STATE, HostsState, state_file
from gpulab.support.errors import LabError
from gpulab.targets.gpu_nodes import downloads, kubeadm, network, services
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host, SshError


@dataclass(frozen=True)
class Removal:
    #: The hosts that have the lab's mark.
    marked: list[Host]
    #: The hosts that may have it, and why it could not be read.
    unread: dict[Host, str]


def plan(fleet: Fleet) -> Removal:
    if fleet.read_state() is None:
        return Removal([], {})
    marked, unread = [], {}
    stored = {host.endpoint for host in fleet.stored()}
    hosts = [*fleet.listed, *fleet.unlisted()]
    for host, why in zip(hosts, ssh.on_each(partial(_why_unread, fleet), hosts), strict=True):
        if why:
            if host.endpoint in stored:
                unread[host] = why
        elif fleet.is_ours(host):
            marked.append(host)
    return Removal(marked, unread)


def _why_unread(fleet: Fleet, host: Host) -> str | None:
    try:
        return fleet.facts(host).unreadable
    except SshError as error:
        return str(error)


def carry_out(fleet: Fleet, removal: Removal) -> None:
    """Clean every host that can be cleaned, and then raise if any is left."""
    failures = ssh.on_each(partial(_why_not_cleaned, fleet), removal.marked)
    left = removal.unread | {h: why for h, why in zip(removal.marked, failures, strict=True) if why}
    if not left:
        return
    fleet.store(list(left))
    lines = [
        f"lab '{fleet.spec.name}' was not removed, since these hosts were not cleaned:",
        *(f"  {host}: {why.removeprefix(f'{host.name}: ')}" for host, why in left.items()),
        "  fix: run `gpulab down` again once they can be reached, as root or with sudo;",
        f"    if they are gone for good, first delete {state_file(fleet.spec)}",
    ]
    raise LabError("\n".join(lines))


def _why_not_cleaned(fleet: Fleet, host: Host) -> str | None:
    try:
        host.apply("remove Kubernetes", _removal_commands(fleet.state()))
    except LabError as error:
        return str(error)
    return None


def _removal_commands(state: HostsState) -> Commands:
    """The commands that clean a host. Debian's packages and the driver stay.

    The lab's mark is removed last, so that the commands can be run again.
    """
    paths = PATHS[state.paths]
    yield kubeadm.reset(paths)
    for service in ("kubelet", paths.service, network.SERVICE):
        if ctx_host.get().get_fact(File, path=services.unit_file(service)):
            # `running=False` would pass over one that is waiting to restart.
            yield from systemd.service._inner(service, running=None, command="stop", enabled=False)
            yield from files.file._inner(services.unit_file(service), present=False)
    yield from systemd.daemon_reload._inner()
    yield from network.undo(state.pod_network)
    settings = (paths.config, paths.nvidia_config, services.mirror_file(paths), services.SYSCTL)
    for path in (*chain(*downloads.programs(paths).values()), *settings, network.cni_file(paths)):
        yield from files.file._inner(path, present=False)
    # Not `files.directory`, which would also empty a volume that a pod has left mounted there.
    data = f"/var/lib/kubelet /var/lib/etcd /var/lib/{paths.service}"
    yield f"rm -rf --one-file-system {data}"
    if state.paths == "separate":
        yield "find /opt/gpulab /etc/gpulab -type d -empty -delete 2> /dev/null || true"
    for folder in ("/etc/kubernetes", STATE):
        yield from files.directory._inner(folder, present=False)
