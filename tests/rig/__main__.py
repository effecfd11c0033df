"""`python -m rig kind|nodes COMMAND...` runs a command with Docker to hand.

`kind` gives it $RIG_INVENTORY. With a working Docker, that is the ordinary kind inventory and the
published images. Otherwise, and always for `nodes`, the rig starts an engine of its own and makes
the images itself, which takes root on Debian 12.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from gpulab.artifacts import conda
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.labs.options import LabOptions, describe
from gpulab.targets.kind.cluster import KIND
from rig import debian, engine, gpu_operator, hosts, stock

# As for rootless kind: the kubelet carries on when it may not set its OOM score or its limits.
PATCHES = {"featureGates": {"KubeletInUserNamespace": True}}


def _for_kind(client, lab, charts):
    """Fill the engine and the folder of charts. Returns the inventory's other settings."""
    components = [each for each in COMPONENTS.values() if each.module]
    KIND.entry(lab).ensure()
    stock.images(client, lab, components)
    stock.chart_source(charts, lab, components)
    node = stock.node(client, lab)
    return {"components": list(lab.components), "node_image": node, "kind_patches": PATCHES}


def _for_nodes(client, lab, charts):
    hosts.fetch(lab)
    older = describe(LabOptions("kind", pins=[f"kai={hosts.OLDER_KAI}"]))
    for pinned, names in ((lab, ["kueue", "kai"]), (older, ["kai"])):
        stock.images(client, pinned, in_order(names))
        stock.chart_source(charts, pinned, in_order(names))
    gpu_operator.charts(charts)
    return {}


def main(purpose, *command):
    if purpose == "kind" and engine.works():
        return subprocess.call(command, env=os.environ | {"RIG_INVENTORY": "kind"})
    if os.geteuid() or not shutil.which("apt-get"):
        sys.exit("The rig needs root on Debian 12 to start a Docker engine of its own.")
    debian.install_host_packages()
    lab = describe(LabOptions("kind"))
    prepare = _for_nodes if purpose == "nodes" else _for_kind
    for tool in (conda.HELM, conda.KUBECTL):  # there is no network once inside
        tool.entry(lab).ensure()
    with engine.private() as docker, tempfile.TemporaryDirectory() as scratch:
        charts = Path(scratch, "charts")
        data = {"target": "kind", "chart_source": str(charts)} | prepare(docker.client, lab, charts)
        inventory = Path(scratch, "rig.py")
        inventory.write_text(f'lab = [("@local", {data})]\n')
        env = {"RIG_INVENTORY": str(inventory), "RIG_ADDRESS": engine.ADDRESS}
        return subprocess.call([*docker.enter, *command], env=os.environ | docker.env | env)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(*sys.argv[1:]))
