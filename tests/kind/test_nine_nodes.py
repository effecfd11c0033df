"""The default lab on kind, and faults that the next run must repair."""

import base64
import gzip
import json
import re

import docker

from driver import job, write_scenario
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import DEPLOYMENT, NODE, Ref
from gpulab.provision import releases


def test_it_has_the_shape_of_the_local_lab_and_a_second_up_changes_nothing(nine_nodes):
    nodes = [(n["name"], n["block"], n["rack"], n["gpus"]) for n in nine_nodes.status()["nodes"]]
    assert nodes == [
        (f"node-{n + 1}", f"block-{n // 4 + 1}", f"rack-{n // 2 + 1}", 8) for n in range(8)
    ]
    assert "No changes" in nine_nodes("up", "kueue")


def test_a_step_that_needs_containers_is_checked(nine_nodes, tmp_path):
    body = """
        with lab.step("Inside the container", needs="containers"):
            lab.check("never so", lambda: False, timeout=0)
    """
    assert "FAILED" in nine_nodes("run", write_scenario(tmp_path, body), code=1)


def test_each_kubelet_tells_its_cgroup_version(nine_nodes):
    version = docker.from_env().info()["CgroupVersion"]
    assert len(re.findall(rf"cgroup +{version}\b", nine_nodes("fractions", "check", code=1))) == 8


def test_a_stopped_node_is_started_and_takes_pods(nine_nodes, tmp_path):
    docker.from_env().containers.get("gpulab-nine-worker3").stop()
    body = 'lab.expect(lab.submit("job.yaml", copies=8), running=8)'
    output = nine_nodes("run", write_scenario(tmp_path, body, job=job("everywhere")))
    assert "gpulab-nine-worker3 is exited" in output


def test_a_node_that_lost_its_gpus_gets_them_back(nine_nodes):
    lost = {"status": {"capacity": {GPU: "0"}, "allocatable": {GPU: "0"}}}
    nine_nodes.kube.patch(Ref(NODE, "node-5"), lost, "status")
    assert "fake GPUs to 1 of the workers" in nine_nodes("up", "kueue")
    assert [node["gpus"] for node in nine_nodes.status()["nodes"]] == [8] * 8


def test_a_release_left_pending_is_finished(nine_nodes):
    kube = nine_nodes.kube
    secret = releases.latest_revision(kube, KUEUE).secret
    packed = base64.b64decode(base64.b64decode(kube.get(secret)["data"]["release"]))
    release = json.loads(gzip.decompress(packed))
    release["info"]["status"] = "pending-upgrade"
    stuck = base64.b64encode(gzip.compress(json.dumps(release).encode())).decode()
    labels = {"status": "pending-upgrade"}
    kube.patch(secret, {"metadata": {"labels": labels}, "stringData": {"release": stuck}})
    assert "its release is pending-upgrade" in nine_nodes("up", "kueue")
    assert releases.latest_revision(kube, KUEUE).status == "deployed"


def test_a_deleted_deployment_is_put_back(nine_nodes):
    nine_nodes.kube.delete(Ref(DEPLOYMENT, KUEUE.deployments[0], KUEUE.namespace))
    assert "is missing" in nine_nodes("run", "kueue-partial-admission")


def test_only_up_makes_the_cluster_anew_for_another_shape(nine_nodes, tmp_path):
    folder = write_scenario(tmp_path, "pass")
    assert "was made with another shape" in nine_nodes("run", folder, "--shape", "small", code=2)
    assert "shape or settings changed" in nine_nodes("up", "--dry", "--shape", "small")
    assert "Delete kind cluster gpulab-nine" in nine_nodes("up", "--shape", "small", code=2)
    too_big = nine_nodes("run", "kueue-tas", "--shape", "small", code=2)
    assert "it needs shape default" in too_big
    assert len(nine_nodes.status()["nodes"]) == 8
