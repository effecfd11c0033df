"""Stand-ins for what a user would download: images and charts, made from the pinned versions."""

import shutil
import sys
import tempfile
from pathlib import Path

import docker

from gpulab.components.operators import KUBERAY
from gpulab.provision import charts
from gpulab.runner.manifests import images_in
from gpulab.scenario.loader import LIBRARY
from gpulab.spec.values import fingerprint
from gpulab.support import progress
from rig import debian, node_image
from rig.archives import Link, image, layer

# What the images of a chart's Deployments are told to run, where that is not their entrypoint.
_COMMANDS = ("manager", "workspace/app")


def ensure(client, tag, recipe, build):
    """Load an image, unless the engine has one of this recipe."""
    marker = f"rig-recipe:{fingerprint(tag, recipe)}"
    try:
        client.images.get(marker).tag(tag)
    except docker.errors.ImageNotFound:
        progress.say(f"Making the image {tag}")
        (loaded,) = client.images.load(build())
        loaded.tag(marker)


def node(client, lab):
    """Load kind's node image, and return its name."""
    tag = f"gpulab-rig/node:v{lab.pin('kubernetes')}"
    ensure(client, tag, node_image.recipe(), lambda: node_image.build(lab, tag))
    return tag


def images(client, lab, components):
    """Load the images of these components, and of the library's workloads."""
    ensure(client, "busybox:1.37", "", lambda: image("busybox:1.37", layer(node_image.busybox())))
    for component in components:
        built = component.source.entry(lab)
        built.ensure()
        for program, tag in zip(component.programs, component.images(lab), strict=True):
            path = f"usr/bin/{program.name}"
            files = {path: built.program(program.name)} | dict.fromkeys(_COMMANDS, Link(f"/{path}"))
            config = {"Entrypoint": [f"/{path}"], "User": "0" if component.on_workers else "65532"}
            ensure(
                client,
                tag,
                (built.recipe, config),
                lambda t=tag, f=files, c=config: image(t, layer(f), **c),
            )
    if KUBERAY in components:
        (tag,) = images_in(LIBRARY / "kueue-rayjob")
        ensure(client, tag, debian.SYSTEM.recipe, lambda: _ray(tag))


def _ray(tag):
    """Ray from its Python package, on the Python of the nodes' Debian."""
    with tempfile.TemporaryDirectory() as scratch:
        packages = Path(scratch, "usr/local/lib/python3.11/dist-packages")
        options = ("--python-version=3.11", "--only-binary=:all:", f"--target={packages}")
        wanted = f"ray[default]=={tag.rpartition(':')[2]}"
        debian.run(sys.executable, "-m", "pip", "install", *options, wanted)
        for unused in ("bin", "ray/jars", "ray/rllib"):
            shutil.rmtree(packages / unused)
        command = "#!/usr/bin/python3\nfrom ray.scripts.scripts import main\nmain()\n"
        files = node_image.tree(Path(scratch)) | {"usr/local/bin/ray": command}
        return image(tag, (debian.SYSTEM.ensure() / "root.tar").read_bytes(), layer(files))


def chart_source(folder, lab, components):
    for component in components:
        shipped = charts.shipped(lab, component).ensure()
        shutil.copytree(shipped, folder / charts.file_name(lab, component))
    return str(folder)
