"""`gpulab replay --size`, on traces whose answer can be worked out by hand."""

import json

import pytest
import yaml

from driver import REPOSITORY, Driver
from published_schemas import checked
from queue_manifests import cluster_queue, flavor, kai_queue, volcano_queue

pytestmark = pytest.mark.thorough
SHAPE = {
    "version": 2,
    "pools": [
        {"name": "big", "nodes": 2, "gpus": 8},
        {"name": "small", "nodes": 1, "gpus": 4, "product": "NVIDIA-L40S"},
    ],
}
#: Five whole nodes for an hour each, all at once: three nodes run them in two hours.
FIVE = "".join(f"job-{n},0,1h,8,a,h100\n" for n in range(5))


def sized(home, rows, *arguments, code=0, queues=()):
    (home / "jobs.csv").write_text(f"name,submit,duration,gpus,queue,product\n{rows}")
    (home / "shape.yaml").write_text(json.dumps(SHAPE))
    (home / "queues.yaml").write_text(yaml.safe_dump_all(queues))
    given = ["--shape", "shape.yaml", "-f", "queues.yaml"] if queues else []
    reports = "--json", "size.json", "--html", "size.html"
    printed = Driver(home)("replay", "jobs.csv", *given, *reports, *arguments, code=code)
    document = checked("replay", (home / "size.json").read_text())
    return printed, document


@pytest.mark.parametrize(
    ("queues", "quota"),
    [
        ([flavor(labels={"gpulab.dev/pool": "big"}), *cluster_queue("a", 16)], 24),
        pytest.param([kai_queue("a", 20, limit=20)], 28, marks=pytest.mark.slow),
        pytest.param([volcano_queue("a", 20)], 28, marks=pytest.mark.slow),
    ],
)
def test_it_finds_the_fewest_nodes_and_shows_their_quota(tmp_path, queues, quota):
    arguments = "--size", "big", "--target", "max=1h", "--jobs", 2
    printed, document = sized(tmp_path, FIVE, *arguments, queues=queues)
    assert document["size"] == {"pool": "big", "nodes": 3}
    waits = {each["nodes"]: each["wait"] for each in document["sizing"]["tried"]}
    assert (waits[2], waits[3]) == (7200, 3600) and len(document["runs"]) == len(waits) <= 4
    assert next(run for run in document["runs"] if run["gpus"] == 28)["quotas"] == {"a": quota}
    assert "The fewest for a max wait of 60 min is 3 big nodes" in printed
    assert "Wait against the nodes of big" in (tmp_path / "size.html").read_text()


@pytest.mark.slow
def test_no_size_helps_jobs_that_wait_for_another_pool(tmp_path):
    rows = FIVE + "".join(f"other-{n},0,3h,4,a,l40s\n" for n in range(2))
    arguments = "--size", "big", "--target", "max=1h"
    printed, document = sized(tmp_path, rows, *arguments, code=1, queues=[kai_queue("a", 20)])
    assert document["size"] is None and len(document["runs"]) == 1
    assert "No number of big nodes gives" in printed and "another pool's l40s" in printed


@pytest.mark.slow
def test_a_captures_pool_grows_by_copies_of_its_nodes(tmp_path):
    rows = "".join(f"job-{n},0,1h,8,research,\n" for n in range(6))
    source = "--from", REPOSITORY / "examples" / "capture"
    _, document = sized(tmp_path, rows, *source, "--size", "h100", "--target", "max=0")
    assert document["size"] == {"pool": "h100", "nodes": 6}
    assert document["runs"][-1]["quotas"] == {"research": 36}
