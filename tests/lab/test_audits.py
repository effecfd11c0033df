"""Each verdict of the quota audit, from a real set-up that should give it."""

import json
import shutil

import pytest

from driver import REPOSITORY, Driver, read_until
from gpulab.components.kueue.install import KUEUE
from gpulab.kube.objects import DEPLOYMENT, Kind, Ref
from gpulab.waiting import wait_for

pytestmark = pytest.mark.thorough
QUOTA = ("audit", "quota", "--scheduler", "kueue")
CONTROLLER = Ref(DEPLOYMENT, KUEUE.deployments[0], KUEUE.namespace)
LENDING = REPOSITORY / "scenarios" / "kueue-borrowing-lending" / "manifests"


def audited(driver, report, *arguments, code):
    driver(*arguments, "--json", report, code=code)
    written = json.loads(report.read_text())
    assert written["schema"] == 1 and all(each["evidence"] for each in written["findings"])
    return {each["check"]: each["verdict"] for each in written["findings"]}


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
    html = page.read_text()
    assert html.count('class="verdict failed">bypassed') == 1 and 'class="map"' in html


@pytest.mark.slow
def test_a_resource_quota_leaves_no_way_around(gpulab, tmp_path):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"}}
    quota["spec"] = {"hard": {"requests.nvidia.com/gpu": 9}}
    options = own_queues(tmp_path, "borrowing-limit.yaml", json.dumps(quota))
    found = audited(gpulab, tmp_path / "r.json", *QUOTA, *options, code=0)
    assert (found["over-quota"], found["opt-out"]) == ("refused", "refused")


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


@pytest.mark.slow
def test_fairness_accounts_for_every_tenant(gpulab, tmp_path):
    report = tmp_path / "r.json"
    with gpulab.started(
        "audit", "fairness", "--scheduler", "kueue", "--runs", 2, "--json", report
    ) as audit:
        output = audit.stdout.read()
        findings = json.loads(report.read_text())["findings"]
        assert audit.wait() == any(each["bad"] for each in findings), output
    assert "audit-b, audit-c, audit-a" in output
    got = {each["subject"]: each["data"]["shares"] for each in findings if each["check"] == "share"}
    assert [round(sum(run)) for run in zip(*got.values(), strict=True)] == [100, 100]
    weights = [each["data"]["weight"] for each in findings if each["check"] == "share"]
    assert weights == [25, 25, 50]
    assert min(got["audit-c"]) > 0  # the heaviest gets GPUs even when it submits last
