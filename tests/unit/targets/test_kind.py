import re
from dataclasses import replace

import pytest

from gpulab.documents.stored import write_stored
from gpulab.hardware.fake_node import FakeNode
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.labs.options import LabOptions, describe
from gpulab.provision.converge import converge
from gpulab.spec.lab import ConvergeRequest
from gpulab.support.errors import InputError
from gpulab.targets import target_for
from gpulab.targets.kind import cluster
from gpulab.targets.kind.checks import DockerResources, judge
from gpulab.targets.kind.cluster import Cluster
from gpulab.targets.kind.engine import full_name, mirrored
from gpulab.targets.kind.target import KindTarget

AMPLE = DockerResources(
    16, 100, {"max_user_instances": 512, "max_user_watches": 524288}, other_nodes=0
)
UBUNTU = {"max_user_instances": 128, "max_user_watches": 524288}


def lab(**settings):
    return replace(describe(LabOptions("kind")), settings=settings)


def fixes(resources, nodes=9, missing=9):
    checks = judge(resources, nodes, to_start=missing, to_make=missing)
    return [check.fix for check in checks if check.fix]


@pytest.mark.parametrize(
    ("shortage", "fix"),
    [
        ({"memory": 3.8}, "give Docker 4.6 GiB"),
        ({"disk": 5}, "make 11 GiB free"),
        ({"inotify": UBUNTU}, "sudo sysctl fs.inotify.max_user_instances=512"),
        ({"inotify": {"max_user_watches": 8192}}, "sysctl fs.inotify.max_user_watches=524288"),
        ({"other_nodes": 27}, "sudo sysctl fs.inotify.max_user_instances=1152"),
    ],
)
def test_each_shortage_gets_its_fix_unless_the_cluster_runs_already(shortage, fix):
    (found,) = fixes(replace(AMPLE, **shortage))
    assert fix in found
    assert fixes(replace(AMPLE, **shortage), missing=0) == []


def test_the_small_shape_fits_half_of_an_8_gb_laptop():
    assert fixes(DockerResources(3.8, 20, UBUNTU, 0), nodes=5, missing=5) == []


def test_a_missing_docker_points_to_the_local_target(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "-i local" in target_for(lab()).checks()[0].fix


def test_nine_nodes_run_an_image_pinned_by_digest():
    nodes = Cluster(lab()).config()["nodes"]
    assert [node["role"] for node in nodes] == ["control-plane"] + ["worker"] * 8
    assert all(re.fullmatch(r"kindest/node:v[\d.]+@sha256:\w{64}", n["image"]) for n in nodes)


def test_patches_add_to_gpulabs_own():
    patches = {"kubeadmConfigPatches": ["mine"], "networking": {"apiServerPort": 6443}}
    config = Cluster(lab(kind_patches=patches)).config()
    assert config["kubeadmConfigPatches"] == [
        *Cluster(lab()).config()["kubeadmConfigPatches"],
        "mine",
    ]
    assert config["networking"] == {"apiServerPort": 6443}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_mirror": "mirror.example.com"}, "must start with https://"),
        ({"kind_patches": {"nodes": []}}, "set them in the shape"),
        ({"node_imgae": "x"}, "did you mean 'node_image'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        target_for(lab(**settings))


@pytest.mark.parametrize(
    ("image", "full", "in_mirror"),
    [
        ("busybox", "docker.io/library/busybox:latest", "m:5000/library/busybox:latest"),
        ("team/tool:1", "docker.io/team/tool:1", "m:5000/team/tool:1"),
        ("example.com:80/tool", "example.com:80/tool:latest", "m:5000/tool:latest"),
        ("localhost/a/b@sha256:0", "localhost/a/b@sha256:0", "m:5000/a/b@sha256:0"),
    ],
)
def test_image_names(image, full, in_mirror):
    assert (full_name(image), mirrored(image, "http://m:5000/")) == (full, in_mirror)


PATCHED = {"kind_patches": {"networking": {"apiServerPort": 6443}}}


@pytest.fixture
def made():
    """Record a nine-node cluster, as kind leaves it."""
    spec = lab(**PATCHED)
    write_stored(spec.folder / "kind.json", 1, {"config": Cluster(spec).config()})
    return spec


def answering(answer, plans):
    return lambda plan: plans.extend(plan) or answer


@pytest.mark.parametrize(
    ("settings", "nodes", "record", "why"),
    [
        ({}, 9, None, "its shape or settings changed"),
        (PATCHED, 8, None, "not whole"),
        (PATCHED, 9, '{"version": 1, "config": null}', "not whole"),
        (PATCHED, 9, '{"version": 1, "con', "not whole"),
    ],
)
def test_a_cluster_is_replaced_only_once_that_is_approved(made, settings, nodes, record, why):
    if record:
        (made.folder / "kind.json").write_text(record)
    plans = []
    request = ConvergeRequest(lab(**settings), answering(False, plans), may_remake=True)
    with pytest.raises(InputError, match=r"stays as it is.*--yes"):
        cluster.is_remake_approved(request, nodes)
    assert cluster.is_remake_approved(replace(request, approve=answering(True, plans)), nodes)
    assert len(plans) == 2
    assert all(re.match(f"Delete kind cluster gpulab-kind.*{why}", plan) for plan in plans)


@pytest.mark.parametrize("nodes", [0, 9])
def test_nobody_is_asked_where_nothing_would_be_lost(made, nodes):
    plans = []
    assert not cluster.is_remake_approved(ConvergeRequest(made, answering(True, plans)), nodes)
    assert plans == []


def test_yes_does_not_let_a_run_replace_a_cluster_of_other_settings(made):
    with pytest.raises(InputError, match="was made with another shape"):
        cluster.is_remake_approved(ConvergeRequest(lab(), lambda _: True), 9)


def test_a_refused_up_leaves_the_labs_records_alone(made, monkeypatch):
    monkeypatch.setattr(KindTarget, "_node_count", lambda _: 9)
    monkeypatch.setattr(KindTarget, "checks", lambda _: pytest.fail("an operation ran"))
    with pytest.raises(InputError, match="not approved"):
        converge(ConvergeRequest(replace(lab(), components=()), may_remake=True), print)
    assert [file.name for file in made.folder.iterdir()] == ["kind.json"]


def test_workers_are_named_after_their_pools():
    nodes = Cluster(describe(LabOptions("kind", shape="mixed"))).config()["nodes"]
    names = [re.search(r"name: (\S+)", node["kubeadmConfigPatches"][0])[1] for node in nodes]
    assert (len(names), names[:2], names[-1]) == (11, ["control-plane", "h100-1"], "cpu-2")


@pytest.mark.parametrize(
    ("shape", "what"),
    [
        (
            PoolShape("mine", [Pool("a", 1, cpu=4, memory="8Gi")]),
            "sets cpu and memory in the pool a",
        ),
        (PoolShape("mine", [Pool("a", 1, resources={"a/b": 1, "pods": 9})]), "sets pods in the"),
        (PoolShape("mine", listed=[FakeNode("a")]), "lists its nodes one by one"),
    ],
)
def test_what_a_kubelet_would_set_back_is_refused_by_name(shape, what):
    with pytest.raises(InputError, match=f"shape mine {what}.* `-i local`"):
        KindTarget(replace(lab(), shape=shape))
