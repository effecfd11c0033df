"""The rules of `gpulab check`. tests/lab/test_check.py shows each harm on a real scheduler."""

import re
from dataclasses import replace

import pytest
import yaml

from driver import REPOSITORY, job
from gpulab.capture.folder import read_capture
from gpulab.check.findings import check, errors_added
from gpulab.check.inputs import Sources, labels_in_a_lab, read_inputs
from gpulab.components.kueue.api import RESOURCE_FLAVOR
from gpulab.components.rules import Rule
from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS, load_shape
from gpulab.kube.objects import Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.report import check as report
from gpulab.runner.manifests import read_all
from gpulab.scenario.loader import load
from gpulab.search.cases import Arrival, Counterexample, End, Job, Violation
from gpulab.search.model import model_of
from gpulab.search.scenario_files import write_scenario
from gpulab.support.errors import InputError
from published_schemas import checked
from queue_manifests import (
    KUEUE,
    cluster_queue,
    flavor,
    kai_queue,
    obj,
    volcano_queue,
    volcano_values,
)

EXAMPLE = REPOSITORY / "examples" / "capture"
PRODUCT, H100 = "nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3"
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
TAINTED = [obj("v1", "Node", f"node-{n}", taints=[TAINT]) for n in range(1, 9)]
SPACE = obj("v1", "Namespace", "team")


def in_team(made):
    return made | {"metadata": made["metadata"] | {"namespace": "team"}}


def kueue(**configuration):
    return {"kueue": [{"managerConfig": {"controllerManagerConfigYaml": configuration}}]}


def pair(**first):
    return [
        flavor(),
        *cluster_queue("a", cohortName="all", **first),
        *cluster_queue("b", cohortName="all"),
    ]


@pytest.fixture
def read(write):
    return lambda objects: read_all([write("queues.yaml", yaml.safe_dump_all(objects))])


@pytest.fixture
def found(read):
    def findings(objects, values=None):
        result = check(Sources(load_shape("default"), read(objects), values=values))
        return [f"{each.severity} {each.rule} {each.object}" for each in result.findings]

    return findings


