"""What the exit-cost audit reads from files, before any lab starts."""

import json
import textwrap

import pytest

from driver import REPOSITORY, job
from gpulab.audit.exit_cost import audit, sources
from gpulab.audit.exit_cost.causes import requested_features
from gpulab.audit.exit_cost.pod_sets import pod_sets
from gpulab.audit.exit_cost.portable import portable
from gpulab.audit.exit_cost.references import scan
from gpulab.components.registry import schedulers
from gpulab.labs.options import LabOptions, describe
from gpulab.support.errors import InputError


@pytest.fixture
def scanned(write):
    def scanned(scheduler, content, name="file.yaml"):
        text = content if isinstance(content, str) else json.dumps(content, indent="\t")
        path = write(name, textwrap.dedent(text).lstrip("\n"))
        return scan(sources.read([path]), schedulers()[scheduler].vendor_names)

    return scanned


def references(files):
    return [(ref.line, ref.surface, ref.feature) for file in files for ref in file.references]


def metrics(files):
    return [(ref.line, ref.text) for file in files for ref in file.references]


RUNAI_POD = """
    apiVersion: v1
    kind: Pod
    metadata:
      name: notebook
      labels:
        project: vision
        app: runai-lookalike
      annotations:
        gpu-fraction: "0.5"
    spec:
      schedulerName: runai-scheduler
      priorityClassName: very-high
      nodeSelector:
        run.ai/type: a100
        gpu-memory: large
      tolerations:
        - key: node-role.kubernetes.io/runai-gpu-worker
      containers:
        - name: work
          env:
            - name: RUNAI_GPU_MEMORY_LIMIT
              value: "0.8"
"""


def test_kai_knows_the_names_of_runai(scanned):
    assert references(scanned("kai", RUNAI_POD)) == [
        (6, "pod-field", "quota"),
        (9, "pod-field", "fraction"),
        (11, "pod-field", None),
        (12, "pod-field", "priority"),
        (14, "node-label-or-taint", None),
        (17, "node-label-or-taint", None),
        (21, "pod-field", "fraction"),
    ]


@pytest.mark.parametrize("scheduler", ["kueue", "volcano"])
def test_the_names_of_another_scheduler_are_not_counted(scanned, scheduler):
    assert references(scanned(scheduler, RUNAI_POD)) == []


def test_plain_names_count_only_beside_the_scheduler_name(scanned):
    found = references(scanned("kai", RUNAI_POD.replace("runai-scheduler", "default-scheduler")))
    assert [line for line, _, _ in found] == [9, 14, 17, 21]


def test_a_priority_class_that_the_files_make_is_the_users_own(scanned):
    workload = job("train", priorityClassName="train")
    own = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    own |= {"metadata": {"name": "train"}, "value": 50}
    assert [feature for _, _, feature in references(scanned("kai", workload))] == ["priority"]
    assert references(scanned("kai", {"kind": "List", "items": [workload, own]})) == []


def test_roles_bindings_nodes_and_namespaces(scanned):
    text = """
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: reader}
        rules:
          - apiGroups:
              - batch
              - scheduling.run.ai
              - overrun.ai
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: reader}
        roleRef: {kind: ClusterRole, name: runai-job-viewer}
        subjects:
          - {kind: ServiceAccount, name: ci, namespace: runai-vision}
          - {kind: ServiceAccount, name: binder, namespace: kai-scheduler}
        ---
        apiVersion: v1
        kind: Node
        metadata: {name: one}
        spec:
          taints: [{key: run.ai/reserved, effect: NoSchedule}]
        ---
        apiVersion: v1
        kind: Namespace
        metadata: {name: runai-vision, labels: {runai/queue: vision}}
    """
    assert [(line, surface) for line, surface, _ in references(scanned("kai", text))] == [
        (7, "rbac"),
        (13, "rbac"),
        (16, "rbac"),
        (22, "node-label-or-taint"),
        (26, "namespace-label"),
    ]


def test_metrics_in_a_dashboard(scanned):
    query = 'sum(kueue_pending_workloads{kueue_team="a"}) /\nkueue_admitted_active_workloads'
    board = {"title": "kueue_overview", "panels": [{"targets": [{"expr": query}]}]}
    assert metrics(scanned("kueue", board, "board.json")) == [
        (7, "kueue_pending_workloads"),
        (7, "kueue_admitted_active_workloads"),
    ]


