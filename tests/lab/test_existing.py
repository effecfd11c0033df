"""The `existing` target, as a guest on a local lab."""

import functools
import http.server
import json
import shutil
import subprocess
import threading
from dataclasses import replace

import pytest

from driver import Driver, job, write_scenario
from gpulab.artifacts import conda
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.kube.client import ApiError
from gpulab.kube.objects import (
    CRD,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    labels,
    name,
    new,
)
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import releases
from gpulab.spec.lab import default_pins
from gpulab.support.waiting import wait_for
from gpulab.targets.existing import operations
from gpulab.targets.local.programs import host_chart

pytestmark = pytest.mark.thorough


@pytest.fixture
def visit(tmp_path):
    """Makes a lab whose cluster is another lab's."""

    def make(host, **settings):
        shutil.copy(host.folder / "kubeconfig", tmp_path / "theirs")
        data = {"target": "existing", "kubeconfig": "theirs", "context": f"gpulab-{host.name}"}
        inventory = tmp_path / "guest.py"
        inventory.write_text(f'lab = [("@local", {data | {"components": ["kueue"]} | settings})]')
        return Driver(tmp_path, "guest", ["-i", inventory])

    return make


def test_its_clock_is_the_real_one(gpulab, visit, tmp_path):
    guest, lessons = visit(gpulab), tmp_path / "lessons"
    assert "clock" in (found := guest("doctor")) and "cannot be moved" in found
    write_scenario(lessons / "needs-it", 'lab.advance("1h")')
    body = """
        import time
        started = time.monotonic()
        lab.advance("1s", or_wait=True)
        assert time.monotonic() - started >= 1
    """
    write_scenario(lessons / "waits", body)
    output = guest("run", lessons, "--yes")
    assert "SKIPPED needs-it" in output and "clock cannot be moved" in output
    assert "PASSED waits" in output


def test_nothing_changes_without_consent(gpulab, visit):
    guest = visit(gpulab)
    for answer in ("", "n\n"):
        output = guest("run", "kueue-preemption", code=2, stdin=answer)
        assert "Create the objects of kueue-preemption" in output and "ClusterQueue" in output
        assert "--yes" in output
    assert gpulab.leftovers() == []
    assert not guest.folder.exists()
    assert "PASSED" in guest("run", "kueue-partial-admission", stdin="y\n")


def test_the_clusters_own_scheduler_is_used_and_never_replaced(gpulab, visit, tmp_path):
    guest, report = visit(gpulab), tmp_path / "report.json"
    before = releases.latest_revision(gpulab.kube, KUEUE), gpulab.process("kueue").pid
    guest("run", "kueue-preemption", "--keep", "--yes", "--json", report)
    assert json.loads(report.read_text())["versions"]["kueue"] == default_pins()["kueue"]
    assert len(guest.status()["workloads"]) == 6

    assert "gpulab did not install" in guest("run", "kueue-fair-sharing", "--yes", code=2)
    assert "cluster's own" in guest("up", "--pin", "kueue=0.18.3", "--yes", code=2)
    assert "Remove the objects of kueue-preemption" in guest("down", code=2)
    assert gpulab.leftovers()
    guest("down", "--yes")
    assert (releases.latest_revision(gpulab.kube, KUEUE), gpulab.process("kueue").pid) == before


def test_gpus_are_never_faked_there(gpulab, visit, tmp_path):
    guest = visit(gpulab)
    editing = write_scenario(tmp_path / "edit", 'lab.nodes(resources={"nvidia.com/gpu": 16})')
    assert "edits only the nodes that it made" in guest("run", editing, "--yes", code=2)
    greedy = write_scenario(tmp_path / "greedy", "pass", "gpus=128")
    assert "this cluster has 64" in guest("run", greedy, "--yes", code=2)
    assert [node["gpus"] for node in gpulab.status()["nodes"]] == [8] * 8