SOUND = {
    "a cohort with no object": (pair(), None),
    "a lender that lends nothing": (pair(preemption={}, quota={"lendingLimit": 0}), None),
    "CPU that is borrowed": (pair(cpu=0), None),
    "a weight under fair sharing": (pair(fairSharing={"weight": 2}), kueue(fairSharing={})),
    "CPU that Kueue does not count": (
        [flavor(), *cluster_queue("a", cpu=None)],
        kueue(resources={"excludeResourcePrefixes": ["cpu"]}),
    ),
    "two lone cohorts": (
        [
            flavor(),
            *cluster_queue("a", cohortName="team-a"),
            *cluster_queue("b", cohortName="team-b"),
        ],
        None,
    ),
    "a tolerated taint": ([*TAINTED, flavor(tolerations=[TAINT]), *cluster_queue("a")], None),
    "a declared taint": ([*TAINTED, flavor(nodeTaints=[TAINT]), *cluster_queue("a")], None),
    "a default queue": (
        [SPACE, flavor(), cluster_queue("default")[0], in_team(cluster_queue("default")[1])],
        None,
    ),
    "jobs that need no queue name": ([SPACE, *pair()], kueue(manageJobsWithoutQueueName=True)),
    "a ResourceQuota": (
        [SPACE, in_team(obj("v1", "ResourceQuota", "q", hard={f"requests.{GPU}": 8})), *pair()],
        None,
    ),
    "a job with no namespace": (
        [flavor(), cluster_queue("a")[0], in_team(cluster_queue("a")[1]), job("j", queue="a")],
        None,
    ),
    "KAI's own queue and class": (
        [kai_queue("a", parent="default-parent-queue"), job("j", priorityClassName="train")],
        None,
    ),
    "a KAI parent with no bound": ([kai_queue("top", -1), kai_queue("a", 64, parent="top")], None),
    "Volcano's own queues": ([volcano_queue("a", parent="root"), volcano_queue("b")], None),
    "a Volcano queue that cannot borrow": (
        [volcano_queue("a"), volcano_queue("b", reclaimable=False, capability={GPU: 8})],
        None,
    ),
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_queues_have_no_finding(found, case):
    assert found(*SOUND[case]) == []


FAULTY = [
    ([flavor(), *cluster_queue("a", 65)], None, ["warning quota-beyond-nodes ClusterQueue/a"]),
    (pair(preemption={}), None, ["warning lends-without-reclaim ClusterQueue/a"]),
    (pair(fairSharing={"weight": 2}), None, ["warning ignored-setting ClusterQueue/a"]),
    (
        pair(fairSharing={"weight": "0"}),
        kueue(fairSharing={}),
        ["warning zero-weight ClusterQueue/a"],
    ),
    (pair(cohortname="all"), None, ["warning unknown-field ClusterQueue/a"]),
    (pair(namespaceSelector=None), None, ["error namespace-not-selected LocalQueue/a"]),
    ([*TAINTED, *pair()], None, ["warning flavor-taint ResourceFlavor/gpus"]),
    ([SPACE, *pair()], None, ["warning queue-bypass Namespace/team"]),
    ([*pair(), job("j", queue="c")], None, ["error no-such-queue Job/j"]),
    ([*pair(), job("j", priorityClassName="train")], None, ["error no-such-priority-class Job/j"]),
    (
        [flavor(labels={PRODUCT: H100.lower()}), *cluster_queue("a")],
        None,
        [
            "error flavor-without-nodes ResourceFlavor/gpus",
            "warning unused-nodes ResourceFlavor/gpus",
        ],
    ),
    (  # the nodes of a like name have their flavor, so this one is for a pool to come
        [
            *pair(),
            flavor("new", {PRODUCT: H100.replace("100", "200")}),
            *cluster_queue("c", 8, "new"),
        ],
        None,
        ["warning flavor-without-nodes ResourceFlavor/new"],
    ),
    (
        [*pair(), flavor("rack", {LEVELS["rack"]: "rack-1"}), *cluster_queue("c", 8, "rack")],
        None,
        ["warning flavors-overlap ResourceFlavor/rack"],
    ),
    (
        [*pair(), obj(KUEUE, "Cohort", "all", parentName="all")],
        None,
        ["error parent-cycle Cohort/all"],
    ),
    ([kai_queue("a", 8, limit=None)], None, ["error quota-over-limit Queue/a"]),
    ([kai_queue("a", -1, parent="a")], None, ["error parent-cycle Queue/a"]),
    ([kai_queue("a", cpu={"limit": 1000})], None, ["warning cpu-before-gpus Queue/a"]),
    ([kai_queue("a", 40), kai_queue("b", 32)], None, ["warning quota-beyond-nodes Queue/a"]),
    (
        [volcano_queue("a"), volcano_queue("b")],
        {"volcano": [{"custom": {"scheduler_config_override": None}}]},
        [
            f"warning {r} Queue/{q}"
            for q in "ab"
            for r in ("lends-without-reclaim", "ignored-setting")
        ],
    ),
    (
        [volcano_queue("top"), volcano_queue("a", parent="top")],
        {"volcano": [volcano_values("allocate, reclaim", "capacity")]},
        ["warning ignored-setting Queue/a"],
    ),
]


@pytest.mark.parametrize(("objects", "values", "expected"), FAULTY)
def test_a_fault_gives_just_its_findings(found, objects, values, expected):
    assert found(objects, values) == expected


def test_a_shapes_nodes_have_the_platform_labels_that_they_have_in_a_lab():
    (node,) = load_shape("single").fake_nodes()
    assert labels_in_a_lab(node)["kubernetes.io/arch"] == "amd64"


def test_a_pools_nodes_have_the_labels_that_a_lab_gives_them(read):
    documents = read([flavor(labels={FAKE_GPUS: "true"}), *cluster_queue("a")])
    found = check(Sources(load_shape("mixed"), documents)).findings
    assert Rule.FLAVOR_WITHOUT_NODES not in [each.rule for each in found]


def test_the_older_api_version_reads_alike(found):
    queue, local = cluster_queue("a", cohort="al", admissionChecks=["budget"])
    older = queue | {"apiVersion": "kueue.x-k8s.io/v1beta1"}
    assert found([flavor(), obj(KUEUE, "Cohort", "all"), older, local]) == [
        "error no-such-admission-check ClusterQueue/a",
        "warning no-such-cohort ClusterQueue/a",
    ]


def test_a_config_map_among_the_manifests_is_the_configuration(found):
    file = volcano_values("allocate", "proportion")["custom"]["scheduler_config_override"]
    config_map = obj("v1", "ConfigMap", "volcano-scheduler-configmap") | {"data": {"conf": file}}
    assert found([config_map, volcano_queue("a")]) == ["warning ignored-setting Queue/a"]


def test_an_annotation_silences_a_rule_for_its_object_alone(found):
    objects = [flavor(), *cluster_queue("a", flavor="x"), *cluster_queue("b", flavor="x")]
    objects[1]["metadata"]["annotations"] = {"gpulab.dev/ignore": "zero-weight, No-Such-Flavor"}
    assert found(objects) == ["error no-such-flavor ClusterQueue/b"]
    objects[1]["metadata"]["annotations"] = {"gpulab.dev/ignore": "no-such-flavour"}
    with pytest.raises(InputError, match="did you mean 'no-such-flavor'"):
        found(objects)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([flavor()], "there is no queue of kueue, kai or volcano"),
        (cluster_queue("a", "8 GPUs"), r"queues.yaml:1: .*nominalQuota"),
        (cluster_queue("a", resourceGroups=[{"flavors": 3}]), "flavors"),
        (cluster_queue("a", resourceGroups=[{"coveredResources": []}]), "flavors"),
        (cluster_queue("a", namespaceSelector={"matchExpressions": [{}]}), "matchExpressions"),
        ([kai_queue("a", "many")], "quota"),
        ([obj("v1", "Node", "node-1", taints=[{"key": "a"}])], "effect"),
        ([obj("v1", "Node", "node-1", taints=[{"key": "a", "effect": "No"}])], "effect"),
    ],
)
def test_bad_input(found, objects, words):
    with pytest.raises(InputError, match=words):
        found(objects)


