"""`gpulab capture` on real schedulers, under the real authorizer."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from driver import Driver
from fault_proxy import FaultProxy
from gpulab.artifacts import conda
from gpulab.capture.capture import capture_cluster
from gpulab.capture.folder import read_capture
from gpulab.capture.sources import KINDS, RIGHTS, plural
from gpulab.components.kueue.api import WORKLOAD
from gpulab.kube.objects import NODE, Kind, Ref, condition, is_true, name, new
from gpulab.labs.options import LabOptions, describe
from gpulab.support.processes import run
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

MANIFESTS = Path(__file__).with_name("captured")
RBAC = "rbac.authorization.k8s.io"


class Cluster(Driver):
    """A lab of its own, since a capture must not change from one reading to the next."""

    def kubectl(self, *arguments):
        program = conda.KUBECTL.entry(describe(LabOptions(inventory="local", name="none")))
        options = ["--kubeconfig", self.folder / "kubeconfig", "--cache-dir", self.home / "cache"]
        return run([program.ensure_program("kubectl"), *options, *arguments]).decode()

    def dump(self, path, form, older=False):
        kinds = ",".join(plural(kind) for kind in KINDS if self.kube.serves(kind))
        kinds = kinds.replace(".kueue.", ".v1beta1.kueue.") if older else kinds
        everything = f"{kinds},configmaps,secrets"
        path.write_text(self.kubectl("get", everything, "-A", "-o", form, "--show-managed-fields"))
        return path


@contextmanager
def filled(scheduler, home, settled):
    cluster = Cluster(home)
    try:
        cluster("up", scheduler, "--shape", "small")
        cluster.kubectl("apply", "-f", MANIFESTS / f"{scheduler}.yaml")

        def unsettled():
            capture = capture_cluster(cluster.kube)
            return None if settled(capture) else str(states(capture))

        wait_for("the workloads", unsettled, 120)
        yield cluster
    finally:
        cluster("down")


def states(capture):
    return {w.root.name: (w.state, w.order, len(w.pods)) for w in capture.workloads}


def contents(folder):
    """All but the time of the capture."""
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.yaml")}
    return files | {"capture.yaml": re.sub(r"(?m)^time: .*", "", files["capture.yaml"])}


def bearing(capture):
    return [each for each in capture.left_out if each.bears_on_scheduling]


KUEUE_STATES = {
    "acme-runs": ("running", None, 2),
    "acme-urgent": ("pending", 1, 0),
    "acme-waits": ("pending", 2, 0),
    "acme-web": ("running", None, 1),
}


def kueue_settled(capture):
    """Kueue has also made its last note on each Workload, and the DaemonSet's pod has started."""
    noted = all(
        condition(record, "PodsReady") and is_true(record, "PodsReady") == bool(workload.pods)
        for workload in capture.workloads
        for record in workload.records
    )
    agents = [pod["status"]["phase"] for pod in capture.other_pods if "acme" in name(pod)]
    return states(capture) == KUEUE_STATES and noted and agents == ["Running"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with filled("kueue", tmp_path_factory.mktemp("capture"), kueue_settled) as running:
        running("capture", "first")
        yield running


@pytest.fixture
def account(cluster, tmp_path, request):
    """Makes a user who has the shipped role, less some resources, and nothing else."""

    def make(without=()):
        role = yaml.safe_load(RIGHTS.read_text())
        proxy.user = role["metadata"]["name"] = request.node.name
        for rule in role["rules"]:
            rule["resources"] = [each for each in rule["resources"] if each not in without]
        cluster.kube.create(role | {"rules": [rule for rule in role["rules"] if rule["resources"]]})
        to = {"apiGroup": RBAC, "kind": "ClusterRole", "name": proxy.user}
        binding = Ref(Kind(f"{RBAC}/v1", "ClusterRoleBinding"), proxy.user)
        cluster.kube.create(
            new(binding, roleRef=to, subjects=[{"kind": "User", "name": proxy.user}])
        )
        asked = {"user": proxy.user, "resourceAttributes": {"verb": "list", "resource": "nodes"}}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}

        def not_yet():
            answer = cluster.kube.create(review | {"metadata": {}, "spec": asked})
            return None if answer["status"]["allowed"] else "the authorizer has not seen it"

        wait_for("the role", not_yet, 60)
        return proxy.guest(), proxy

    with FaultProxy(cluster.folder / "kubeconfig", tmp_path) as proxy:
        yield make


