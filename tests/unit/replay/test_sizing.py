"""Which sizes are tried, and what a pool and its quotas are at each."""

import pickle
from dataclasses import replace
from itertools import product
from math import inf
from pathlib import Path

import pytest
import yaml

from gpulab.hardware.pools import Pool, PoolShape
from gpulab.labs.options import LabOptions, describe
from gpulab.replay.guess import rough_waits
from gpulab.replay.pools import SizedPool
from gpulab.replay.setups import ReplayRequest, setups
from gpulab.replay.sizing import Search, read_target
from gpulab.replay.trace import Trace, TraceJob
from gpulab.runner.manifests import read_all
from gpulab.support.errors import InputError
from queue_manifests import cluster_queue, flavor, kai_queue
from replays import HOUR, history, run

SHAPE = PoolShape("two", (Pool("big", 3, gpus=8), Pool("small", 2, gpus=4, product="NVIDIA-L40S")))


#: The wait with some number of nodes more than the fewest that give an hour.
CURVES = {
    "smooth": lambda more: 3500 * 0.93**more,
    "steep, to a floor": lambda more: max(3500 * 0.7**more, 1000),
    "a step": lambda more: 0 if more >= 0 else 7200,
    "stuck jobs": lambda more: 3600 if more >= 0 else inf,
}


def search(curve, answer, first, at_once=1):
    waits = {}
    while sizes := Search(3600, first, 0, 200).next_sizes(waits, at_once):
        assert not waits.keys() & set(sizes) and len(sizes) <= at_once
        waits |= {size: CURVES[curve](size - answer) for size in sizes}
    return waits


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("at_once", [1, 3])
def test_every_answer_is_shown_by_its_own_run_and_the_one_below(curve, at_once):
    for first, answer in product((0, 1, 20, 200), range(202)):
        waits = search(curve, answer, first, at_once)
        assert answer > 200 or answer in waits
        assert answer == 0 or answer - 1 in waits
        assert len(waits) <= 16 * at_once


@pytest.mark.parametrize(("curve", "least"), [("smooth", 12), ("steep, to a floor", 17)])
def test_waits_that_fall_with_each_node_take_at_most_seven_runs(curve, least):
    """On a floor, waits say nothing of where it begins."""
    assert max(len(search(curve, answer, 20)) for answer in range(least, 41)) <= 7


def test_a_level_stretch_does_not_send_the_search_to_its_upper_bound():
    waits = {24: 9400, 27: 6100, 31: 4250, 33: 4300}
    assert Search(3600, 24, 0, 200).next_sizes(waits) == [36]


@pytest.mark.parametrize("text", ["p95", "p99=1h", "p95=soon", "p95=60", ""])
def test_a_bad_target_is_refused(text):
    with pytest.raises(InputError, match="--target"):
        read_target(text)


def pool(write, queues, called="big"):
    documents = read_all([write("queues.yaml", yaml.safe_dump_all(queues))])
    trace = Trace(Path("t.csv"), (TraceJob("job", 0, 1, 8, queue="a"),))
    lab = replace(describe(LabOptions()), shape=SHAPE)
    return SizedPool(setups(ReplayRequest(trace, lab, documents=documents))[0], called)


def test_kueues_quotas_on_the_pool_still_add_up_to_it_and_others_stay(write):
    flavors = [flavor(name, {"gpulab.dev/pool": name}) for name in ("big", "small")]
    queues = [obj for name in "abc" for obj in cluster_queue(name, 8, "big")]
    sized = pool(write, [*flavors, *queues, *cluster_queue("d", 8, "small")])
    setup = sized.with_nodes(4)
    groups = (d.body["spec"].get("resourceGroups") for d in setup.documents)
    quotas = [own[0]["flavors"][0]["resources"][0]["nominalQuota"] for own in groups if own]
    assert (quotas, setup.spec.shape.gpus) == ([11, 10, 11, 8], 40)
    assert sized.nodes_for_quotas({"a": 80, "d": 800}) in (30, 31)


def test_kais_quotas_go_by_the_whole_cluster_and_no_limit_stays_so(write):
    (queue,) = pool(write, [kai_queue("a", 16)], "l40s").with_nodes(10).documents
    assert queue.body["spec"]["resources"]["gpu"] == dict(quota=32, limit=-1, overQuotaWeight=1)


def test_an_unknown_pool_is_named(write):
    with pytest.raises(InputError, match="did you mean 'big'"):
        pool(write, [kai_queue("a")], "bigg")


def test_the_rough_model_keeps_jobs_to_their_gpu_model():
    jobs = [TraceJob(str(n), 0, 100, 8, products=("l40s",)) for n in range(3)]
    assert rough_waits(jobs, SHAPE.fake_nodes()) == [0, 100, 200]


def test_the_error_is_against_the_real_starts():
    first, second = history("first", 0, 8, (0, 1)), history("second", 0, 8, (1, 2))
    assert run(first, second).error is None
    first.job, second.job = replace(first.job, start=0), replace(second.job, start=3 * HOUR)
    error = run(first, second).error
    assert (error.makespan.real, error.makespan.relative) == (4 * HOUR, -0.5)
    assert (error.mean_wait.real, error.mean_wait.replayed) == (1.5 * HOUR, 0.5 * HOUR)
    assert (error.jobs, error.start.p50, error.start.max) == (2, 0, 2 * HOUR)


def test_a_run_of_each_scheduler_can_be_sent_to_a_worker():
    trace = Trace(Path("t.csv"), (TraceJob("job", 0, 1, 8),))
    planned = setups(ReplayRequest(trace, describe(LabOptions())))
    assert len({setup.title for setup in pickle.loads(pickle.dumps(planned))}) == 3