def test_a_finding_has_its_file_and_line_in_each_report(read):
    (first, *_) = documents = read([*cluster_queue("a", flavor="gpu<s>|"), flavor("gpu-s")])
    result = check(Sources(load_shape("default"), documents))
    (finding,) = checked("check", report.check_json(result))["findings"]
    assert "gpu<s>|" in first.path.read_text().splitlines()[finding["line"] - 1]
    assert next(report.lines(result)).startswith(f"{first.path}:{finding['line']}: error: ")
    assert r"`there is no ResourceFlavor gpu<s>\|, so" in report.markdown(result)
    assert result.exit_code == 1


def test_a_captures_findings_point_into_its_files():
    result = check(Sources(read_capture(EXAMPLE)), EXAMPLE)
    assert result.exit_code == 0 and result.findings
    assert all(each.file.startswith(str(EXAMPLE)) and each.line for each in result.findings)


def test_a_change_is_blamed_only_for_the_errors_that_it_adds(read):
    capture = read_capture(EXAMPLE)
    gone = [Ref(RESOURCE_FLAVOR, "h100")]
    assert [each.rule for each in errors_added(Sources(capture, deleted=gone))] == [
        Rule.NO_SUCH_FLAVOR
    ] * 2
    broken = replace(capture, objects=tuple(o for o in capture.objects if Ref.of(o) not in gone))
    assert errors_added(Sources(broken, read([obj(KUEUE, "Cohort", "new")]))) == []


def test_a_scenario_keeps_only_the_jobs_that_it_uses_again(read, tmp_path):
    given = Sources(load_shape("small"), read([kai_queue("a")]))
    inputs = read_inputs(given)
    model = model_of(inputs.schedulers[0], given, inputs, describe(LabOptions()))
    steps = [Arrival(tuple(Job(called, "a", 1, 8) for called in "xyz")), End("x")]
    found = Violation(Rule.BROKEN_GUARANTEE, "a", "it waits", "z", within=60)
    write_scenario(tmp_path / "case", Counterexample(steps, found), model, [])
    source = (tmp_path / "case" / "scenario.py").read_text()
    assert re.findall(r"(\w+) = lab.submit", source) == ["job_1", "job_3"]
    assert load(tmp_path / "case").definition.needs.clock


def test_the_manual_has_every_rule():
    manual = (REPOSITORY / "docs" / "check.md").read_text()
    assert [rule for rule in Rule if f"| `{rule}` |" not in manual] == []
