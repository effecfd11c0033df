"""The upgrade stops nothing that it need not stop, or could not bring back."""

import pytest

from driver import job
from fraction_lab import (
    CLAIM,
    OLD,
    POLICY,
    PORTION,
    TEAM,
    UPGRADE,
    bare_pod,
    deployment,
    job_spec,
    reference_to,
    refuse_pods,
    running,
    saved,
    serve_kind,
    set_drivers,
    submit,
    until,
)
from gpulab.components.kai.sharing import AGENT_READY
from gpulab.kube.objects import (
    CONFIG_MAP,
    CRON_JOB,
    DEPLOYMENT,
    JOB,
    NODE,
    SECRET,
    Kind,
    Ref,
    annotations_of,
    is_true,
    name,
    new,
    owners,
    uid,
)
from gpulab.runner.writer import succeed

pytestmark = pytest.mark.thorough

#: Only the drivers are old, so the whole upgrade takes seconds.
DRIVERS_ONLY = ("fractions", "upgrade", "--pin", f"kai={OLD}", "--order", "stack-first", "--yes")


def pod_uids(kube):
    return sorted(map(uid, running(kube)))


def set_agent(kube, status):
    entry = (
        {"type": AGENT_READY, "status": status}
        if status
        else {"type": AGENT_READY, "$patch": "delete"}
    )
    kube.patch(Ref(NODE, "node-1"), {"status": {"conditions": [entry]}}, "status", strategic=True)


def owned(obj, *owners, controller=False):
    references = [reference_to(owner) | {"controller": controller} for owner in owners]
    obj["metadata"] |= {"namespace": TEAM, "ownerReferences": references}
    return obj


def claim(stem):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return new(Ref(CLAIM, stem, TEAM), spec=spec)


def test_after_a_failed_check_it_only_verifies_and_after_success_it_changes_nothing(lab):
    kube = lab.kube
    submit(kube, new(Ref(JOB, "tune", TEAM), spec=job_spec("tune", "0.5")), running_pods=1)
    original = pod_uids(kube)
    set_agent(kube, "False")
    try:
        first = lab(*DRIVERS_ONLY, code=1)
        assert "only verifies again" in first and pod_uids(kube) != original
        resubmitted = pod_uids(kube)
        assert "Deleted" not in lab(*DRIVERS_ONLY, code=1)
        set_agent(kube, "True")
        assert "Deleted" not in lab(*DRIVERS_ONLY)
    finally:
        set_agent(kube, None)

    record = saved(lab).parent / "upgrade.json"
    before = record.stat().st_mtime_ns  # each probe is recorded
    for again in ((), ("--folder", record.parent)):
        assert "a small fraction" in lab(*DRIVERS_ONLY, *again)
    assert record.stat().st_mtime_ns == before

    set_drivers(kube, "580.126.20", "13.0")  # as when an old node joins
    assert "fractions need 615" in lab(*DRIVERS_ONLY, code=1)
    assert pod_uids(kube) == resubmitted
    assert "Delete Job.batch team/tune" in lab(*UPGRADE, "stack-first", "--dry")  # a new goal


def test_a_cluster_that_is_at_its_goal_is_only_verified(lab):
    set_drivers(lab.kube, "615.71.09", "13.4")
    submit(lab.kube, bare_pod("notebook"), running_pods=1)
    before = pod_uids(lab.kube)
    output = lab(*DRIVERS_ONLY)
    assert "need no upgrade" in output and "unavailable" not in output
    assert pod_uids(lab.kube) == before


