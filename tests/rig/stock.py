"""Stand-ins for what a user would download: images and charts, made from the pinned versions."""

import shutil

import docker

from gpulab.model import progress
from gpulab.model.values import fingerprint
from gpulab.provision import charts
from rig import node_image
from rig.archives import Link, image, layer

# What the images of a chart's Deployments are told to run, where that is not their entrypoint.
_COMMANDS = ("manager", "workspace/app")


def _ensure(client, tag, recipe, build):
    """Load an image, unless the engine has one of this recipe."""
    marker = f"rig-recipe:{fingerprint(tag, recipe)}"
    try:
        client.images.get(marker).tag(tag)
    except docker.errors.ImageNotFound:
        progress.say(f"Making the image {tag}")
        (loaded,) = client.images.load(build())
        loaded.tag(marker)


def images(client, lab, components):
    """Fill the engine, and return the node image's name."""
    node = f"gpulab-rig/node:v{lab.pin('kubernetes')}"
    _ensure(client, node, node_image.recipe(), lambda: node_image.build(lab, node))
    _ensure(client, "busybox:1.37", "", lambda: image("busybox:1.37", layer(node_image.busybox())))
    for component in components:
        built = component.module.entry(lab)
        built.ensure()
        for program, tag in zip(component.programs, component.images(lab), strict=True):
            path = f"usr/bin/{program.name}"
            files = {path: built.program(program.name)} | dict.fromkeys(_COMMANDS, Link(f"/{path}"))
            config = {"Entrypoint": [f"/{path}"], "User": "0" if component.on_workers else "65532"}
            _ensure(
                client,
                tag,
                (built.recipe, config),
                lambda t=tag, f=files, c=config: image(t, layer(f), **c),
            )
    return node


def chart_source(folder, lab, components):
    for component in components:
        shipped = charts.shipped(lab, component).ensure()
        shutil.copytree(shipped, folder / charts.file_name(lab, component))
    return str(folder)
