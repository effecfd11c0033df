"""What is saved of a run, read from a real lab while the run is kept."""

import base64
import json
import stat
from pathlib import Path

import pytest
import yaml

from driver import job, write_scenario
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.kube.objects import CONFIG_MAP, Ref, name, new
from gpulab.labs.options import LabOptions, describe
from gpulab.runner import failures
from gpulab.runner.journal import journals
from gpulab.targets.target import SHARED

pytestmark = pytest.mark.thorough
IN_A_SECRET, IN_ANOTHER, IN_A_VARIABLE = "plain-looking-words", "more-of-them", "correct-horse"
THEIRS = Ref(CONFIG_MAP, "someone-elses", "default")


@pytest.fixture(scope="module")
def kept(shared, tmp_path_factory):
    """Two jobs of a queue that has room for one, and a Secret. In `default`, one of each."""
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    setup = [*KUEUE.capped_queues(["team"], 8), secret | {"stringData": {"a": IN_A_SECRET}}]
    elsewhere = {"name": "login", "namespace": "default"}
    setup.append(secret | {"metadata": elsewhere, "stringData": {"a": IN_ANOTHER}})
    queued, outside = job("queued", queue="team"), job("outside", gpus=1)
    queued["metadata"]["annotations"] = {"note": f"a copy of {IN_A_SECRET} and {IN_ANOTHER}"}
    variables = [{"name": "DB_PASSWORD", "value": IN_A_VARIABLE}]
    queued["spec"]["template"]["spec"]["containers"][0]["env"] = variables
    outside["metadata"]["namespace"] = "default"
    body = """
        lab.apply("setup.yaml")
        lab.expect(lab.submit("queued.yaml", copies=2), running=1, pending=1)
        lab.expect(lab.submit("outside.yaml"), running=1)
    """
    manifests = {"setup": "\n---\n".join(map(json.dumps, setup)), "queued": queued}
    folder = tmp_path_factory.mktemp("kept")
    write_scenario(folder, body, 'needs=["kueue"]', outside=outside, **manifests)
    try:
        shared.kube.create(new(THEIRS))
        shared("run", folder, "--keep")
        yield shared
    finally:
        shared.kube.delete(THEIRS)
        shared("clean")


@pytest.fixture
def save(kept, monkeypatch):
    monkeypatch.setenv("GPULAB_HOME", str(kept.home))

    def save(features=()):
        spec = describe(LabOptions())
        (journal,) = journals(spec)
        saved = failures.save(spec, features, "kept", f"it said {IN_A_SECRET}", [KUEUE], journal)
        assert saved.folder, saved.problem
        return Path(saved.folder)

    return save


def names(folder, kind):
    return sorted(map(name, yaml.safe_load_all((folder / f"objects/{kind}.yaml").read_text())))


def test_the_runs_objects_their_events_and_the_logs_are_saved(save):
    folder = save()
    assert names(folder, "Job.batch") == ["outside", "queued-1", "queued-2"]
    assert [pod.partition("-")[0] for pod in names(folder, "Pod")] == ["outside", "queued"]
    assert len(names(folder, "Workload.kueue.x-k8s.io")) == 2
    assert names(folder, "ClusterQueue.kueue.x-k8s.io") == ["team"]
    assert len(names(folder, "Node")) == 9
    assert THEIRS.name not in names(folder, "ConfigMap")
    events = (folder / "events.txt").read_text()
    assert "insufficient unused quota" in events and "Job default/outside" in events
    assert "queued-2" in (folder / "logs" / "kueue-controller-manager.log").read_text()
    assert "name: kueue-controller-manager-" in (folder / "controller-pods.yaml").read_text()

    index = json.loads((folder / "index.json").read_text())
    sizes = {str(p.relative_to(folder)): p.stat().st_size for p in folder.rglob("*") if p.is_file()}
    del sizes["index.json"]
    assert {file["path"]: file["bytes"] for file in index["files"]} == sizes
    assert index["missing"] == []


def test_no_secret_is_saved_and_only_the_owner_can_read_the_rest(save):
    paths = [folder := save(), folder.parent, *folder.rglob("*")]
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}
    assert modes == {(True, 0o700), (False, 0o600)}
    text = "".join(path.read_text() for path in paths if path.is_file())
    assert "a copy of (hidden) and (hidden)" in text and "DB_PASSWORD" in text
    encoded = base64.b64encode(IN_A_SECRET.encode()).decode()
    for secret in (IN_A_SECRET, encoded, IN_A_VARIABLE, "\nkind: Secret", "PRIVATE KEY"):
        assert secret not in text


def test_a_log_that_the_api_server_cannot_give_is_named_and_costs_nothing_else(save):
    """A `local` lab has no kubelet to ask."""
    folder = save([SHARED])
    missing = json.loads((folder / "index.json").read_text())["missing"]
    # There are two if Kueue has been restarted.
    assert missing and all(part.startswith("the log kueue-controller-manager-") for part in missing)
    assert len(names(folder, "Job.batch")) == 3
