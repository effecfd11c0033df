"""Whether this machine, and its Docker, have room for a kind cluster."""

import os
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpulab.provision.checks import GIB, Check
from gpulab.support.errors import LabError
from gpulab.targets.kind import engine
from gpulab.targets.kind.cluster import Cluster

_INOTIFY = Path("/proc/sys/fs/inotify")
#: For each limit: what a node uses, with room to spare, and what kind's authors suggest.
_LIMITS = {"max_user_instances": (16, 512), "max_user_watches": (1024, 524288)}
_SMALLER = "or use `--shape small`"


@dataclass(frozen=True)
class DockerResources:
    """What Docker can use. `disk` is None if Docker runs elsewhere, as with Docker Desktop."""

    memory: float
    disk: float | None
    inotify: dict[str, int]
    #: The nodes of other kind clusters, which draw on the same limits.
    other_nodes: int


def checks(cluster: Cluster) -> list[Check]:
    if not shutil.which("docker"):
        fix = "install Docker, or use the local target, which needs none: `-i local`"
        return [Check("docker", "there is no docker command", fix)]
    try:
        with engine.connected() as client:
            info = client.info()
        all_nodes = engine.nodes()
    except LabError as error:
        return [Check("docker", *_unreachable(str(error)))]
    ours = cluster.ours(all_nodes)
    running = sum(node.status == "running" for node in all_nodes)
    running_ours = sum(node.status == "running" for node in ours)
    resources = _docker_resources(
        info["MemTotal"], Path(info["DockerRootDir"]), info["Name"], running - running_ours
    )
    found = Check("docker", f"{info['ServerVersion']}, cgroup v{info.get('CgroupVersion', '?')}")
    nodes = cluster.spec.shape.nodes + 1
    return [
        found,
        *judge(resources, nodes, to_start=nodes - running_ours, to_make=nodes - len(ours)),
    ]


def judge(resources: DockerResources, nodes: int, *, to_start: int, to_make: int) -> list[Check]:
    """Check Docker's resources. Running nodes need no more memory, existing ones no more disk."""
    memory = 1 + 0.4 * to_start if to_start > 0 else 0
    fix = f"give Docker {memory:.1f} GiB (Docker Desktop: Settings, Resources), {_SMALLER}"
    found = [
        Check("memory", f"{resources.memory:.1f} GiB", fix if resources.memory < memory else None)
    ]
    if resources.disk is not None:
        disk = 2 + to_make if to_make > 0 else 0
        fix = f"make {disk} GiB free, as with `docker system prune`, {_SMALLER}"
        found.append(
            Check("disk", f"{resources.disk:.0f} GiB free", fix if resources.disk < disk else None)
        )
    sharing = nodes + resources.other_nodes
    for limit, value in resources.inotify.items():
        per_node, suggested = _LIMITS[limit]
        fix = f"sudo sysctl fs.inotify.{limit}={max(suggested, 2 * per_node * sharing)}"
        low = value < per_node * sharing and to_start > 0
        found.append(Check(limit, f"{value}, for {sharing} nodes", fix if low else None))
    return found


def _docker_resources(
    total_memory: int, data: Path, engine_host: str, other_nodes: int
) -> DockerResources:
    if sys.platform != "linux" or engine_host != socket.gethostname():
        return DockerResources(total_memory / GIB, None, {}, other_nodes)
    visible = next(path for path in (data, *data.parents) if os.access(path, os.F_OK))
    return DockerResources(
        min(total_memory, psutil.virtual_memory().available) / GIB,
        shutil.disk_usage(visible).free / GIB,
        {limit: int((_INOTIFY / limit).read_text()) for limit in _LIMITS},
        other_nodes,
    )


def _unreachable(error: str) -> tuple[str, str]:
    if "Permission denied" in error:
        fix = "sudo usermod -aG docker $USER, then log in again"
        return "permission denied on Docker's socket", fix
    where = os.environ.get("DOCKER_HOST", "the current Docker context")
    return f"no engine answers at {where}", "sudo systemctl start docker, or start Docker Desktop"
