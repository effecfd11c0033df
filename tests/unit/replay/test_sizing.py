"""Which sizes are tried, and what a pool and its quotas are at each."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from gpulab.hardware.pools import Pool, PoolShape
from gpulab.labs.options import LabOptions, describe
from gpulab.replay.guess import rough_waits
from gpulab.replay.pools import SizedPool
from gpulab.replay.setups import ReplayRequest, setups
from gpulab.replay.sizing import next_sizes, read_target
from gpulab.replay.trace import Trace, TraceJob
from gpulab.runner.manifests import read_all
from gpulab.support.errors import InputError
from queue_manifests import cluster_queue, flavor, kai_queue
from replays import HOUR, history, run

SHAPE = PoolShape("two", (Pool("big", 3, gpus=8), Pool("small", 2, gpus=4, product="NVIDIA-L40S")))


def search(answer, first, at_once=1, most=200):
    meets = {}
    while sizes := next_sizes(meets, at_once, first, 0, most):
        assert not meets.keys() & set(sizes) and len(sizes) <= at_once
        meets |= {size: size >= answer for size in sizes}
    return meets


@pytest.mark.parametrize("at_once", [1, 2, 3])
@pytest.mark.parametrize("first", [0, 1, 20, 200])
def test_every_answer_is_shown_by_its_own_run_and_the_one_below(first, at_once):
    for answer in range(202):
        meets = search(answer, first, at_once)
        assert answer > 200 or meets[answer]
        assert answer == 0 or not meets[answer - 1]


def test_a_guess_within_a_quarter_takes_at_most_seven_runs():
    assert max(len(search(answer, 20)) for answer in range(15, 26)) <= 7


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
