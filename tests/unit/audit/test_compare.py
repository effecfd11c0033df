import json
from dataclasses import replace

import pytest

from driver import write_scenario
from gpulab.audit.compare import Comparison, check_is_running, check_will_run, compare
from gpulab.labs.options import LabOptions, describe
from gpulab.report import audits
from gpulab.runner.results import Report, Result, Status
from gpulab.scenario import loader
from gpulab.spec.lab import Choices
from gpulab.support.errors import InputError

PASSED = Result("s", Status.PASSED, 1)
FAILED = Result("s", Status.FAILED, 1, "step 2: it waits", 1)
BROKEN = Result("s", Status.ERROR, 1, "no build", 3)
SKIPPED = Result("s", Status.SKIPPED, 0, "it needs containers")
KUEUE = "kueue=0.18.4,0.19.2"
TAG = {"controllerManager": {"manager": {"image": {"tag": "v0.19.2"}}}}


def compared(old, new):
    return Comparison("kueue", {"v1": Report("local", {}, [old]), "v2": Report("local", {}, [new])})


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [(PASSED, PASSED, 0), (FAILED, FAILED, 0), (FAILED, PASSED, 1), (BROKEN, PASSED, 3)],
)
def test_only_a_difference_is_exit_1(old, new, code):
    assert compared(old, new).exit_code == code


@pytest.mark.parametrize(
    ("old", "new", "code"), [(SKIPPED, SKIPPED, 2), (SKIPPED, PASSED, 2), (BROKEN, BROKEN, 3)]
)
def test_a_row_without_a_verdict_on_each_version_is_not_compared(old, new, code):
    comparison = compared(old, new)
    assert comparison.exit_code == code
    shown = "\n".join(map(str, audits.table(comparison)))
    assert "not compared" in shown and f"s on v1: {old.status}, {old.message}" in shown
    assert json.loads(audits.comparison_json(comparison))["rows"][0]["compared"] is False


def test_a_row_that_differs_shows_its_evidence():
    comparison = compared(FAILED, PASSED)
    assert "s on v1: failed, step 2: it waits" in "\n".join(map(str, audits.table(comparison)))
    assert json.loads(audits.comparison_json(comparison))["rows"][0]["differs"] is True


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ("kueue", "takes COMPONENT=A,B"),
        ("kueue=0.19.2,v0.19.2", "two that differ"),
        ("kueu=0.18.4,0.19.2", "did you mean 'kueue'"),
        ("kueue=0.18,0.19", "not a full version"),
    ],
)
def test_bad_versions_start_no_lab(versions, message):
    with pytest.raises(InputError, match=message):
        compare(describe(LabOptions()), versions, [], print)


@pytest.fixture
def scenario(tmp_path):
    def scenario(declared, name="s", **files):
        body = 'lab.check("it holds", lambda: True)'
        return loader.load(write_scenario(tmp_path / name, body, declared, **files))

    return scenario


def test_a_scenario_that_run_would_skip_is_exit_2(scenario):
    huge = scenario('needs=["kueue"], gpus=1000')
    comparison = compare(describe(LabOptions()), KUEUE, [huge], lambda _: None)
    (row,) = comparison.rows
    assert (comparison.exit_code, row.compared) == (2, False)
    assert all("it needs 1000 GPUs" in result.message for result in row.results.values())


@pytest.mark.parametrize(
    ("versions", "declared", "lab", "message"),
    [
        ("kai=0.16.8,0.16.9", 'needs=["kueue"]', {}, "s does not need it"),
        ("driver=1.0.0,2.0.0", "", {}, "not part of a local lab"),
        ("kind=0.30.0,0.31.0", "", {}, "not part of a local lab"),
        ("helm=3.19.0,4.2.0", 'needs=["kueue"]', {}, "not part of a local lab"),
        ("etcd=3.6.17,3.6.18", "", {"target": "kind"}, "not part of a kind lab"),
        (
            "kubernetes=1.34.0,1.34.3",
            "",
            {"target": "kind", "settings": {"node_image": "mine:1"}},
            "node_image decides",
        ),
        (
            KUEUE,
            'needs=["kueue"]',
            {"choices": Choices(values={"kueue": ({}, TAG)})},
            "the lab's values set controllerManager.manager.image.tag",
        ),
        (KUEUE, f'values={{"kueue": {TAG}}}', {}, "the values of s set controllerManager"),
        (KUEUE, 'values={"kueue": "tag.yaml"}', {}, "the values of s set controllerManager"),
        (
            KUEUE,
            'needs=["kueue"]',
            {"choices": Choices(programs={"kueue": {"kueue": "/bin/true"}})},
            "your own build of kueue",
        ),
    ],
)
def test_a_pin_that_would_decide_nothing_starts_no_lab(
    scenario, home, versions, declared, lab, message
):
    spec = replace(describe(LabOptions()), **lab)
    with pytest.raises(InputError, match=f"cannot compare versions of .*{message}"):
        compare(spec, versions, [scenario(declared, tag=TAG)], print)
    assert not home.exists()


def test_one_scenario_that_lacks_the_component_is_named(scenario):
    both = [scenario('needs=["kueue"]'), scenario('needs=["kai"]', "other")]
    with pytest.raises(InputError, match="other does not need it"):
        compare(describe(LabOptions()), KUEUE, both, print)


@pytest.mark.parametrize(
    ("pin", "declared"),
    [
        ("kwok", ""),
        ("jobset", 'needs=["trainer"]'),
        ("kueue", 'values={"kueue": {"controllerManager": {"replicas": 1}}}'),
    ],
)
def test_a_pin_that_the_scenario_runs_is_taken(scenario, pin, declared):
    assert check_will_run(describe(LabOptions()), pin, scenario(declared)) is None


def test_an_api_server_of_another_version_is_refused():
    spec = describe(LabOptions(pins=["kubernetes=1.34.0"]))
    check_is_running(spec, "kubernetes", {"kubernetes": "1.34.0"})
    with pytest.raises(InputError, match=r"1\.34\.0 is not what runs: the API server is at 1\.33"):
        check_is_running(spec, "kubernetes", {"kubernetes": "1.33.1"})
