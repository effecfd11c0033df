"""Taking a lab's hosts down. One that cannot be cleaned stays in the lab's state."""

from dataclasses import dataclass

from gpulab.errors import LabError
from gpulab.targets.gpu_nodes import steps
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host, Unconnected
from gpulab.targets.gpu_nodes.state import state_file


@dataclass(frozen=True)
class Removal:
    #: The hosts that have the lab's mark, with the control plane last.
    marked: list[Host]
    #: The hosts that may have it, and why it could not be read.
    unread: dict[Host, str]


def plan(fleet: Fleet) -> Removal:
    if (state := fleet.read_state()) is None:
        return Removal([], {})
    marked, unread = [], {}
    stored = {host.endpoint for host in fleet.stored()}
    for host in (*fleet.listed, *fleet.unlisted()):
        if why := _why_unread(fleet, host):
            if host.endpoint in stored:
                unread[host] = why
        elif fleet.is_ours(host):
            marked.append(host)
    return Removal(sorted(marked, key=lambda host: host.name == state.control_plane), unread)


def _why_unread(fleet: Fleet, host: Host) -> str | None:
    try:
        return fleet.facts(host).unreadable
    except Unconnected as error:
        return str(error)


def carry_out(fleet: Fleet, removal: Removal) -> None:
    """Clean every host that can be cleaned, and then raise if any is left."""
    left = dict(removal.unread)
    for host in removal.marked:
        try:
            host.run("remove Kubernetes", steps.REMOVE)
        except LabError as error:
            left[host] = str(error)
    if not left:
        return
    fleet.store(list(left))
    lines = [
        f"lab '{fleet.spec.name}' is not gone, since these hosts were not cleaned:",
        *(f"  {host}: {why.removeprefix(f'{host.name}: ')}" for host, why in left.items()),
        "  fix: run `gpulab down` again once they can be reached, as root or with sudo;",
        f"    if they are gone for good, first delete {state_file(fleet.spec)}",
    ]
    raise LabError("\n".join(lines))
