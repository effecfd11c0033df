"""`gpulab check --guarantees` and `--search`, on the real schedulers."""

import json
import subprocess

import pytest
import yaml

from driver import Driver, job, write_scenario
from gpulab.hardware.shape import GPU
from published_schemas import checked
from queue_manifests import cluster_queue, flavor, kai_queue, volcano_queue

pytestmark = pytest.mark.thorough
slow = pytest.mark.slow


def kueue_pair(**first):
    queues = (
        cluster_queue(q, 16, cohortName="all", **more) for q, more in (("a", first), ("b", {}))
    )
    return [flavor(), *(each for pair in queues for each in pair)]


#: For each scheduler, queues in which `a` cannot get its 16 GPUs, and the same ones repaired.
LENDERS = {
    "kueue": (kueue_pair(preemption={}), kueue_pair()),
    "kai": (
        [kai_queue("a", 16), kai_queue("b", 32)],
        [kai_queue("a", 16), kai_queue("b", 16)],
    ),
    "volcano": (
        [volcano_queue("a", 16), volcano_queue("b", 16, reclaimable=False)],
        [volcano_queue("a", 16), volcano_queue("b", 16, capability={GPU: 16})],
    ),
}


@pytest.fixture
def driver(tmp_path):
    yield (driver := Driver(tmp_path))
    driver("down")


def check(driver, objects, *arguments, code, shape="small"):
    (driver.home / "queues.yaml").write_text(yaml.safe_dump_all(objects))
    command = [*driver.command, "check", "--shape", shape, "-f", "queues.yaml", "--json=report"]
    done = subprocess.run(
        [*command, *arguments], env=driver.env, cwd=driver.home, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    report = checked("check", (driver.home / "report").read_text())
    return [each for each in report["findings"] if each["severity"] == "error"], report["tried"]


@pytest.mark.parametrize(
    "scheduler", ["kueue", pytest.param("kai", marks=slow), pytest.param("volcano", marks=slow)]
)
def test_a_broken_guarantee_is_a_small_scenario_that_passes_once_repaired(driver, scheduler):
    broken, repaired = LENDERS[scheduler]
    found, *_ = check(driver, broken, "--guarantees", code=1)[0]
    assert (found["rule"], found["object"].partition("/")[2]) == ("broken-guarantee", "a")
    folder = driver.home / found["scenario"]
    assert len(list(folder.glob("jobs/*"))) == 2
    assert "FAILED" in driver("run", folder, code=1)
    errors, tried = check(driver, repaired, "--guarantees", code=0)
    assert not errors and tried and all(line.startswith("Held with") for line in tried)
    assert "PASSED" in driver("run", folder)


@slow
@pytest.mark.parametrize(
    ("stated", "rule"),
    [({"at_most": {"gpus": 16}}, "beyond-limit"), ({"never_evicted": True}, "broken-guarantee")],
)
def test_a_queue_that_borrows_breaks_what_a_file_states(driver, stated, rule):
    (driver.home / "slo.yaml").write_text(json.dumps({"guarantees": [{"queue": "a", **stated}]}))
    (found,), _ = check(driver, kueue_pair(), "--guarantees", "slo.yaml", code=1)
    assert found["rule"] == rule
    (driver.home / "queues.yaml").write_text(
        yaml.safe_dump_all(kueue_pair(quota={"borrowingLimit": 0}))
    )
    assert "PASSED" in driver("run", driver.home / found["scenario"])


@slow
def test_a_large_cluster_is_reduced(driver):
    shape = {"pools": [{"name": "gpu", "nodes": 1000, "gpus": 8}]}
    (driver.home / "large.yaml").write_text(json.dumps(shape))
    queues = [kai_queue("a", 500), kai_queue("b", 500)]
    errors, tried = check(driver, queues, "--guarantees", code=0, shape="large.yaml")
    assert not errors and "1/21 of the nodes" in tried[0] and "a gets 23 GPUs" in tried[1]


@slow
def test_a_search_finds_a_loop_with_no_hint(driver):
    """A queue that is short of the CPU that it deserves may reclaim, though it has its GPUs."""
    deserved = {GPU: 8, "cpu": 300, "memory": "1Ti"}
    queues = [volcano_queue(called, deserved=deserved) for called in "abc"]
    errors, _ = check(driver, queues, "--search", "2m", code=1)
    assert "preemption-loop" in [each["rule"] for each in errors]


def test_settle_has_no_verdict_on_a_job_that_no_scheduler_takes(gpulab, tmp_path):
    stray = job("stray", schedulerName="nobody")
    write_scenario(tmp_path / "stray", 'lab.submit("job.yaml")\nlab.settle()', job=stray)
    assert "no scheduler has placed or refused" in gpulab("run", tmp_path / "stray", code=3)
