"""Every kind's pod templates are found."""

import json

import pytest

from gpulab.fractions.migrate import Level, migrate_text

KEY = "kai.scheduler/container.{}.gpu-memory.portion.limit"
ENV = {"env": [{"name": "RUNAI_GPU_MEMORY_LIMIT", "value": "0.6"}]}


def parts(done, name="main", **more):
    """The annotations and the container, before or after migration."""
    annotations = {"gpu-fraction": "0.3", **more} | ({KEY.format(name): "0.6"} if done else {})
    return annotations, {"name": name, "image": "a:1"} | ({} if done else ENV)


def template(done):
    annotations, container = parts(done)
    return {"metadata": {"annotations": annotations}, "spec": {"containers": [container]}}


def nest(path, value):
    for step in reversed(path.split(".")):
        value = [value, value] if step == "[]" else {step: value}
    return value


def migrated(before):
    outcome = migrate_text(json.dumps(before))
    assert outcome.at(Level.PERSON) == []
    return json.loads(outcome.text)


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("PodTemplate", "template"),
        ("Deployment", "spec.template"),
        ("StatefulSet", "spec.template"),
        ("ReplicaSet", "spec.template"),
        ("DaemonSet", "spec.template"),
        ("ReplicationController", "spec.template"),
        ("Job", "spec.template"),
        ("Job", "spec.tasks.[].template"),
        ("CronJob", "spec.jobTemplate.spec.template"),
        ("LeaderWorkerSet", "spec.leaderWorkerTemplate.leaderTemplate"),
        ("LeaderWorkerSet", "spec.leaderWorkerTemplate.workerTemplate"),
        ("PyTorchJob", "spec.pytorchReplicaSpecs.Master.template"),
        ("MPIJob", "spec.mpiReplicaSpecs.Worker.template"),
        ("TFJob", "spec.tfReplicaSpecs.PS.template"),
        ("XGBoostJob", "spec.xgbReplicaSpecs.Worker.template"),
        ("JAXJob", "spec.jaxReplicaSpecs.Worker.template"),
        ("RayCluster", "spec.headGroupSpec.template"),
        ("RayCluster", "spec.workerGroupSpecs.[].template"),
        ("RayJob", "spec.rayClusterSpec.headGroupSpec.template"),
        ("RayJob", "spec.rayClusterSpec.workerGroupSpecs.[].template"),
        ("RayService", "spec.rayClusterConfig.headGroupSpec.template"),
        ("RayService", "spec.rayClusterConfig.workerGroupSpecs.[].template"),
        ("Service", "spec.template"),
        ("DynamoGraphDeployment", "spec.components.[].podTemplate"),
        ("SeldonDeployment", "spec.predictors.[].componentSpecs.[]"),
        ("JobSet", "spec.replicatedJobs.[].template.spec.template"),
    ],
)
def test_kinds_with_ordinary_templates(kind, path):
    before, after = ({"kind": kind, **nest(path, template(done))} for done in (False, True))
    assert migrated(before) == after


def unnamed(container):
    return {key: value for key, value in container.items() if key != "name"}


def notebook(annotations, container):
    pods = nest("spec.template.spec.containers", [container])
    return {"kind": "Notebook", "metadata": {"annotations": annotations}, **pods}


def cliques(annotations, container):
    clique = {"annotations": annotations, "podSpec": {"containers": [container]}}
    return {"kind": "PodCliqueSet", **nest("spec.template.cliques.[]", clique)}


def transformer(annotations, container):
    part = {"annotations": annotations, "containers": [container]}
    return {"kind": "InferenceService", "spec": {"transformer": part}}


def predictor(annotations, container):
    part = {"annotations": annotations, "model": unnamed(container)}
    return {"kind": "InferenceService", "spec": {"predictor": part}}


def nim(annotations, container):
    return {"kind": "NIMService", "spec": {"annotations": annotations, **unnamed(container)}}


def dynamo(annotations, container):
    service = {"annotations": annotations, "extraPodSpec": {"mainContainer": unnamed(container)}}
    return {"kind": "DynamoGraphDeployment", "spec": {"services": {"Decode": service}}}


def knative(annotations, container):
    pod = {"metadata": {"annotations": annotations}, "spec": {"containers": [unnamed(container)]}}
    return {"kind": "Service", "spec": {"template": pod}}


@pytest.mark.parametrize("build", [notebook, cliques, transformer])
def test_kinds_with_their_own_layout(build):
    before, after = (build(*parts(done, "kserve-container")) for done in (False, True))
    assert migrated(before) == after


@pytest.mark.parametrize("build", [transformer, predictor, nim, dynamo, knative])
def test_where_the_operator_names_the_container_the_manifest_must_say_it(build):
    outcome = migrate_text(json.dumps(build(*parts(False, "engine"))))
    assert not outcome.edits
    assert "the operator names the container" in outcome.at(Level.PERSON)[0].message
    said = {"gpu-fraction-container-name": "engine"}
    before, after = (build(*parts(done, "engine", **said)) for done in (False, True))
    assert migrated(before) == after


@pytest.mark.parametrize(
    "wrap",
    [
        lambda pod: {"kind": "List", "items": [{"kind": "Pod", **pod}]},
        lambda pod: {"kind": "List", "items": [{"kind": "PodList", "items": [pod, pod]}]},
        lambda pod: [{"kind": "Pod", **pod}, None],
    ],
)
def test_lists(wrap):
    assert migrated(wrap(template(False))) == wrap(template(True))


@pytest.mark.parametrize("kind", ["Workflow", "PipelineRun", "DevWorkspace", "NodeSet"])
def test_an_unknown_kind_is_listed_even_if_it_looks_ordinary(kind):
    outcome = migrate_text(json.dumps({"kind": kind, **nest("spec.template", template(False))}))
    assert not outcome.edits
    assert "a kind that gpulab cannot rewrite" in outcome.at(Level.PERSON)[0].message


def test_a_request_on_the_workload_is_not_taken_for_its_pods():
    annotations, container = parts(False)
    job = notebook(annotations, container) | {"kind": "Job"}
    (finding,) = migrate_text(json.dumps(job)).findings
    assert "annotates the workload, not its pod template" in finding.message
