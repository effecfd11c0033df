"""What `gpulab replay` makes of its options, and refuses, before any lab starts."""

import json

import pytest
from typer.testing import CliRunner

from driver import REPOSITORY
from gpulab.cli.commands import app
from gpulab.components.kai.api import QUEUE as KAI_QUEUE
from gpulab.components.kueue.api import CLUSTER_QUEUE
from gpulab.components.tenancy import manifest, plain_pod
from gpulab.replay import series
from gpulab.replay.setups import setups
from gpulab.support.errors import InputError

FILES = {
    "kueue": [manifest(CLUSTER_QUEUE, "a", {}), manifest(CLUSTER_QUEUE, "b", {})],
    "more": [manifest(CLUSTER_QUEUE, "a", {"cohortName": "c"})],
    "kai": [
        manifest(KAI_QUEUE, "b", {"parentQueue": "top"}),
        manifest(KAI_QUEUE, "a", {"parentQueue": "top"}),
        manifest(KAI_QUEUE, "top", {}),
    ],
    "pod": [plain_pod("p", 1)],
    "alien": [{"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"name": "a"}}],
}


CAPTURE = REPOSITORY / "examples/capture"


class Planned(Exception):
    pass


@pytest.fixture
def plan(tmp_path, monkeypatch):
    def stop(request, *_):
        raise Planned(*setups(request))

    def run(options, queue="a"):
        (tmp_path / "t.csv").write_text(f"name,submit,duration,gpus,queue\nj,0,1,1,{queue}\n")
        error = CliRunner().invoke(app, ["replay", "t.csv", *options.split()]).exception
        if not isinstance(error, Planned):
            raise error
        return error.args

    for stem, objects in FILES.items():
        (tmp_path / f"{stem}.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    (tmp_path / "values.yaml").write_text("mine: 1")
    (tmp_path / "pools.yaml").write_text("pools: [{name: a, nodes: 3, gpus: 2}]")
    (tmp_path / "capture").symlink_to(CAPTURE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(series, "replay", stop)
    return run


@pytest.mark.parametrize(
    ("options", "schedulers"),
    [
        ("", ["kueue", "kai", "volcano"]),
        ("-f kai.yaml", ["kai"]),
        ("-f kai.yaml -f kueue.yaml", ["kueue", "kai"]),
        ("--scheduler Volcano --scheduler kai --scheduler kai", ["volcano", "kai"]),
        ("--versions kai=0.15.2,v0.16.9", ["kai", "kai"]),
        (
            "--versions kai=0.15.2,v0.16.9 --scheduler kueue --scheduler kai",
            ["kueue", "kai", "kai"],
        ),
    ],
)
def test_which_schedulers_run(plan, options, schedulers):
    assert [setup.scheduler.name for setup in plan(options)] == schedulers


def test_a_scheduler_gets_its_own_queues_with_parents_first(plan):
    (setup,) = plan("-f kueue.yaml -f kai.yaml --scheduler kai", queue="A")
    assert [document.body["metadata"]["name"] for document in setup.documents] == ["top", "a", "b"]
    assert setup.queues == {"a", "b"}


def test_a_configuration_lies_over_the_files(plan):
    x, y = plan("-f kueue.yaml --config x=more.yaml --config y=kueue=values.yaml")
    assert [document.body["spec"] for document in x.documents] == [{"cohortName": "c"}, {}]
    assert [document.body["spec"] for document in y.documents] == [{}, {}]
    assert ["mine" in setup.scheduler.values(setup.spec) for setup in (x, y)] == [False, True]


def test_a_configuration_may_have_its_own_nodes(plan):
    options = "--shape single --config x=kueue.yaml --config y=small --config z=pools.yaml"
    assert [setup.spec.shape.gpus for setup in plan(options)] == [8, 32, 6]


def test_a_shape_replaces_the_nodes_of_a_capture_and_keeps_its_queues(plan):
    (setup,) = plan("--from capture --config x=pools.yaml", queue="research")
    assert (setup.spec.shape.gpus, setup.queues) == (6, {"production", "research"})


def test_a_folder_with_the_name_of_a_shape_is_manifests(plan, tmp_path):
    (tmp_path / "small").mkdir()
    (tmp_path / "kueue.yaml").rename(tmp_path / "small/kueue.yaml")
    (setup,) = plan("--shape single --config x=small")
    assert (setup.spec.shape.gpus, setup.queues) == (8, {"a", "b"})


def test_only_what_is_the_users_needs_a_lab_to_check_it(plan):
    options = "--scheduler kueue --config x=small --config y=kueue=values.yaml --config z=more.yaml"
    assert [setup.is_custom for setup in plan(options)] == [False, True, True]


def test_the_queues_of_a_trace_can_be_mapped(plan):
    assert plan("-f kueue.yaml --queue lab7=b", queue="lab7")


@pytest.mark.parametrize(
    ("options", "queue", "message"),
    [
        ("-f kueue.yaml", "c", "t.csv:2: unknown queue 'c'"),
        ("-f kai.yaml", "top", "t.csv:2: unknown queue 'top'; choose from: a, b"),
        ("-f kueue.yaml", "", "t.csv:2: this job names no queue"),
        ("-f kueue.yaml --scheduler volcano", "a", "the manifests have no Queue.* for volcano"),
        ("-f pod.yaml", "a", "pod.yaml:1: this Pod is a workload"),
        ("-f alien.yaml", "a", "alien.yaml:1: neither Kubernetes nor a scheduler serves"),
        ("-f absent.yaml", "a", "there is no manifest"),
        ("--scheduler kueu", "a", "did you mean 'kueue'"),
        ("--versions kueue", "a", "--versions takes COMPONENT=A,B"),
        ("--versions lws=0.9.0,0.10.0", "a", "does not run lws"),
        ("--versions kai=0.15.2 --scheduler kueue", "a", "which no --scheduler names"),
        ("--versions kueue=0.14.0,0.19.2", "a", "needs kueue v0.15.0 or later"),
        ("--config more.yaml", "a", "--config takes NAME=PATH"),
        ("--config x=small --config x=pools.yaml", "a", "gives 'x' two shapes"),
        ("--config x=smal", "a", "there is no manifest"),
        ("--from capture --scheduler kueue --scheduler kai", "research", "kai with none"),
        ("--column queue=team", "a", "team"),
        ("--markdown t.csv", "a", "would replace the trace"),
        ("--max-wait -1", "a", "--max-wait takes"),
        ("--max-wait nan", "a", "--max-wait takes"),
        ("--from . --shape small", "a", "--from cannot be given with --shape"),
        ("--json t.csv", "a", "would replace the trace"),
        ("-i kind", "a", "cannot use kind"),
    ],
)
def test_bad_input(plan, options, queue, message):
    with pytest.raises(InputError, match=message):
        plan(options, queue)
