"""The Docker engine: its images, and the containers that are a cluster's nodes."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import compress
from pathlib import Path

import docker
from docker.errors import DockerException, ImageNotFound
from docker.models.containers import Container

from gpulab.artifacts import registry
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.processes import run

CLUSTER_LABEL = "io.x-k8s.kind.cluster"
_CTR = ("ctr", "--namespace=k8s.io", "images")


@contextmanager
def connected(doing: str = "reach Docker") -> Iterator[docker.DockerClient]:
    try:
        yield _client()
    except (DockerException, OSError) as error:
        raise LabError(f"cannot {doing}: {getattr(error, 'explanation', None) or error}") from None


@cache
def _client() -> docker.DockerClient:
    return docker.from_env(timeout=int(timeouts.COMPONENT), max_pool_size=32)


def nodes(cluster: str | None = None) -> list[Container]:
    """The node containers of one kind cluster, or of all, stopped ones included."""
    label = f"{CLUSTER_LABEL}={cluster}" if cluster else CLUSTER_LABEL
    with connected() as client:
        found = client.containers.list(all=True, filters={"label": label}, ignore_removed=True)
    return sorted(found, key=lambda container: str(container.name))


def start(containers: Sequence[Container]) -> None:
    with connected("start a node"):
        for container in containers:
            if container.status == "paused":
                container.unpause()
            else:
                container.start()


def remove(containers: Sequence[Container]) -> None:
    with connected("remove a node"), ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda container: container.remove(force=True, v=True), containers))


def full_name(image: str) -> str:
    """An image's name as containerd has it: with its registry, and a tag or a digest."""
    first, slash, _ = image.partition("/")
    if not slash or not ("." in first or ":" in first or first == "localhost"):
        image = f"docker.io/{image}"
    if image.startswith("docker.io/") and image.count("/") == 1:
        image = image.replace("/", "/library/")
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def mirrored(image: str, mirror: str | None) -> str:
    """Where a mirror keeps an image, given its short or its full name."""
    return registry.mirrored(full_name(image), mirror) if mirror else image


def has(image: str) -> bool:
    with connected() as client:
        try:
            client.images.get(image)
        except ImageNotFound:
            return False
    return True


def pull(source: str, image: str) -> None:
    """Pull `source`, and name it `image`. The docker command knows the user's logins."""
    try:
        run(["docker", "pull", "--quiet", source])
    except LabError as error:
        fix = "check its name; behind a firewall or a pull limit, set image_mirror"
        raise LabError(f"cannot pull {source}; {fix}\n  {error}") from None
    if source != image:
        with connected(f"tag {image}") as client:
            client.images.get(source).tag(image)


def nodes_without(image: str, containers: Sequence[Container]) -> list[Container]:
    """The nodes whose containerd does not have an image."""

    def lacks(node: Container) -> bool:
        listed = node.exec_run([*_CTR, "list", "--quiet"]).output
        return not isinstance(listed, bytes) or full_name(image).encode() not in listed.split()

    with connected(), ThreadPoolExecutor(8) as pool:
        return list(compress(containers, pool.map(lacks, containers)))


def load(image: str, containers: Sequence[Container]) -> None:
    with connected(f"load {image}") as client, tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "image.tar")
        with archive.open("wb") as file:
            file.writelines(client.api.get_image(image))

        def send(node: Container) -> None:
            # Without --all-platforms: Docker may hold an index of which it has one platform.
            with archive.open("rb") as file:
                run(["docker", "exec", "-i", str(node.name), *_CTR, "import", "-"], stdin=file)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(send, containers))
