"""How often a run converges its lab."""

import pytest

from driver import write_scenario
from gpulab.kube.objects import DEPLOYMENT, NODE, Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import converge
from gpulab.runner.results import ScenarioFinished, Status
from gpulab.runner.session import open_session
from gpulab.scenario import loader
from gpulab.suite import sequential
from gpulab.targets.local.target import LocalTarget

pytestmark = pytest.mark.thorough
KUEUE = Ref(DEPLOYMENT, "kueue-controller-manager", "kueue-system")


@pytest.fixture
def lab(gpulab, monkeypatch):
    monkeypatch.setenv("GPULAB_HOME", str(gpulab.home))
    return describe(LabOptions())


@pytest.fixture
def converges(monkeypatch):
    """The components of each run of deploy.py."""
    seen, original = [], converge.converge

    def counted(request, *arguments, **options):
        seen.append(request.spec.components)
        return original(request, *arguments, **options)

    monkeypatch.setattr(converge, "converge", counted)
    return seen


@pytest.fixture
def plain(tmp_path):
    """A scenario that does not name Kueue, which its lab has."""
    return loader.load(write_scenario(tmp_path / "plain", "assert lab.namespace"))


def test_each_scenario_converges_once(lab, converges, plain, tmp_path):
    queued = loader.load(
        write_scenario(tmp_path / "queued", "assert lab.namespace", 'needs=["kueue"]')
    )
    mistaken = loader.load(write_scenario(tmp_path / "mistaken", "1 / 0"))
    report = sequential.run(lab, [plain, queued, mistaken], lambda _: None)
    assert [result.exit_code for result in report.results] == [0, 0, 2]
    assert converges == [("kueue",)] * 3


def test_that_one_mends_what_broke_since_the_last_scenario(gpulab, lab, converges, plain):
    def break_kueue_once(event):
        if isinstance(event, ScenarioFinished) and event.result.round == 1:
            gpulab.kube.patch(KUEUE, {"spec": {"replicas": 0}})

    report = sequential.run(lab, [plain], break_kueue_once, repeat=2)
    assert [result.status for result in report.results] == [Status.PASSED] * 2
    assert gpulab.kube.get(KUEUE)["status"]["readyReplicas"] == 1
    assert len(converges) == 2


def test_a_lab_that_was_stopped_still_waits_for_kueue(lab, converges, plain):
    LocalTarget(lab).down()  # its state stays
    assert "kueue" in sequential.run(lab, [plain], lambda _: None).versions
    assert converges[-1] == ("kueue",)


def test_real_gpus_are_converged_for_a_count_only_if_it_changed(
    gpulab, lab, converges, plain, monkeypatch
):
    monkeypatch.setattr(LocalTarget, "features", frozenset())
    node, no_gpus = Ref(NODE, "node-1"), {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}
    with open_session(lab, lambda _: None) as opened:
        for _ in range(2):
            opened.plan(plain.name, plain.folder, plain.definition.needs)
        assert len(converges) == 1
        gpulab.kube.patch(node, no_gpus, "status")
        opened.plan(plain.name, plain.folder, plain.definition.needs)
    assert gpulab.kube.get(node)["status"]["allocatable"]["nvidia.com/gpu"] == "8"
