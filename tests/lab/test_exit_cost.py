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


def pytorch(run_policy=None, metadata=(), **roles):
    """Each role is a Job, which lends its pod template and its count."""
    specs = {
        role: {"replicas": given["spec"]["parallelism"], "template": given["spec"]["template"]}
        for role, given in roles.items()
    }
    spec = {"pytorchReplicaSpecs": specs} | ({"runPolicy": run_policy} if run_policy else {})
    return amended(plain("kubeflow.org/v1", "PyTorchJob", "bert", spec=spec), metadata)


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
def runai(tmp_path_factory):
    project = {"name": "vision", "labels": {"runai/queue": "vision"}}
    half = {"annotations": {"gpu-fraction": "0.5"}}
    workers = job("", pods=2, schedulerName="runai-scheduler", priorityClassName="train-high")
    sharing = job("", gpus=0, pods=2)
    sharing["spec"]["template"]["metadata"] = half
    return Report(
        tmp_path_factory.mktemp("runai"),
        "kai",
        1,
        namespace={"apiVersion": "v1", "kind": "Namespace", "metadata": project},
        member=amended(job("train"), {"namespace": "vision"}),
        outsider=amended(job("train"), {"namespace": "speech"}),
        half=pod(half, gpus=0, schedulerName="runai-scheduler"),
        pytorch=pytorch(Master=job(""), Worker=workers),
        sharing=pytorch(Master=job("", gpus=0), Worker=sharing),
        free=pytorch({"managedBy": "kubeflow.org/training-operator"}, Worker=job("", pods=2)),
    )


@pytest.fixture(scope="module")
def kueue(tmp_path_factory):
    queued = job("train", queue="research")
    label = {"labels": queued["metadata"]["labels"]}
    trainer = {"trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 4}}}}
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
        pytorch=pytorch({"suspend": True}, label, Master=job(""), Worker=job("", pods=4)),
        trainjob=amended(
            plain("trainer.kubeflow.org/v1alpha1", "TrainJob", "tune", spec=trainer), label
        ),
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


def test_a_fraction_gets_no_gpu_unless_it_asks_for_whole_ones_too(runai, kai):
    _, loss = runai.of("half")
    assert "gpu-fraction: 0.5, so 1 pod got no GPU at all" in loss["evidence"]
    assert loss["data"]["without_gpu"] == 1
    assert [each["data"]["without_gpu"] for each in runai.of("sharing")] == [2]  # not its Master
    assert "no GPU" not in kai.output


def test_a_queue_that_comes_from_the_namespace_is_lost(runai):
    assert runai.verdicts("member") == {"quota": "namespace"}
    (loss,) = runai.of("member")
    assert "runai/queue: vision, on its Namespace (manifests/namespace.yaml:5)" in loss["evidence"]
    (clear,) = runai.of("outsider")
    assert clear["verdict"] == "ran"
    assert "its Namespace, which may give it a queue, is not in the files" in clear["evidence"]


def test_a_role_that_runs_does_not_hide_one_that_fails(runai):
    assert runai.verdicts("pytorch") == {
        "missing-priority-class": "priorityClassName",
        "unanswered-scheduler": "schedulerName",
        "priority": "priorityClassName",
        "gang": "schedulerName",
    }
    how = "; tried as a Job for each pod template (Master, Worker), without its operator"
    assert all(each["evidence"].endswith(how) for each in runai.of("pytorch"))
    assert "3 of 3 pods ran" in runai.output
    assert runai.verdicts("free") == {"ran": "kind"}


def test_the_roll_up_by_workload(runai):
    rows = {Path(row["file"]).stem: row for row in runai.total["data"]["by_workload"]}
    assert [(stem, row["check"]) for stem, row in rows.items()] == [
        ("half", "hard-failure"),
        ("pytorch", "hard-failure"),
        ("member", "silent-loss"),
        ("sharing", "silent-loss"),
        ("free", "no-loss"),
        ("outsider", "no-loss"),
    ]
    assert rows["half"]["verdicts"] == ["unanswered-scheduler", "fraction"]
    assert "create the PriorityClass train-high" in rows["pytorch"]["fixes"]
    assert "\n  Job train in vision (manifests/member.yaml:2): quota\n" in runai.output


def test_the_roll_up_by_fix(runai):
    first, *others = runai.total["data"]["by_fix"]
    assert (first["fix"], first["objects"]) == ("remove schedulerName", 2)
    assert [Path(place).stem for place in first["places"]] == ["half", "pytorch"]
    assert [row["objects"] for row in others] == [2, 1, 1, 1, 1]
    assert "by fix\n  2 objects (unanswered-scheduler): remove schedulerName\n" in runai.output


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


def test_kubeflow_jobs_under_kueue(kueue):
    queue = "kueue.x-k8s.io/queue-name"
    assert kueue.verdicts("pytorch") == {"never-admitted": "suspend", "quota": queue, "gang": queue}
    assert "PyTorchJob bert: 4 of 5 pods ran (with suspend taken out)" in kueue.output
    assert kueue.verdicts("trainjob") == {"quota": queue, "gang": queue}
    assert "without its operator or its runtime" in kueue.of("trainjob")[0]["evidence"]


def test_a_cron_job_is_run_as_its_job(kueue):
    assert list(kueue.verdicts("nightly")) == ["quota"]


def test_part_of_a_gang_runs_on_the_users_shape(kueue):
    assert list(kueue.verdicts("oversized")) == ["quota", "gang"]
    assert "Job train: 4 of 5 pods ran" in kueue.output


def test_no_cost_and_no_trace_whatever_the_inventory(tmp_path):
    data = {"target": "existing", "kubeconfig": "absent", "context": "production"}
    (tmp_path / "theirs.py").write_text(f"lab = [('@local', {data})]")
    report = Report(tmp_path, "volcano", 0, "-i", "theirs.py", train=job("train"))
    assert report.verdicts("train") == {"ran": "kind"}
    assert [path for path in (tmp_path / "labs").iterdir() if path.is_dir()] == []
    scratch = Driver(tmp_path, "")  # the folder above every lab
    assert scratch.processes() == []