def test_it_holds_the_cluster_and_no_secret(cluster):
    capture = read_capture(cluster.home / "first")
    assert states(capture) == KUEUE_STATES
    (kueue,) = capture.schedulers
    assert f"/kueue:{kueue.version}" in cluster.kubectl("get", "deploy", "-Aoyaml")
    assert "batch/job" in kueue.configuration["integrations"]["frameworks"]
    assert {obj["kind"] for obj in capture.objects if name(obj).startswith("acme")} == {
        *("Namespace", "ResourceQuota", "LimitRange", "PodDisruptionBudget", "Cohort", "Topology"),
        *("ClusterQueue", "LocalQueue", "ResourceFlavor", "WorkloadPriorityClass"),
    }
    assert bearing(capture) == []
    assert "hunter2" not in str(contents(cluster.home / "first"))


def test_with_exactly_the_shipped_role_it_only_reads_and_gets_the_same(cluster, account, tmp_path):
    guest, proxy = account()
    before = datetime.now(UTC).replace(microsecond=0)
    guest("capture", tmp_path / "out")
    assert datetime.fromisoformat(read_capture(tmp_path / "out").time) >= before
    assert contents(tmp_path / "out") == contents(cluster.home / "first")
    assert {request.method for request in proxy.requests} == {"GET"}
    assert not (guest.home / "labs").exists()


def test_missing_rights_that_it_can_do_without_are_listed(account, tmp_path):
    guest, _ = account(without=["configmaps", "limitranges", "jobs"])
    output = guest("capture", tmp_path / "out")
    assert "every LimitRange: this account lacks the right to list limitranges" in output
    assert "get configmaps in namespace kueue-system, by the name kueue-manager-config" in output
    capture = read_capture(tmp_path / "out")
    assert (states(capture), len(bearing(capture))) == (KUEUE_STATES, 3)


def test_missing_rights_that_it_needs_are_all_named(account, tmp_path):
    guest, _ = account(without=["pods", "workloads"])
    output = guest("capture", tmp_path / "out", code=3)
    assert "  list pods\n  list workloads.kueue.x-k8s.io\n" in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("form", "older"), [("yaml", False), ("json", True)])
def test_a_dump_gives_the_same_folder(form, older, cluster, tmp_path):
    dump = cluster.dump(tmp_path / "dump", form, older)
    assert "hunter2" in dump.read_text()
    assert (f"{WORKLOAD.group}/v1beta1" in dump.read_text()) or not older
    cluster("capture", tmp_path / "out", "--dump", dump)
    assert contents(tmp_path / "out") == contents(cluster.home / "first")


def check_anonymous(cluster, out):
    cluster("capture", out, "--anonymize")
    text = str(contents(out))
    assert [word for word in ("acme", "hunter2", "node-1", "rack-1") if word in text] == []
    return read_capture(out)


def test_anonymized_it_has_no_name_and_the_same_places(cluster, tmp_path):
    capture = check_anonymous(cluster, tmp_path / "out")
    assert list(states(capture).values()) == list(KUEUE_STATES.values())
    gang = capture.workloads[0]
    (pods,) = gang.records[0]["status"]["admission"]["podSetAssignments"]
    assigned = pods["topologyAssignment"]["slices"][0]["valuesPerLevel"][-1]["individual"]["roots"]
    placed = {pod["spec"]["nodeName"] for pod in gang.pods}
    assert set(assigned) == placed < set(map(name, capture.all(NODE)))


@pytest.mark.slow
@pytest.mark.parametrize(("scheduler", "pods"), [("kai", 1), ("volcano", 2)])
def test_the_other_schedulers(scheduler, pods, tmp_path):
    def settled(capture):
        found = states(capture)
        runs, waits = found.get("acme-runs"), found.get("acme-waits", ())
        return runs == ("running", None, pods) and waits[:2] == ("pending", 1)

    with filled(scheduler, tmp_path, settled) as cluster:
        cluster("capture", "live")
        cluster("capture", "dumped", "--dump", cluster.dump(tmp_path / "dump", "yaml"))
        hidden = check_anonymous(cluster, tmp_path / "hidden")
    live, dumped = read_capture(tmp_path / "live"), read_capture(tmp_path / "dumped")
    assert (dumped.schedulers, states(dumped)) == (live.schedulers, states(live))
    assert list(states(hidden).values()) == list(states(live).values())
    (found,) = live.schedulers
    assert (found.name, bool(found.version), bool(found.configuration)) == (scheduler, True, True)
    assert bearing(live) == bearing(hidden) == []
    assert all(len(workload.records) == 1 for workload in live.workloads)
    assert "hunter2" not in str(contents(tmp_path / "live"))
