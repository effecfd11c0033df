"""An image mirror, prefetching, and installing into someone else's cluster."""

import os

import docker
import pytest

from driver import Driver, job, write_scenario
from gpulab.components.kueue.api import CLUSTER_QUEUE
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.kube.objects import CRD, NAMESPACE, Ref, new
from gpulab.labs.inventory import load_inventory
from gpulab.labs.options import LabOptions, describe
from gpulab.support.waiting import wait_for
from gpulab.targets.kind import engine
from rig.registry import mirror

pytestmark = pytest.mark.skipif(
    "RIG_ADDRESS" not in os.environ, reason="the mirror needs the rig's own network"
)
LESSON = "registry.example.com/class/lesson:1"


def test_a_prefetched_class_runs_with_the_mirror_gone(tiny, tmp_path):
    workload = job("lesson")
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = LESSON
    body = 'lab.expect(lab.submit("job.yaml"), running=1)'
    scenario = write_scenario(tmp_path / "lesson", body, job=workload)
    if engine.has(LESSON):
        docker.from_env().images.remove(LESSON)

    with mirror(tmp_path, {LESSON: "busybox:1.37"}) as address:
        lab = tiny(image_mirror=address)
        assert ":5000/cache/class/lesson:1" in lab("up", "--prefetch", scenario)
    lab("down")
    assert "Pull" not in lab("run", scenario)

    docker.from_env().images.remove(LESSON)
    assert "cannot pull" in lab("run", scenario, code=3)


def test_existing_installs_kueue_and_removes_only_that(tiny, home, tmp_path):
    (image,) = KUEUE.images(describe(LabOptions("kind")))
    charts = load_inventory(os.environ["RIG_INVENTORY"]).data["chart_source"]
    # Nothing loads Kueue's image here: the node itself pulls it, through the mirror.
    with mirror(tmp_path, {image: image}) as address:
        theirs = tiny(image_mirror=address)
        theirs("up")
        data = {"target": "existing", "components": ["kueue"], "chart_source": charts}
        data |= {"kubeconfig": str(theirs.folder / "kubeconfig"), "context": "kind-gpulab-tiny"}
        (tmp_path / "guest.py").write_text(f'lab = [("@local", {data})]')
        guest = Driver(home, "guest", ["-i", tmp_path / "guest.py"])
        assert "Install kueue" in guest("up", "--yes")
    assert "No changes" in guest("up")

    kube, queue = theirs.kube, Ref(CLUSTER_QUEUE, "theirs")
    kube.create(new(queue, spec={}))
    assert f"would delete {queue}" in guest("down", "--yes", code=2)
    kube.delete(queue)
    wait_for("their queue to go", lambda: kube.get(queue) and "it is there", 30)
    assert "Uninstall kueue" in guest("down", "--yes")
    assert kube.items(CRD) == []
    assert kube.get(Ref(NAMESPACE, KUEUE.namespace)) is None
    assert "No changes" in theirs("up")