def test_all_that_goes_is_shown_and_what_has_another_owner_is_not(lab):
    kube = lab.kube
    (serve,) = submit(kube, deployment("serve", {"gpu-fraction": "0.2"}), running_pods=1)
    keeper = kube.create(new(Ref(CONFIG_MAP, "keeper", TEAM)))
    between = kube.create(owned(new(Ref(CONFIG_MAP, "between", TEAM)), serve))
    kube.create(owned(new(Ref(SECRET, "far-down", TEAM)), between, serve))
    shared = kube.create(owned(claim("shared"), serve, keeper))

    output = lab(*DRIVERS_ONLY)
    assert "and with it, ConfigMap: between" in output and "Secret: far-down" in output
    assert "and with it, ReplicaSet.apps: serve-" in output and "Pod: serve-" in output
    assert "keeper" not in output and "PersistentVolumeClaim" not in output
    until(lambda: kube.get(Ref(SECRET, "far-down", TEAM)) is None)
    assert "deletionTimestamp" not in kube.get(Ref.of(shared))["metadata"]
    kube.delete(Ref.of(keeper))


def test_a_volume_or_other_gpu_work_behind_any_owner_needs_a_person(lab):
    kube = lab.kube
    crd = serve_kind(kube, "example.dev", "v1", "RagService", "Namespaced")
    try:
        rag = kube.create(new(Ref(Kind("example.dev/v1", "RagService"), "rag", TEAM), spec={}))
        sibling = kube.create(owned(new(Ref(CONFIG_MAP, "index", TEAM)), rag))
        kube.create(owned(claim("vectors"), sibling))
        mounting = deployment("mounting", {"gpu-fraction": "0.2"})
        volume = {"name": "settings", "configMap": {"name": "settings"}}
        mounting["spec"]["template"]["spec"]["volumes"] = [volume]
        fraction = owned(bare_pod("embedder"), rag, controller=True)
        whole = owned(job("llm", gpus=1, schedulerName="kai-scheduler"), rag)
        *_, mounting = submit(kube, fraction, whole, mounting, running_pods=3)
        kube.create(owned(new(Ref(CONFIG_MAP, "settings", TEAM)), mounting))
        before = pod_uids(kube)

        output = " ".join(lab(*DRIVERS_ONLY, code=1).split())
        assert "team/rag owns PersistentVolumeClaim team/vectors" in output
        assert "team/rag also has GPU work that is no fraction, in llm-" in output
        assert "does not know what deleting a RagService.example.dev does" in output
        assert "team/mounting owns ConfigMap team/settings" in output
        assert pod_uids(kube) == before
    finally:
        kube.delete(crd)


def test_a_cron_jobs_running_job_runs_again_and_its_history_stays(lab):
    kube, spec = lab.kube, job_spec("nightly", "0.5")
    schedule = {"schedule": "0 0 29 2 *", "concurrencyPolicy": "Forbid"}
    ref = Ref(CRON_JOB, "nightly", TEAM)
    cron = kube.create(new(ref, spec=schedule | {"jobTemplate": {"spec": spec}}))
    past, current = (Ref(JOB, f"nightly-{number}", TEAM) for number in (1, 2))
    (history,) = submit(kube, owned(new(past, spec=spec), cron, controller=True), running_pods=1)
    succeed(kube, running(kube)[0])
    until(lambda: is_true(kube.get(past), "Complete"))
    submit(kube, owned(new(current, spec=spec), cron, controller=True), running_pods=1)

    lab(*DRIVERS_ONLY)
    (pod,) = running(kube)
    assert name(pod).startswith(current.name) and annotations_of(pod)[PORTION] == "0.5"
    again = kube.get(ref)
    assert uid(again) != uid(cron) and uid(kube.get(past)) == uid(history)
    assert [owners(kube.get(each))[0]["uid"] for each in (past, current)] == [uid(again)] * 2
    assert [each["uid"] for each in again["status"]["active"]] == [uid(kube.get(current))]


def test_a_form_that_the_cluster_would_refuse_is_found_while_the_workload_runs(lab):
    kube = lab.kube
    submit(kube, deployment("serve", {"gpu-fraction": "0.2"}, "0.5"), running_pods=1)
    before = pod_uids(kube)
    made = refuse_pods(kube, {PORTION: "0.5"}, "no limits here")
    try:
        output = " ".join(lab(*DRIVERS_ONLY, code=1).split())
    finally:
        for ref in made:
            kube.delete(ref)
    assert "migrated-guide.yaml: the cluster would refuse it" in output
    assert "no limits here" in output and pod_uids(kube) == before


