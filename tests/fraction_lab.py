"""Workloads with fractions, and what the tests of the upgrade do to a KAI lab."""

from gpulab.components.gpu_operator.observe import CLUSTER_POLICY, CUDA_LABEL, DRIVER_LABEL
from gpulab.fractions.workloads import has_fraction, live_pods
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.client import ApiError
from gpulab.kube.objects import (
    CRD,
    DEPLOYMENT,
    NODE,
    POD,
    Kind,
    Ref,
    name,
    new,
    phase,
    uid,
)
from gpulab.support.waiting import wait_for

OLD, NEW = "v0.15.2", "v0.16.9"
TEAM = "team"
SIZE = "nvidia.com/container.work.gpu-memory.limit"
PORTION = "kai.scheduler/container.work.gpu-memory.portion.limit"
#: As OpenShift names it.
POLICY = Ref(CLUSTER_POLICY, "gpu-cluster-policy")
CLAIM = Kind("v1", "PersistentVolumeClaim")
UPGRADE = ("fractions", "upgrade", "--pin", f"kai={NEW}", "--order")


def up(lab, *options):
    lab("up", "kai", "--shape", "small", "--pin", f"kai={OLD}", *options)


def set_drivers(kube, driver, cuda):
    for node in kube.items(NODE, labels={FAKE_GPUS: "true"}):
        kube.patch(Ref.of(node), {"metadata": {"labels": {DRIVER_LABEL: driver, CUDA_LABEL: cuda}}})


def template(app, asks, limit=None, **spec):
    container = {"name": "work", "image": "busybox:1.37"}
    if limit:
        container["env"] = [{"name": "RUNAI_GPU_MEMORY_LIMIT", "value": limit}]
    spec = {"schedulerName": "kai-scheduler", "containers": [container], **spec}
    return {"metadata": {"labels": {"app": app}, "annotations": asks}, "spec": spec}


def deployment(app, asks, limit=None, replicas=1):
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template(app, asks, limit)}
    return new(Ref(DEPLOYMENT, app, TEAM), spec=spec | {"replicas": replicas})


def job_spec(app, limit, **spec):
    return {
        "template": template(app, {"gpu-fraction": "0.25"}, limit, restartPolicy="Never", **spec)
    }


def bare_pod(app, limit=None):
    pod = new(Ref(POD, app, TEAM))
    made = template(app, {"gpu-fraction": "0.3"}, limit)
    return pod | {"metadata": pod["metadata"] | made["metadata"], "spec": made["spec"]}


def running(kube):
    return [pod for pod in kube.items(POD, TEAM) if phase(pod) == "Running"]


def until(condition):
    wait_for("the test's workloads", lambda: None if condition() else "not yet", 60)


def submit(kube, *objects, running_pods):
    made = [kube.create(obj) for obj in objects]
    until(lambda: len(running(kube)) == running_pods)
    return made


def fractions(kube):
    return list(filter(has_fraction, live_pods(kube)))


def saved(lab, *parts):
    (folder,) = (lab.home / "upgrades").iterdir()
    return folder.joinpath(TEAM, *parts)


def reference_to(owner):
    keys = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return keys | {"name": name(owner), "uid": uid(owner)}


def crd_of(group, version, kind, scope):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return new(Ref(CRD, f"{plural}.{group}"), spec=spec)


def serve_kind(kube, group, version, kind, scope):
    ref = Ref.of(kube.create(crd_of(group, version, kind, scope)))
    until(lambda: kube.serves(Kind(f"{group}/{version}", kind)))
    return ref


def refuse_pods(kube, annotations, message):
    """Have the API server refuse each pod that has all these annotations' keys."""
    kinds = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    policy, binding = (Ref(Kind("admissionregistration.k8s.io/v1", k), "pair") for k in kinds)
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods"],
    }
    both = f"{list(annotations)}.all(k, k in object.metadata.?annotations.orValue({{}}))"
    validations = [{"expression": f"!{both}", "message": message}]
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
    kube.create(new(policy, spec=spec))
    kube.create(new(binding, spec={"policyName": "pair", "validationActions": ["Deny"]}))
    trial = bare_pod("trial")
    trial["metadata"]["annotations"] = annotations

    def is_refused():
        try:
            kube.create(trial, dry_run=True)
        except ApiError as error:
            return message in str(error)
        return False

    until(is_refused)
    return [binding, policy]
