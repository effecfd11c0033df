import json

import pytest

from gpulab.kube.objects import CONFIG_MAP, NAMESPACE, NODE, POD, Ref, new

pytestmark = pytest.mark.thorough


def findings(gpulab, tmp_path):
    gpulab("fractions", "check", "--json", report := tmp_path / "report.json", code=1)
    return {(c["where"], c["subject"]): c for c in json.loads(report.read_text())["checks"]}


def test_unknown_is_no_pass(gpulab, tmp_path):
    passed = [where for (where, _), each in findings(gpulab, tmp_path).items() if not each["mend"]]
    assert passed == ["Fraction workloads", "Pods that set RUNAI_GPU_MEMORY_LIMIT"]


@pytest.mark.slow
def test_one_old_node_and_one_unmigrated_pod_are_named(other, tmp_path):
    other("up", "kueue")
    kube = other.kube
    for node, driver, cuda in (("node-1", "615.71.09", "13.4"), ("node-2", "595.91.07", "13.2")):
        labels = {"nvidia.com/cuda.driver-version.full": driver}
        labels["nvidia.com/cuda.runtime-version.full"] = cuda
        kube.patch(Ref(NODE, node), {"metadata": {"labels": labels}})
    kube.create(new(Ref(NAMESPACE, "runai")))
    kube.create(new(Ref(CONFIG_MAP, "runai-public", "runai"), data={"cluster-version": "2.26.4"}))
    limit = {"name": "RUNAI_GPU_MEMORY_LIMIT", "value": "0.5"}
    containers = [{"name": "c", "image": "busybox:1.37", "env": [limit]}]
    pod = new(Ref(POD, "notebook", "default"), spec={"containers": containers})
    pod["metadata"]["annotations"] = {"gpu-fraction": "0.25"}
    kube.create(pod)

    found = findings(other, tmp_path)
    assert found["Node node-1", "driver"]["mend"] is found["Node node-1", "CUDA"]["mend"] is None
    assert found["Node node-2", "driver"]["found"] == "595.91.07, and fractions need 615"
    assert found["Platform", "Run:ai"]["found"] == "2.26.4, and fractions need 3.0"
    assert "stop it first" in found["Fraction workloads", "default/notebook"]["mend"]
    assert "migrate" in found["Pods that set RUNAI_GPU_MEMORY_LIMIT", "default/notebook"]["mend"]
