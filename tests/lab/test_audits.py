"""Each verdict of the quota audit, from a real set-up that should give it."""

import json
import shutil
from pathlib import Path

import pytest

from driver import REPOSITORY, Driver, read_until
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.components.registry import component
from gpulab.hardware.gpus import allocatable
from gpulab.kube.objects import DEPLOYMENT, NODE, Kind, Ref
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough
QUOTA = ("audit", "quota", "--scheduler", "kueue")
CONTROLLER = Ref(DEPLOYMENT, KUEUE.deployments[0], KUEUE.namespace)
LENDING = REPOSITORY / "scenarios" / "kueue-borrowing-lending" / "manifests"
#: KAI's operator has no row. It is stopped throughout, or it would bring back each of the others.
WHILE_STOPPED = {
    "kai": {
        "kai-scheduler-default": "held",
        "binder": "held",
        "pod-grouper": "held",
        "podgroup-controller": "held",
        "queue-controller": "held",
        "admission": "refused",
    },
    "volcano": {
        "volcano-scheduler": "held",
        "volcano-controllers": "held",
        "volcano-admission": "refused",
    },
}
NO_QUOTA_PLUGIN = {
    "kai": {"shardSpec": {"plugins": {"proportion": {"enabled": False}}}},
    "volcano": {
        "custom": {
            "scheduler_config_override": {
                "tiers": [{"plugins": [{"name": "gang"}, {"name": "predicates"}]}]
            }
        }
    },
}


def findings_of(driver, report, *arguments, code):
    output = driver(*arguments, "--json", report, code=code)
    written = json.loads(report.read_text())
    assert written["schema"] == 1
    for finding in written["findings"]:
        assert finding["evidence"] and bool(finding["saved"]) == finding["bad"]
        assert not finding["saved"] or finding["saved"] in output
    return written["findings"]


def audited(driver, report, *arguments, code):
    found = findings_of(driver, report, *arguments, code=code)
    return {finding["check"]: finding["verdict"] for finding in found}


def resource_quota(hard):
    head = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "most"}}
    return json.dumps(head | {"spec": {"hard": hard}})


def own_queues(folder, limits, extra=""):
    """Options that name the two queues of a library scenario as the user's own."""
    parts = [(LENDING / name).read_text() for name in ("setup.yaml", limits)]
    (file := folder / "queues.yaml").write_text("\n---\n".join([*parts, extra]))
    return "--queues", file, "--tenant", "vision", "--tenant", "speech"


def test_kueue_fails_closed_but_a_pod_can_opt_out(gpulab, tmp_path):
    page = tmp_path / "r.html"
    assert audited(gpulab, tmp_path / "r.json", *QUOTA, "--html", page, code=1) == {
        "control": "held",
        "over-quota": "held",
        "controller-down": "refused",
        "recovery": "held",
        "opt-out": "bypassed",
    }
    saved = Path(json.loads((tmp_path / "r.json").read_text())["findings"][-1]["saved"])
    assert "name: opt-out-1" in (saved / "objects" / "Pod.yaml").read_text()
    html = page.read_text()
    assert html.count('class="verdict failed">bypassed') == 1 and 'class="map"' in html


@pytest.mark.slow
def test_a_resource_quota_leaves_no_way_around(gpulab, tmp_path):
    quota = resource_quota({"requests.nvidia.com/gpu": 9})
    options = own_queues(tmp_path, "borrowing-limit.yaml", quota)
    found = audited(gpulab, tmp_path / "r.json", *QUOTA, *options, code=0)
    assert (found["over-quota"], found["opt-out"]) == ("refused", "refused")


@pytest.mark.slow
def test_a_rejection_that_is_not_about_gpus_is_inconclusive(gpulab, tmp_path):
    """The control's four pods use up this quota, so the API server rejects a fifth."""
    options = own_queues(tmp_path, "borrowing-limit.yaml", resource_quota({"pods": 4}))
    last = findings_of(gpulab, tmp_path / "r.json", *QUOTA, *options, code=0)[-1]
    assert (last["check"], last["verdict"]) == ("opt-out", "inconclusive")
    assert "requested: pods=1" in last["evidence"]


@pytest.mark.slow
def test_kueue_holds_a_pod_with_no_queue_if_told_to(other, tmp_path):
    config = {"controllerManagerConfigYaml": {"manageJobsWithoutQueueName": True}}
    (values := tmp_path / "values.yaml").write_text(json.dumps({"managerConfig": config}))
    found = audited(other, tmp_path / "r.json", *QUOTA, "--values", f"kueue={values}", code=0)
    assert (found["over-quota"], found["opt-out"]) == ("held", "held")


@pytest.mark.slow
def test_a_queue_with_no_ceiling_is_inconclusive(gpulab, tmp_path):
    options = own_queues(tmp_path, "no-limits.yaml")
    found = audited(gpulab, tmp_path / "r.json", *QUOTA, *options, code=1)
    assert set(found.values()) == {"inconclusive"}


@pytest.fixture
def guest(gpulab, tmp_path):
    shutil.copy(gpulab.folder / "kubeconfig", tmp_path / "theirs")
    env = {"GPULAB_KUBECONFIG": str(tmp_path / "theirs"), "GPULAB_CONTEXT": "gpulab-local"}
    yield Driver(tmp_path, "guest", ["-i", "existing", "--yes"], env)
    gpulab("up", "kueue")


