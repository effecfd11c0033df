"""`gpulab when`, short of a copy, and the ends that it gives a capture's jobs."""

import json
from dataclasses import replace
from math import inf

import pytest

from driver import REPOSITORY
from gpulab.capture.folder import read_capture, write_capture
from gpulab.capture.model import NotCopied
from gpulab.plan.ends import Durations, PastJob, limits_of
from gpulab.plan.forecast import Basis, Start
from gpulab.plan.when import Answer, combined

EXAMPLE = REPOSITORY / "examples" / "capture"


def test_a_running_workload_needs_no_copy(gpulab):
    (row,) = json.loads(gpulab("when", "embed", "--from", EXAMPLE, "--json").stdout)["workloads"]
    assert (row["name"], row["starts_in"]) == ("embed", 0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["swep"], "did you mean sweep"), (["sweep", "-n", "production"], "in namespace production")],
)
def test_an_unknown_workload_is_named(gpulab, arguments, said):
    done = gpulab("when", *arguments, "--from", EXAMPLE)
    assert done.returncode == 2 and said in done.stderr


def test_a_capture_that_lacks_something_gives_no_time(gpulab, tmp_path):
    lacking = replace(read_capture(EXAMPLE), left_out=(NotCopied("a plugin", "it is not known"),))
    write_capture(lacking, tmp_path / "captured")
    done = gpulab("when", "--from", "captured")
    assert (done.returncode, done.stdout) == (3, "") and "a plugin: it is not known" in done.stderr


def limits(edit, with_kueue=True):
    capture = read_capture(EXAMPLE)
    (embed,) = (each for each in capture.workloads if each.name == "embed")
    edit(embed.owners[0]["spec"], embed.pods[0]["spec"], embed.records[0])
    alone = replace(embed, records=embed.records * with_kueue)
    return next(limits_of(replace(capture, workloads=(alone,)), Durations(())))[1]


def test_a_jobs_deadline_counts_its_wait_unless_a_queue_resumes_it():
    def edit(job, pod, workload):
        job["activeDeadlineSeconds"] = 600

    assert (limits(edit).admission, limits(edit).expiry) == (600, inf)
    assert 590 < limits(edit, with_kueue=False).expiry < 600


@pytest.mark.parametrize(("retries", "limit"), [(0, 600), (6, inf)])
def test_a_pods_deadline_ends_only_a_job_with_no_retry_left(retries, limit):
    def edit(job, pod, workload):
        job["backoffLimit"], pod["activeDeadlineSeconds"] = retries, 600

    assert limits(edit).run == limit


def test_kueues_limit_is_less_what_earlier_admissions_used():
    def edit(job, pod, workload):
        workload["spec"]["maximumExecutionTimeSeconds"] = 600
        workload["status"]["accumulatedPastExecutionTimeSeconds"] = 100

    assert limits(edit).budget == 500


@pytest.mark.parametrize(
    ("name", "queue", "ran", "estimate"),
    [
        ("nightly-9", "a", 0, 20),
        ("nightly-9", "a", 15, 100),
        ("new", "a", 50, 200),
        ("new", "a", 150, inf),
        ("nightly-9", "b", 0, inf),
    ],
)
def test_an_estimate_is_from_similar_jobs_that_ran_longer(name, queue, ran, estimate):
    past = [PastJob(f"nightly-{n}", "a", 8, 10 * n) for n in (1, 2, 3)]
    past += (PastJob(f"other-{n}", "a", 8, 100 * n) for n in (1, 2, 3))
    assert Durations(past).estimate(name, [queue], 8, ran) == estimate


@pytest.mark.parametrize(
    ("times", "said"),
    [((100, 130), (130, False)), ((900, 100), (900, True)), ((None, 100), (None, True))],
)
def test_tries_give_their_latest_start_and_mark_one_that_varies(times, said):
    def answer(time):
        basis = Basis.UNBOUNDED if time is None else Basis.LIMITS
        return Answer(None, [Start("a", "job", time, basis, earliest=time)])

    (start,) = combined(list(map(answer, times))).workloads
    assert (start.starts_in, start.uncertain, start.earliest) == (*said, 100)
