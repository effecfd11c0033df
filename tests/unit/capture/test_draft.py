"""What a copy will be, and what it will lack."""

import socket
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from driver import REPOSITORY
from gpulab.capture.folder import read_capture
from gpulab.capture.model import CapturedScheduler
from gpulab.kube.objects import JOB, NODE, POD, Kind, name, namespace
from gpulab.labs import inventory
from gpulab.plan.copy import copy_spec_for
from gpulab.plan.objects import add_images, contents
from gpulab.spec.lab import Choices, Source, default_pins
from gpulab.support.errors import InputError


@pytest.fixture
def capture():
    return read_capture(REPOSITORY / "examples" / "capture")


@pytest.fixture
def base():
    return replace(inventory.describe(inventory.load_inventory("local")), components=())


def test_a_volcano_job_gets_no_requests_which_would_hold_its_queues_quota():
    def completed(api_version):
        template = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "4"}}}]}}
        add_images({"apiVersion": api_version, "kind": "Job", "spec": {"template": template}})
        return set(template["spec"]["containers"][0]["resources"])

    assert completed("batch.volcano.sh/v1alpha1") == {"limits"}
    assert completed("batch/v1") == {"limits", "requests"}


@pytest.mark.parametrize(
    ("space", "copied_to"), [("research", "research"), ("logs", "kube-system")]
)
def test_a_daemon_sets_pod_stays_in_a_namespace_that_has_workloads(capture, space, copied_to):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "a"}
    metadata = {"name": "agent-1", "namespace": space, "ownerReferences": [owner]}
    spec = {"nodeName": name(capture.all(NODE)[-1]), "containers": [{"name": "agent"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    objects = contents(replace(capture, other_pods=(pod,))).objects
    assert [namespace(obj) for obj in objects if name(obj).endswith("agent-1")] == [copied_to]


def with_scheduler(capture, **fields):
    return replace(capture, schedulers=(replace(capture.schedulers[0], **fields),))


def lacking(draft):
    return {omission.what: omission.why for omission in draft.omissions}


def test_ages_count_back_from_now_and_the_capture_is_not_changed(capture, base):
    untouched = repr(capture)
    jobs = {name(obj): obj for obj in copy_spec_for(capture, base).objects if Kind.of(obj) == JOB}
    for workload in capture.workloads:
        created = jobs[workload.name]["metadata"]["creationTimestamp"]
        age = datetime.now(UTC) - datetime.fromisoformat(created)
        then = datetime.fromisoformat(capture.time) - datetime.fromisoformat(workload.created)
        assert 0 <= (age - then).total_seconds() < 60
    assert repr(capture) == untouched


@pytest.mark.parametrize(("version", "named"), [("v0.14.2", True), ("v0.15.0", False)])
def test_a_stand_in_that_an_old_kai_regroups_is_a_gap(version, named, recorded, captured, base):
    objects = [obj for obj in recorded("kai-priority-preemption") if obj["kind"] != "Job"]
    capture = captured(objects)
    gaps = copy_spec_for(capture, replace(base, choices=Choices(pins={"kai": version}))).gaps
    gangs = [gap for gap in gaps if gap.what.startswith("the gang of ")]
    assert len(gangs) == len(capture.workloads) * named


def test_a_lab_s_own_configuration_needs_no_values_and_any_other_does(capture, base):
    assert copy_spec_for(capture, base).spec.choices.values == {}
    configuration = {"manageJobsWithoutQueueName": True, "integrations": {"frameworks": ["pod"]}}
    draft = copy_spec_for(with_scheduler(capture, configuration=configuration), base)
    assert "manageJobsWithoutQueueName" in str(draft.spec.choices.values["kueue"])
    assert "batch/job" in str(draft.spec.choices.values["kueue"][-1])


@pytest.mark.parametrize(
    ("version", "why"),
    [("v0.9.1", "a copy needs v0.15.0 or later"), ("main", "'main' is not a full version")],
)
def test_a_version_that_cannot_run_a_copy_gives_way_to_the_pin(capture, base, version, why):
    draft = copy_spec_for(with_scheduler(capture, version=version), base)
    pin = default_pins()["kueue"]
    assert draft.spec.pin("kueue") == pin
    assert lacking(draft)[f"kueue {version}"].startswith(f"the copy runs {pin}, since {why}")


def test_a_version_that_cannot_be_fetched_gives_way_to_the_pin(capture, base, write):
    write("cache/tools", "")  # nothing can be put in the cache, so nothing is asked for
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{closed.getsockname()[1]}"
        offline = replace(base, source=Source.IMAGES, registry=mirror)
        draft = copy_spec_for(with_scheduler(capture, version="v0.18.0"), offline)
    assert draft.spec.pin("kueue") == default_pins()["kueue"]
    assert lacking(draft)["kueue v0.18.0"].startswith("the copy runs")


def test_the_user_s_pin_lies_over_the_captured_version(capture, base):
    chosen = replace(base, choices=Choices(pins={"kueue": "v0.19.0"}))
    draft = copy_spec_for(with_scheduler(capture, version="v0.9.1"), chosen)
    assert (draft.spec.pin("kueue"), lacking(draft)) == ("v0.19.0", {})


def test_all_that_is_not_copied_is_listed(capture, base):
    clash = capture.all(NODE)[1] | {"metadata": {"name": "control-plane"}}
    inside = replace(capture.workloads[0], namespace="kueue-system")
    odd = replace(
        with_scheduler(capture, version=None, configuration=None),
        kubernetes="v1.31.2-gke.100",
        objects=(*capture.objects, clash),
        workloads=(inside,),
    )
    assert lacking(copy_spec_for(odd, base)).keys() == {
        f"Job.batch kueue-system/{inside.name}",
        "Node control-plane",
        "the version of kueue",
        "the configuration of kueue",
        "Kubernetes 1.31.2",
    }


def test_pods_ask_for_the_scheduler_by_its_name_in_a_lab(capture, base):
    for pod in (pod for workload in capture.workloads for pod in workload.pods):
        pod["spec"]["schedulerName"] = "ours"
    renamed = CapturedScheduler("kai", configuration={"global": {"schedulerName": "ours"}})
    objects = copy_spec_for(replace(capture, schedulers=(renamed,)), base).objects
    assert {o["spec"]["schedulerName"] for o in objects if Kind.of(o) == POD} == {"kai-scheduler"}


def test_a_capture_with_no_nodes_or_a_broken_object_is_bad_input(capture, base):
    with pytest.raises(InputError, match="has no nodes"):
        copy_spec_for(replace(capture, objects=()), base)
    del capture.workloads[0].records[0]["status"]["conditions"][0]["type"]
    with pytest.raises(InputError, match="required field 'type' is missing"):
        copy_spec_for(capture, base)
