"""`lab.refused`, `lab.kubectl`, kustomizations, and the annotations that time a pod's end."""

import json
import re

import pytest

from driver import REPOSITORY, Driver, job, write_scenario
from gpulab.kube.objects import Kind, Ref, new
from gpulab.runner import manifests
from gpulab.scenario import loader

pytestmark = pytest.mark.thorough
QUEUES = (REPOSITORY / "scenarios/kueue-preemption/manifests/queues.yaml").read_text()
CONFIG = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def test_a_refusal_is_a_check_and_changes_nothing(gpulab, tmp_path):
    body = """
        lab.submit("two.yaml")
        lab.refused("four.yaml", saying="immutable")
        lab.refused("queue.yaml", saying="vjob.kb.io")
    """
    two, four, queue = job("a", pods=2), job("a", pods=4), job("b", queue="Not_A_Name")
    folder = write_scenario(tmp_path, body, 'needs=["kueue"]', two=two, four=four, queue=queue)
    assert "ok  four.yaml: refused, saying 'immutable'" in gpulab("run", folder)


def test_what_is_accepted_or_refused_otherwise_fails(gpulab, tmp_path):
    both = {"apiVersion": "v1", "kind": "List", "items": [CONFIG, job("a", pods=-1)]}
    body = """
        try:
            lab.refused("both.yaml", saying="quota", timeout=0)
        finally:
            print("made:", lab.kubectl("get", "configmap/settings", "--ignore-not-found") or None)
    """
    output = gpulab("run", write_scenario(tmp_path, body, both=both), code=1)
    assert re.search(r"ConfigMap settings +accepted\n +Job a +refused: .*Invalid value", output)
    assert "made: None" in output


def test_a_missing_namespace_or_kind_is_no_refusal(gpulab, tmp_path):
    body = 'lab.refused("a.yaml")'
    write_scenario(tmp_path / "a", body, a=CONFIG | {"metadata": {"name": "a", "namespace": "no"}})
    write_scenario(tmp_path / "b", body, a=CONFIG | {"kind": "ConfigMop"})
    output = gpulab("run", tmp_path, code=2)
    assert "0 passed, 2 failed" in output
    assert 'namespaces "no" not found' in output and "the cluster has no ConfigMop" in output


def test_a_webhook_that_cannot_be_reached_is_no_refusal(gpulab, tmp_path):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "absent.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"checked": "yes"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    hook = new(Ref(kind, "absent"), webhooks=[webhook])
    checked = CONFIG | {"metadata": {"name": "a", "labels": {"checked": "yes"}}}
    body = 'lab.apply("hook.yaml")\nlab.refused("a.yaml")'
    output = gpulab("run", write_scenario(tmp_path, body, hook=hook, a=checked), code=3)
    assert 'failed calling webhook "absent.example.com"' in output


def test_kubectl_works_in_the_runs_folder_and_namespace(gpulab, tmp_path):
    body = """
        lab.kubectl("apply", "-f", "config.yaml")
        lab.check("it is there", lambda: "settings" in str(lab.objects("v1", "ConfigMap")), hold=0)
        assert lab.kubectl("get", "-f", "theirs.yaml", "-o", "name") == "service/kubernetes\\n"
        lab.kubectl("get", "job", "no such")
    """
    metadata = {"name": "kubernetes", "namespace": "default"}
    theirs = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
    output = gpulab("run", write_scenario(tmp_path, body, config=CONFIG, theirs=theirs), code=2)
    assert "scenario.py:9: `kubectl get job 'no such'` failed" in output and "NotFound" in output


def kustomization(folder, text, **files):
    folder.mkdir(parents=True)
    (folder / "kustomization.yaml").write_text(text)
    for stem, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / f"{stem}.yaml").write_text(text)


def test_a_kustomization_is_copied_scaled_applied_submitted_and_replaced(gpulab, tmp_path):
    body = """
        lab.apply("overlays/prod")
        lab.expect(lab.submit("jobs/kustomization.yaml", copies=2), running=1, pending=1, hold=0)
        assert lab.kubectl("get", "jobs", "-o", "jsonpath={..limits.*}") == "4 4"
        assert "job.batch/nightly-train-2" in lab.kubectl("get", "jobs", "-o", "name")
    """
    control = 'Control("c", replace={"overlays/prod": "base"}, instead=dict(running=2))'
    declared = f'needs=["kueue"], gpus=128, scales=True, control={control}'
    folder = write_scenario(tmp_path / "original", body, declared)
    kustomization(folder / "base", "resources: [queues.yaml]", queues=QUEUES)
    quota = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
    patch = {"target": {"kind": "ClusterQueue"}, "patch": f"- {{op: add, path: {quota}, value: 8}}"}
    overlay = {"resources": ["../../base"], "patches": [patch]}
    kustomization(folder / "overlays/prod", json.dumps(overlay))
    jobs = "{resources: [job.yaml], namePrefix: nightly-, images: [{name: busybox, newTag: new}]}"
    kustomization(folder / "jobs", jobs, job=job("train", queue="research"))

    assert "busybox:new" in manifests.images_in(folder)
    assert "Kustomization" not in manifests.kinds_in(folder)
    loader.copy_scenario(str(folder), copy := tmp_path / "copy", "./copy")
    gpulab("run", copy)
    assert "failed as it should" in gpulab("run", copy, "--control")