def test_a_quota_that_the_workload_itself_fills_is_no_obstacle(lab):
    kube, ref = lab.kube, Ref(Kind("v1", "ResourceQuota"), "one-pod", TEAM)
    submit(kube, bare_pod("notebook", "0.6"), running_pods=1)
    kube.create(new(ref, spec={"hard": {"pods": "1"}}))
    try:
        until(lambda: kube.get(ref)["status"].get("used") == {"pods": "1"})
        output = lab(*DRIVERS_ONLY, "--dry")
    finally:
        kube.delete(ref)
    assert "Delete Pod team/notebook" in output and "Needs a person" not in output


@pytest.fixture
def refused(lab, runai):
    """Runs the upgrade on the stand-in for Run:ai, which must end with every pod as it was."""
    guest, _ = runai

    def refused():
        before = pod_uids(lab.kube)
        output = guest(
            "fractions", "upgrade", "--order", "stack-first", "--yes", "-n", TEAM, code=1
        )
        assert before and pod_uids(lab.kube) == before and "Deleted" not in output
        return " ".join(output.split())

    return refused


def test_a_runtime_without_nri_or_an_old_operand_stops_it_beforehand(lab, refused):
    kube, node = lab.kube, Ref(NODE, "node-2")
    submit(kube, bare_pod("notebook"), running_pods=1)
    pins = {"toolkit": {"version": "v1.17.5-ubuntu20.04"}, "devicePlugin": {"version": "v0.17.1"}}
    kube.patch(POLICY, {"spec": pins})
    runtime = {"containerRuntimeVersion": "containerd://1.7.30"}
    kube.patch(node, {"status": {"nodeInfo": runtime}}, "status")
    try:
        output = refused()
    finally:
        kube.patch(node, {"status": {"nodeInfo": {"containerRuntimeVersion": ""}}}, "status")
    assert "node-2, runtime: containerd 1.7.30, and fractions need containerd 2.0" in output
    assert "toolkit" not in output  # they are the old chart's defaults, which its upgrade replaces

    kube.patch(POLICY, {"metadata": {"labels": {"app.kubernetes.io/version": "v26.7.1"}}})
    output = refused()
    assert "container toolkit: 1.17.5, and fractions need 1.20.1" in output
    assert "device plugin: 0.17.1, and fractions need 0.20.1" in output


def test_an_operator_from_olm_is_found_with_its_version(lab, runai, refused):
    kube, (guest, made) = lab.kube, runai
    submit(kube, bare_pod("notebook"), running_pods=1)
    kube.patch(POLICY, {"metadata": {"labels": None}})
    operator = Ref(DEPLOYMENT, "gpu-operator", "gpu-operator")
    by_digest = [{"name": "work", "image": f"gpu-operator@sha256:{'0' * 64}"}]
    kube.patch(operator, {"spec": {"template": {"spec": {"containers": by_digest}}}})
    assert "neither OLM nor its image shows the GPU Operator's version" in refused()

    group, kind = "operators.coreos.com", "ClusterServiceVersion"
    made.append(serve_kind(kube, group, "v1alpha1", kind, "Namespaced"))
    for version, state in (("26.3.3", "Succeeded"), ("26.7.1", "Installing")):
        ref = Ref(
            Kind(f"{group}/v1alpha1", kind), f"gpu-operator-certified.v{version}", "gpu-operator"
        )
        kube.create(new(ref, spec={"version": version}, status={"phase": state}))
    assert "26.3.3, and fractions need 26.7.1" in guest("fractions", "check", code=1)


def test_a_workload_with_only_a_form_that_the_new_validator_refuses_keeps_running(lab, refused):
    submit(lab.kube, deployment("serve", {"gpu-memory": "4000"}, "4000M"), running_pods=1)
    output = refused()
    assert "migrated-guide.yaml: Deployment 'serve': KAI refuses gpu-memory" in output
    assert "migrated-kai.yaml: Deployment 'serve': the limit 4000M is below" in output