def test_a_mapping_says_which_labels_mean_block_and_rack(gpulab, visit, tmp_path):
    def label(node, zone):
        gpulab.kube.patch(Ref(NODE, node), {"metadata": {"labels": {"example.com/zone": zone}}})

    guest = visit(gpulab, levels={"block": "example.com/zone"})
    placed = job("east", pods=2, nodeSelector={"gpulab.dev/block": "east"})
    body = 'lab.expect(lab.submit("job.yaml"), running=1, within="block")'
    for node in ("node-1", "node-8"):
        label(node, "east")
    try:
        guest("run", write_scenario(tmp_path / "east", body, job=placed), "--yes")
        east = [node["name"] for node in guest.status()["nodes"] if node["block"] == "east"]
        assert east == ["node-1", "node-8"]
    finally:
        for node in ("node-1", "node-8"):
            label(node, None)


@pytest.mark.slow
def test_it_stops_when_the_context_becomes_another_cluster(gpulab, other, visit, tmp_path):
    guest = visit(gpulab)
    guest("up", "--yes")
    other("up", "--prefetch", write_scenario(tmp_path / "bare", "pass"))
    swapped = (other.folder / "kubeconfig").read_text().replace("gpulab-other", "gpulab-local")
    (tmp_path / "theirs").write_text(swapped)
    for command in (["up"], ["run", "kueue-preemption"], ["status"], ["down"]):
        assert "no longer points to the cluster" in guest(*command, "--yes", code=2)
    assert other.kube.items(CRD) == []


@pytest.fixture
def chart_repository(tmp_path):
    lab, folder = describe(LabOptions("local", "none")), tmp_path / "charts"
    helm = conda.HELM.entry(lab).program("helm")
    subprocess.run([helm, "package", host_chart(lab, KUEUE).path, "-d", folder], check=True)
    subprocess.run([helm, "repo", "index", folder], check=True)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_a_stopped_kueue_blocks_only_gpulabs_namespaces(kube):
    queued = job("theirs", queue="a")
    template = queued["spec"]["template"] | {"metadata": {"labels": {"app": "theirs"}}}
    always = template | {"spec": template["spec"] | {"restartPolicy": "Always"}}
    selector = {"matchLabels": template["metadata"]["labels"]}

    def workloads(namespace):
        def named(kind, spec):
            return new(Ref(kind, "theirs", namespace), labels(queued), spec=spec)

        deployment = {"selector": selector, "template": always}
        specs = {POD: template["spec"], DEPLOYMENT: deployment, JOB: queued["spec"]}
        return [named(kind, spec) for kind, spec in specs.items()]

    def assert_untouched():
        for workload in workloads("default"):
            answer = kube.create(workload, dry_run=True)
            assert labels(answer) == labels(workload)
            assert not answer["spec"].get("suspend") and "schedulingGates" not in answer["spec"]
            assert "kueue" not in json.dumps(answer["spec"])

    kube.create(new(Ref(NAMESPACE, "made-by-gpulab")))
    assert kube.create(workloads("made-by-gpulab")[-1], dry_run=True)["spec"]["suspend"]
    assert_untouched()
    kube.patch(Ref(DEPLOYMENT, KUEUE.deployments[0], KUEUE.namespace), {"spec": {"replicas": 0}})
    wait_for("Kueue to stop", lambda: kube.items(POD, KUEUE.namespace) and "it runs", 60)
    with pytest.raises(ApiError, match="failed calling webhook"):
        kube.create(workloads("made-by-gpulab")[-1], dry_run=True)
    assert_untouched()


@pytest.mark.slow
def test_a_missing_scheduler_is_installed_and_removed_again(other, visit, chart_repository):
    # A local lab that has had Kueue can still run its pods.
    other("up", "kueue")
    host = replace(describe(LabOptions("local", "none")), access=other.folder / "kubeconfig")
    operations.uninstall(host, KUEUE, with_namespace=False)

    guest = visit(other, chart_source=chart_repository)
    assert "Install kueue" in guest("up", "--dry")
    assert other.kube.items(CRD) == []
    assert "PASSED" in guest("run", "kueue-partial-admission", "--yes")
    assert_a_stopped_kueue_blocks_only_gpulabs_namespaces(other.kube)
    guest("up", "--yes")
    assert "Uninstall kueue" in guest("down", "--yes")
    assert other.kube.items(CRD) == []
    roles = other.kube.items(Kind("rbac.authorization.k8s.io/v1", "ClusterRole"))
    assert [name(role) for role in roles if "kueue" in name(role)] == []
    assert KUEUE.namespace in map(name, other.kube.items(NAMESPACE))