def test_a_broken_kustomization_starts_no_lab(other, tmp_path):
    for name, text in {"a": "resources: [absent.yaml]", "b": "resources: [pod.yaml]"}.items():
        folder = write_scenario(tmp_path / name, 'lab.apply("prod")')
        metadata = {"name": "one", "annotations": {"gpulab.dev/duration": "soon"}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        kustomization(folder / "prod", text, pod=pod)
    output = other("run", tmp_path, code=2)
    assert "a/prod: kustomize cannot build this" in output and "absent.yaml" in output
    assert "b/prod: Pod one: gpulab.dev/duration must be" in output
    assert other.processes() == []


def lasting(name, duration, **spec):
    found = job(name, gpus=1, **spec)
    found["spec"]["template"]["metadata"] = {"annotations": {"gpulab.dev/duration": duration}}
    return found


def test_a_pod_succeeds_after_its_duration_however_often_it_is_edited(gpulab, tmp_path):
    body = """
        import itertools
        from datetime import datetime
        brief, long = lab.submit("brief.yaml"), lab.submit("long.yaml")
        lab.expect(long, running=1, hold=0)
        # Only a manifest's value is checked. KWOK must not take this one for no time at all.
        lab.kubectl("annotate", "pods", "-ljob-name=long", "gpulab.dev/duration=x", "--overwrite")
        edits = itertools.count()

        def ended_though_edited():
            lab.kubectl("label", "pods", "--all", f"edit={next(edits)}", "--overwrite")
            return any(pod["status"]["phase"] == "Succeeded" for pod in lab.objects("v1", "Pod"))

        lab.check("it ends", ended_though_edited, hold=0)
        lab.expect(brief + long, running=1, finished=1, failed=0)
        times = "jsonpath={..status.startTime} {..finishedAt}"
        times = lab.kubectl("get", "pods", "-l", "job-name=brief", "-o", times)
        start, end = map(datetime.fromisoformat, times.split())
        assert (end - start).total_seconds() >= 4, times
    """
    brief, long = lasting("brief", "0.05m1000ms"), lasting("long", "1h")
    gpulab("run", write_scenario(tmp_path, body, brief=brief, long=long))


def test_only_a_pod_that_ignores_sigterm_uses_its_grace_period(gpulab, tmp_path):
    body = """
        import time
        lab.expect(lab.submit("slow.yaml") + lab.submit("quick.yaml"), running=2, hold=0)
        lab.kubectl("annotate", "pods", "-ljob-name=slow", "gpulab.dev/ignores-sigterm=true")
        quick, slow = sorted(pod["metadata"]["name"] for pod in lab.objects("v1", "Pod"))

        def gone(name):
            return all(pod["metadata"]["name"] != name for pod in lab.objects("v1", "Pod"))

        deleted = time.monotonic()
        lab.kubectl("delete", "pod", slow, "--grace-period=4", "--wait=false")
        lab.kubectl("delete", "pod", quick, "--grace-period=3600", "--wait=false")
        lab.check("the slow one goes", lambda: gone(slow), hold=0)
        assert time.monotonic() - deleted >= 4
        lab.check("the quick one has gone", lambda: gone(quick), hold=0)
    """
    slow, quick = job("slow", gpus=1), job("quick", gpus=1)
    gpulab("run", write_scenario(tmp_path, body, slow=slow, quick=quick))


def test_on_another_target_the_run_ends_the_pod_and_asks_before_kubectl(gpulab, tmp_path):
    """KWOK leaves this node alone, so the scenario starts the pod, as a kubelet would."""
    cluster = {"kubeconfig": str(gpulab.folder / "kubeconfig"), "context": "gpulab-local"}
    settings = {"target": "existing", "components": [], **cluster}
    (inventory := tmp_path / "guest.py").write_text(f'lab = [("@local", {settings})]')
    guest = Driver(tmp_path, "guest", ["-i", inventory])
    body = """
        import json, time
        lab.apply("node.yaml")
        jobs = lab.submit("job.yaml")
        lab.check("it has a pod", lambda: lab.objects("v1", "Pod"), hold=0)
        (pod,) = (found["metadata"]["name"] for found in lab.objects("v1", "Pod"))
        running = {"running": {"startedAt": time.strftime("%FT%TZ", time.gmtime())}}
        container = {"name": "work", "image": "busybox", "state": running}
        status = {"status": {"phase": "Running", "containerStatuses": [container]}}
        lab.kubectl("patch", "pod", pod, "--subresource=status", "-p", json.dumps(status))
        lab.expect(jobs, finished=1, failed=0, hold=0)
    """
    brief = lasting("brief", "1s", nodeName="real")
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}}
    folder = write_scenario(tmp_path / "brief", body, node=node, job=brief)
    assert "Run the kubectl commands of brief" in guest("run", folder, code=2)
    assert "PASSED brief" in guest("run", folder, "--yes")
