"""The fairness audit passes each scheduler, and fails it once it ignores the weights."""

import json

import pytest

from driver import Driver
from gpulab.components.registry import component
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for

pytestmark = [pytest.mark.thorough, pytest.mark.slow]
WEIGHTS = {"a": 1, "b": 1, "c": 2}
#: Helm values under which a scheduler does not read the weights that the audit reads.
WEIGHT_BLIND = {
    # Any values at all keep the audit from turning fair sharing on.
    "kueue": {"enablePrometheus": False},
    "kai": {"shardSpec": {"plugins": {"proportion": {"enabled": False}}}},
    # `proportion` goes by each queue's `weight`, which the test makes equal, and not by `deserved`.
    "volcano": {
        "custom": {
            "scheduler_config_override": {
                # With `enqueue`, a queue whose jobs have no pods yet seems to ask for nothing.
                "actions": "allocate",
                "tiers": [{"plugins": [{"name": n} for n in ("gang", "predicates", "proportion")]}],
            }
        }
    },
}


@pytest.fixture(scope="module", params=WEIGHT_BLIND)
def lab(request, tmp_path_factory):
    """A lab, named after the one scheduler that it has."""
    driver = Driver(tmp_path_factory.mktemp("fairness"), request.param)
    yield driver
    driver("down")


def audited(lab, folder, *options, code):
    """The findings, by subject or else by check."""
    report = folder / "report.json"
    command = ("audit", "fairness", "--scheduler", lab.name, "--runs", 2, "--json", report)
    lab(*command, *options, code=code)
    # Volcano writes about 1,000 events, and a namespace with more is left to its controller.
    wait_for("clean-up", lambda: ", ".join(lab.leftovers()) or None, timeouts.DELETE)
    return {f["subject"] or f["check"]: f for f in json.loads(report.read_text())["findings"]}


def own_queues(folder, objects):
    (file := folder / "queues.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    return "--queues", file, *(f"--tenant={tenant}" for tenant in WEIGHTS)


def test_shares_are_exactly_by_weight(lab, tmp_path):
    found = audited(lab, tmp_path, code=0)
    shares = [found[f"audit-{tenant}"]["data"]["shares"] for tenant in WEIGHTS]
    assert shares == [[25, 25], [25, 25], [50, 50]]
    assert found["reproducible"]["verdict"] == "agree"
    assert found["after jobs end"]["verdict"] == "independent"
    # The first tenant took all eight places, and gave up six.
    assert found["audit-a"]["data"]["runs"][0]["evictions"] >= 6


def test_a_scheduler_that_ignores_the_weights_fails(lab, tmp_path):
    (values := tmp_path / "values.yaml").write_text(json.dumps(WEIGHT_BLIND[lab.name]))
    queues = component(lab.name).weighted_queues(WEIGHTS, 64)
    if lab.name == "volcano":
        for queue in queues:
            queue["spec"]["weight"] = 1
    options = ("--values", f"{lab.name}={values}", *own_queues(tmp_path, queues))
    found = audited(lab, tmp_path, *options, code=1)
    assert (found["c"]["verdict"], found["c"]["data"]["weight"]) == ("off-weight", 50)
    assert 50 not in found["c"]["data"]["shares"]
    assert found["on arrival"]["verdict"] == "dependent"