def test_metrics_in_a_bare_list_of_rules(scanned):
    text = """
        # volcano_in_a_comment
        - alert: Starved
          expr: >
            volcano_queue_allocated_milli_cpu
            < my_volcano_gauge +
            volcano_queue_deserved_milli_cpu
    """
    assert metrics(scanned("volcano", text)) == [
        (4, "volcano_queue_allocated_milli_cpu"),
        (6, "volcano_queue_deserved_milli_cpu"),
    ]


def test_metrics_in_a_dashboard_that_a_config_map_holds(scanned):
    text = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: boards}
        data:
          owner: runai_team
          board.json: |
            {"panels": [
              {"expr": "runai_gpu_utilization_per_workload"}]}
    """
    assert metrics(scanned("kai", text)) == [(8, "runai_gpu_utilization_per_workload")]


def test_a_merged_value_that_is_overridden_is_not_counted(scanned):
    text = """
        apiVersion: v1
        kind: Pod
        base: &base {schedulerName: kai-scheduler, priorityClassName: train}
        spec:
          <<: *base
          schedulerName: default-scheduler
    """
    (found,) = scanned("kai", text)
    assert [ref.text for ref in found.references if "spec" in ref.keys] == [
        "priorityClassName: train"
    ]


def test_the_record_of_an_earlier_apply_does_not_count_a_metric_again(scanned):
    rule = {"spec": {"groups": [{"rules": [{"expr": "kueue_pending_workloads > 0"}]}]}}
    record = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(rule)}
    exported = rule | {"metadata": {"annotations": record}}
    assert metrics(scanned("kueue", exported)) == [(7, "kueue_pending_workloads")]


@pytest.mark.parametrize(("pods", "features"), [(1, ["quota"]), (2, ["quota", "gang"])])
def test_kueue_admits_a_job_of_several_pods_as_a_gang(scanned, pods, features):
    (found,) = scanned("kueue", job("train", pods=pods, queue="research"))
    assert list(requested_features(found, schedulers()["kueue"].vendor_names)) == features


def namespace(name="vision", **metadata):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}}


def local_queue(name):
    metadata = {"name": name, "namespace": "vision"}
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "metadata": metadata}


PROJECT = {"runai/queue": "vision"}
OPTED_OUT = namespace(labels=PROJECT, annotations={"runai/enforce-scheduler-name": "false"})
VOLCANO = namespace(annotations={"scheduling.volcano.sh/queue-name": "research"})


@pytest.mark.parametrize(
    ("scheduler", "beside", "home", "pod_spec", "features"),
    [
        ("kai", namespace(labels=PROJECT), "vision", {}, ["quota"]),
        ("kai", namespace(labels=PROJECT), "speech", {}, []),
        ("kai", namespace("default", labels=PROJECT), None, {}, ["quota"]),
        (
            "kai",
            namespace(labels=PROJECT),
            "vision",
            {"priorityClassName": "very-high"},
            ["priority", "quota"],
        ),
        ("kai", OPTED_OUT, "vision", {}, []),
        ("kai", OPTED_OUT, "vision", {"schedulerName": "runai-scheduler"}, ["quota"]),
        ("kai", namespace(), "runai-speech", {}, ["quota"]),
        ("kai", namespace("runai-speech"), "runai-speech", {}, []),
        ("kai", namespace(), "runai-backend", {}, []),
        ("kueue", namespace(labels=PROJECT), "vision", {}, []),
        ("kueue", local_queue("default"), "vision", {}, ["quota", "gang"]),
        ("kueue", local_queue("research"), "vision", {}, []),
        ("volcano", VOLCANO, "vision", {"schedulerName": "volcano"}, ["quota"]),
        ("volcano", VOLCANO, "vision", {}, []),
    ],
)
def test_a_queue_from_the_namespace(scanned, scheduler, beside, home, pod_spec, features):
    workload = job("train", pods=2, **pod_spec)
    workload["metadata"]["namespace"] = home
    found, _ = scanned(scheduler, {"kind": "List", "items": [workload, beside]})
    assert list(requested_features(found, schedulers()[scheduler].vendor_names)) == features


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ("kueue-jobset/manifests/gang.yaml", [("learner", 1), ("sampler", 1)]),
        ("kueue-rayjob/manifests/gang.yaml", [("headGroupSpec", 1), ("gpu", 2)]),
        ("kueue-appwrapper/manifests/gang.yaml", [("components", 1)] * 2),
        ("kueue-training-operator/manifests/gang.yaml", [("", 2)]),
        ("kai-lws-topology/manifests/trio.yaml", [("workerTemplate", 3)]),
        ("volcano-gang/manifests/gang.yaml", []),
    ],
)
def test_the_pod_sets_of_the_librarys_workloads(manifest, expected):
    (document,) = sources.read([REPOSITORY / "scenarios" / manifest])
    assert [(each.name, each.count) for each in pod_sets(document.body)] == expected


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("PyTorchJob", "pytorchReplicaSpecs"),
        ("TFJob", "tfReplicaSpecs"),
        ("MPIJob", "mpiReplicaSpecs"),
        ("XGBoostJob", "xgbReplicaSpecs"),
        ("PaddleJob", "paddleReplicaSpecs"),
        ("JAXJob", "jaxReplicaSpecs"),
    ],
)
def test_a_kubeflow_job_asks_volcano_through_its_scheduling_policy(scanned, kind, key):
    template = job("")["spec"]["template"]
    roles = {"Chief": {"template": template}, "Worker": {"replicas": 3, "template": template}}
    policy = {"schedulingPolicy": {"queue": "research", "priorityClass": "high"}}
    body = {"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": "train"}}
    body["spec"] = {key: roles, "runPolicy": policy}
    assert [(each.name, each.count) for each in pod_sets(body)] == [("Chief", 1), ("Worker", 3)]
    (found,) = scanned("volcano", body)
    assert list(requested_features(found, schedulers()["volcano"].vendor_names)) == [
        "quota",
        "priority",
        "gang",
    ]
    assert references(scanned("kai", body)) == []


def test_the_names_in_runais_source(scanned):
    workload = job("train", priorityClassName="train-critical")
    workload["metadata"]["labels"] = {"runai/node-pool": "a100"}
    workload["metadata"]["annotations"] = {"runai-gpu-limit": "0.8"}
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": "RUNAI_PROJECT", "value": "vision"}]
    project = {"apiVersion": "kai.resources/v1alpha1", "kind": "Project"}
    found = references(scanned("kai", {"kind": "List", "items": [workload, project]}))
    assert [feature or surface for _, surface, feature in found] == (
        ["topology", "fraction", "priority", "quota", "vendor-resource"]
    )


def test_only_the_schedulers_part_of_a_node_affinity_is_kept(scanned):
    theirs, mine = ({"key": key, "operator": "Exists"} for key in ("run.ai/type", "example.com/x"))

    def kept(*terms):
        required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        (found,) = scanned("kai", job("train", affinity=affinity))
        return json.dumps(portable(found, schedulers()["kai"].vendor_names, ()))

    assert "run.ai/type" in kept([mine, theirs])
    assert "example.com/x" not in kept([mine, theirs])
    assert "affinity" not in kept([theirs], [mine])


@pytest.mark.parametrize(
    ("scheduler", "name", "content", "message"),
    [
        ("kia", "a.yaml", "a: 1", "unknown scheduler 'kia'"),
        ("kai", None, None, "there is no such file or folder"),
        ("kai", "README.md", "Words.", "there is no YAML or JSON in"),
        ("kai", "a.yaml", "a: 1\n b: 2", r"a\.yaml:2: broken YAML"),
        ("kai", "a.yaml", "apiVersion: v1\nkind: Pod\nkind: Job", r"a\.yaml:3: .* appears twice"),
    ],
)
def test_bad_input_starts_no_lab(write, tmp_path, home, scheduler, name, content, message):
    if name:
        write(f"manifests/{name}", content)
    events = []
    with pytest.raises(InputError, match=message):
        audit(
            describe(LabOptions()),
            scheduler,
            [tmp_path / "manifests"],
            events.append,
        )
    assert events == []
    assert not list(home.glob("labs/*"))


def test_a_path_that_cannot_be_looked_up_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="x" * 300):
        sources.read([tmp_path / ("x" * 300)])
