"""How often a run converges its lab."""

import pytest

from driver import write_scenario
from gpulab.engine import discovery, labs, runner
from gpulab.engine.events import ScenarioFinished
from gpulab.engine.session import session
from gpulab.kube.objects import DEPLOYMENT, NODE, Ref
from gpulab.model.results import Status
from gpulab.provision import deploy
from gpulab.targets.local.target import LocalTarget

pytestmark = pytest.mark.thorough
KUEUE = Ref(DEPLOYMENT, "kueue-controller-manager", "kueue-system")


@pytest.fixture
def lab(gpulab, monkeypatch):
    monkeypatch.setenv("GPULAB_HOME", str(gpulab.home))
    return labs.describe(labs.Options())


@pytest.fixture
def converges(monkeypatch):
    """The components of each run of deploy.py."""
    seen, converge = [], deploy.converge

    def counted(lab, *arguments, **options):
        seen.append(lab.components)
        return converge(lab, *arguments, **options)

    monkeypatch.setattr(deploy, "converge", counted)
    return seen


@pytest.fixture
def plain(tmp_path):
    """A scenario that does not name Kueue, which its lab has."""
    return discovery.load(write_scenario(tmp_path / "plain", "pass"))


def test_each_scenario_converges_once(lab, converges, plain, tmp_path):
    queued = discovery.load(write_scenario(tmp_path / "queued", "pass", 'needs=["kueue"]'))
    mistaken = discovery.load(write_scenario(tmp_path / "mistaken", "1 / 0"))
    report = runner.run(lab, [plain, queued, mistaken], lambda _: None)
    assert [result.exit_code for result in report.results] == [0, 0, 2]
    assert converges == [("kueue",)] * 3


def test_that_one_mends_what_broke_since_the_last_scenario(gpulab, lab, converges, plain):
    def break_kueue_once(event):
        if isinstance(event, ScenarioFinished) and event.result.round == 1:
            gpulab.kube.patch(KUEUE, {"spec": {"replicas": 0}})

    report = runner.run(lab, [plain], break_kueue_once, repeat=2)
    assert [result.status for result in report.results] == [Status.PASSED] * 2
    assert gpulab.kube.get(KUEUE)["status"]["readyReplicas"] == 1
    assert len(converges) == 2


def test_a_lab_that_was_stopped_still_waits_for_kueue(lab, converges, plain):
    LocalTarget(lab).down()  # its state stays
    assert "kueue" in runner.run(lab, [plain], lambda _: None).versions
    assert converges[-1] == ("kueue",)


def test_real_gpus_are_converged_for_a_count_only_if_it_changed(
    gpulab, lab, converges, plain, monkeypatch
):
    monkeypatch.setattr(LocalTarget, "features", frozenset())
    node, no_gpus = Ref(NODE, "node-1"), {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}
    with session(lab, lambda _: None) as opened:
        for _ in range(2):
            opened.fit(plain.definition.needs, plain.folder)
        assert len(converges) == 1
        gpulab.kube.patch(node, no_gpus, "status")
        opened.fit(plain.definition.needs, plain.folder)
    assert gpulab.kube.get(node)["status"]["allocatable"]["nvidia.com/gpu"] == "8"