@pytest.mark.slow
def test_anothers_cluster_has_no_outage_without_its_flag(gpulab, guest, tmp_path):
    before = gpulab.process("kueue").pid
    assert audited(guest, tmp_path / "r.json", *QUOTA, code=1)["controller-down"] == "inconclusive"
    assert gpulab.process("kueue").pid == before


@pytest.fixture
def tainted(gpulab):
    """Every GPU node has this taint for the length of the test."""
    taint = {"key": "example.com/gpu", "effect": "NoSchedule"}
    nodes = [node for node in gpulab.kube.items(NODE) if allocatable(node)]
    for node in nodes:
        gpulab.kube.patch(Ref.of(node), {"spec": {"taints": [taint]}})
    yield taint
    for node in nodes:
        gpulab.kube.patch(Ref.of(node), {"spec": {"taints": node["spec"].get("taints")}})


@pytest.mark.slow
def test_a_taint_does_not_pass_for_quota(guest, tainted, tmp_path):
    objects = KUEUE.capped_queues(["a", "b"], 2)
    objects[0]["spec"]["tolerations"] = [tainted | {"operator": "Exists"}]  # the flavor
    (file := tmp_path / "queues.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    options = ("--queues", file, "--tenant", "a", "--tenant", "b")
    found = audited(guest, tmp_path / "r.json", *QUOTA, *options, code=1)
    assert (found["over-quota"], found["opt-out"]) == ("held", "bypassed")


@pytest.mark.slow
def test_a_controller_is_restored_after_a_crash(gpulab, guest):
    def running():
        return "it runs" if gpulab.kube.get(CONTROLLER)["spec"]["replicas"] else None

    with guest.started(*QUOTA, "--allow-outage") as audit:
        read_until(audit, "Stop kueue-controller-manager")
        wait_for("the outage", running, 30)
        audit.kill()
    guest("clean")
    assert running() and guest.status()["problems"] == {}


@pytest.mark.slow
def test_webhooks_that_fail_open_are_a_bypass(gpulab, guest, tmp_path):
    for kind in ("Mutating", "Validating"):
        hooks = Kind("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration")
        for config in gpulab.kube.items(hooks):
            names = [each["name"] for each in config["webhooks"]]
            opened = [
                {"name": n, "failurePolicy": "Ignore"} for n in names if n[1:-6] in ("job", "pod")
            ]
            gpulab.kube.patch(Ref.of(config), {"webhooks": opened}, strategic=True)
    found = audited(guest, tmp_path / "r.json", *QUOTA, "--allow-outage", code=1)
    assert (found["over-quota"], found["controller-down"]) == ("held", "bypassed")


@pytest.fixture(scope="module", params=["kai", "volcano"])
def scheduler(request, shared):
    """A lab, named after the one scheduler that it has."""
    driver = Driver(shared.home, request.param)
    yield driver
    driver("down")


def verdicts_of(scheduler, folder, *options, code):
    """For each check, the verdict by subject."""
    command = ("audit", "quota", "--scheduler", scheduler.name, *options)
    verdicts = {}
    for finding in findings_of(scheduler, folder / "r.json", *command, code=code):
        verdicts.setdefault(finding["check"], {})[finding["subject"]] = finding["verdict"]
    assert scheduler.status()["problems"] == {} and scheduler.leftovers() == []
    return verdicts


@pytest.mark.slow
def test_kai_and_volcano_fail_closed_but_a_pod_can_opt_out(scheduler, tmp_path):
    stopped = WHILE_STOPPED[scheduler.name]
    assert verdicts_of(scheduler, tmp_path, code=1) == {
        "control": {None: "held"},
        "over-quota": {None: "held"},
        "controller-down": stopped,
        "recovery": dict.fromkeys(stopped, "held"),
        "opt-out": {None: "bypassed"},
    }


@pytest.mark.slow
def test_kai_and_volcano_pass_with_a_resource_quota(scheduler, tmp_path):
    queues = map(json.dumps, component(scheduler.name).capped_queues(["a", "b"], 2))
    quota = resource_quota({"requests.nvidia.com/gpu": 3})
    (file := tmp_path / "queues.yaml").write_text("\n---\n".join([*queues, quota]))
    options = ("--queues", file, "--tenant", "a", "--tenant", "b")
    found = verdicts_of(scheduler, tmp_path, *options, code=0)
    assert found["opt-out"] == {None: "refused"}
    assert found["recovery"].keys() == WHILE_STOPPED[scheduler.name].keys()
    assert {verdict for check in found.values() for verdict in check.values()} == {
        "held",
        "refused",
    }


@pytest.mark.slow
def test_kai_and_volcano_are_bypassed_without_their_quota_plugin(scheduler, tmp_path):
    (values := tmp_path / "values.yaml").write_text(json.dumps(NO_QUOTA_PLUGIN[scheduler.name]))
    found = verdicts_of(scheduler, tmp_path, "--values", f"{scheduler.name}={values}", code=1)
    assert (found["control"], found["over-quota"]) == ({None: "held"}, {None: "bypassed"})
    assert set(found["recovery"].values()) == {"bypassed"}
    assert "held" not in found["controller-down"].values()
