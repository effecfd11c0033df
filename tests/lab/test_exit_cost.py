"""Each verdict of the exit-cost audit, from a real lab with no vendor scheduler."""

import json
from pathlib import Path

import pytest
import yaml

from driver import Driver, job

pytestmark = [pytest.mark.thorough, pytest.mark.slow]


def plain(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def amended(obj, metadata=(), **spec):
    return obj | {"metadata": obj["metadata"] | dict(metadata), "spec": obj["spec"] | spec}


def pod(metadata=(), **spec):
    template = job("", **spec)["spec"]["template"]
    return amended(plain("v1", "Pod", "bare", **template), metadata)


class Report:
    """One audit, of a file for each object."""

    def __init__(self, home, scheduler, code, *options, **objects):
        (home / "manifests").mkdir()
        for stem, obj in objects.items():
            (home / "manifests" / f"{stem}.yaml").write_text(yaml.safe_dump(obj))
        command = ["audit", "exit-cost", "manifests", "--scheduler", scheduler, *options]
        self.home = home
        self.output = Driver(home)(*command, "--json", "report.json", code=code)
        *self.findings, self.total = json.loads((home / "report.json").read_text())["findings"]

    def of(self, stem):
        found = (each for each in self.findings if each["check"] != "coupling")
        return [each for each in found if Path(each["data"]["file"]).stem == stem]

    def verdicts(self, stem):
        """Each verdict, with the key on the line that it points to."""
        lines = (self.home / "manifests" / f"{stem}.yaml").read_text().splitlines()
        return {
            each["verdict"]: lines[each["data"]["line"] - 1].strip(" -").partition(":")[0]
            for each in self.of(stem)
        }


@pytest.fixture(scope="module")
def kai(tmp_path_factory):
    asks = {
        "labels": {"kai.scheduler/queue": "vision"},
        "annotations": {"kai.scheduler/batch-min-member": "2", "kai.scheduler/topology": "racks"},
    }
    gang = job("train", pods=2, schedulerName="kai-scheduler", priorityClassName="train")
    homebound = job(
        "train",
        serviceAccountName="trainer",
        priorityClassName="our-own",
        nodeSelector={"example.com/pool": "a"},
        tolerations=[{"operator": "Exists"}],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    )
    return Report(
        tmp_path_factory.mktemp("kai"),
        "kai",
        1,
        queue=plain("scheduling.run.ai/v2", "Queue", "vision"),
        gang=amended(gang, asks),
        fraction=pod({"annotations": {"gpu-fraction": "0.5"}}, schedulerName="runai-scheduler"),
        field=amended(job("train"), minMember=2),
        node=pod(nodeSelector={"run.ai/type": "a100"}),
        homebound=amended(homebound, {"namespace": "never-made"}),
        jobset=plain("jobset.x-k8s.io/v1alpha2", "JobSet", "set"),
        foreign=pod(schedulerName="volcano"),
        typo=amended(job("train"), paralelism=2),
        huge=pod(gpus=9),
        versionless=plain("apps", "Deployment", "web"),
    )


@pytest.fixture(scope="module")
def kueue(tmp_path_factory):
    queued = job("train", queue="research")
    nightly = {"schedule": "@daily", "jobTemplate": {k: queued[k] for k in ("metadata", "spec")}}
    return Report(
        tmp_path_factory.mktemp("kueue"),
        "kueue",
        1,
        "--shape=small",
        oversized=job("train", pods=5, queue="research"),
        suspended=amended(queued, suspend=True),
        paused=amended(job("train"), suspend=True),
        gated=pod(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]),
        managed=amended(queued, managedBy="kueue.x-k8s.io/multikueue"),
        nightly=plain("batch/v1", "CronJob", "nightly", spec=nightly),
    )


def test_a_missing_crd(kai):
    assert kai.verdicts("queue") == {"missing-crd": "kind"}


def test_each_hard_failure_is_taken_out_until_the_losses_show(kai):
    assert kai.verdicts("gang") == {
        "missing-priority-class": "priorityClassName",
        "unanswered-scheduler": "schedulerName",
        "quota": "kai.scheduler/queue",
        "gang": "kai.scheduler/batch-min-member",
        "topology": "kai.scheduler/topology",
        "priority": "priorityClassName",
    }
    assert all(each["bad"] for each in kai.of("gang"))
    assert "2 of 2 pods ran (with priorityClassName, schedulerName taken out)" in kai.output


def test_a_runai_fraction(kai):
    expected = {"unanswered-scheduler": "schedulerName", "fraction": "gpu-fraction"}
    assert kai.verdicts("fraction") == expected


def test_a_refused_field_and_a_node_label(kai):
    assert kai.verdicts("field") == {"refused-field": "minMember", "ran": "kind"}
    assert kai.verdicts("node") == {"no-such-node": "run.ai/type", "ran": "kind"}


def test_what_only_the_users_cluster_has_is_no_cost(kai):
    assert kai.verdicts("homebound") == {"ran": "kind"}


@pytest.mark.parametrize(
    ("stem", "words"),
    [
        ("jobset", "no JobSet"),
        ("foreign", "nothing answers to volcano"),
        ("typo", 'unknown field "spec.paralelism"'),
        ("versionless", "no Deployment in apps"),
        ("huge", "Insufficient nvidia.com/gpu"),
    ],
)
def test_what_is_not_the_schedulers_is_not_tried(kai, stem, words):
    (found,) = kai.of(stem)
    assert (found["verdict"], found["bad"]) == ("not-tried", False)
    assert words in found["evidence"]


def test_the_counts(kai):
    counts = kai.total["data"]
    assert (counts["hard_failures"], counts["silent_losses"], counts["not_tried"]) == (6, 5, 5)
    assert "\nhard failures: 6 (unanswered-scheduler 2, " in kai.output


def test_what_waits_for_kueue(kueue):
    queue = "kueue.x-k8s.io/queue-name"
    assert kueue.verdicts("suspended") == {"never-admitted": "suspend", "quota": queue}
    assert kueue.verdicts("managed") == {"unanswered-scheduler": "managedBy", "quota": queue}
    assert kueue.verdicts("gated") == {"never-admitted": "name", "ran": "kind"}
    assert kueue.verdicts("paused") == {"not-tried": "kind"}


def test_a_cron_job_is_run_as_its_job(kueue):
    assert list(kueue.verdicts("nightly")) == ["quota"]


def test_part_of_a_gang_runs_on_the_users_shape(kueue):
    assert list(kueue.verdicts("oversized")) == ["quota", "gang"]
    assert "4 of 5 pods ran" in kueue.output


def test_no_cost_and_no_trace_whatever_the_inventory(tmp_path):
    data = {"target": "existing", "kubeconfig": "absent", "context": "production"}
    (tmp_path / "theirs.py").write_text(f"lab = [('@local', {data})]")
    report = Report(tmp_path, "volcano", 0, "-i", "theirs.py", train=job("train"))
    assert report.verdicts("train") == {"ran": "kind"}
    assert [path for path in (tmp_path / "labs").iterdir() if path.is_dir()] == []
    scratch = Driver(tmp_path, "")  # the folder above every lab
    assert scratch.processes() == []
