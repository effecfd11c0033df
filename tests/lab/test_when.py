"""`gpulab when`, on real labs and on the example capture."""

import subprocess
from dataclasses import replace

import pytest

from driver import REPOSITORY, Driver
from gpulab.capture.folder import read_capture, write_capture
from gpulab.kube.objects import JOB, POD, uid
from predicts.clusters import Gang, Team
from predicts.trial import original
from predicts.when_trial import limited, set_queues, trial
from published_schemas import checked

pytestmark = pytest.mark.thorough
EXAMPLE = REPOSITORY / "examples" / "capture"
SLOW, HOUR = pytest.mark.slow, 3600


def when(driver, *arguments):
    command = [*driver.command, "when", "--json", *map(str, arguments), *driver.options]
    done = subprocess.run(command, env=driver.env, cwd=driver.home, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    document = checked("when", done.stdout)
    assert not any(driver.home.glob("labs/when-*/"))
    return {row["name"]: row for row in document["workloads"]}


def hours(row):
    """To the nearest quarter, since the jobs ran for some seconds before the capture."""
    return row["starts_in"] and round(4 * row["starts_in"] / HOUR) / 4, row["basis"], row["after"]


@pytest.mark.parametrize(
    ("scheduler", "ways"),
    [
        ("kueue", ("kueue", "deadline", "duration")),
        pytest.param("kai", ("duration", "deadline", "duration"), marks=SLOW),
        pytest.param("volcano", ("duration",) * 3, marks=SLOW),
    ],
)
def test_each_job_gets_its_time_or_the_reason_that_it_has_none(tmp_path, scheduler, ways):
    jobs = [
        (Gang("short", "red", 1, 4, "low"), 3 * HOUR, ways[0]),
        (Gang("long", "red", 1, 4, "low"), 10 * HOUR, ways[1]),
        (Gang("elsewhere", "blue", 1, 4, "low"), HOUR, ways[2]),
        (Gang("endless", "green", 2, 4, "low"), None, None),
        (Gang("next", "red", 1, 4, "low"), 2 * HOUR, ways[2]),
        (Gang("then", "red", 1, 4, "low"), HOUR, ways[0]),
        (Gang("blocked", "green", 1, 4, "low"), HOUR, ways[0]),
        (Gang("huge", "blue", 3, 4, "low"), HOUR, ways[0]),
    ]
    with original(tmp_path, scheduler) as lab:
        set_queues(lab, [Team(name, 8, 8) for name in ("red", "green", "blue")])
        for gang, limit, how in jobs:
            lab.driver.kube.create(limited(lab.objects, gang, limit, how))
            lab.when_idle()
            lab.clock.jump(1)
        lab.clock.jump(HOUR / 2)
        lab.when_idle()
        before = {uid(obj) for kind in (JOB, POD) for obj in lab.driver.kube.items(kind, "teams")}
        found = when(lab.driver, "--tries", 1)
        after = {uid(obj) for kind in (JOB, POD) for obj in lab.driver.kube.items(kind, "teams")}
    assert before == after
    assert {name: hours(row) for name, row in found.items()} == {
        "next": (2.5, "limits", ["teams/short"]),
        "then": (4.5, "limits", ["teams/short", "teams/next"]),
        "blocked": (None, "unbounded", ["teams/endless"]),
        "huge": (None, "never", []),
    }
    assert not any(row["uncertain"] for row in found.values())


def test_history_gives_an_end_to_a_job_that_has_no_limit(tmp_path):
    rows = "".join(f"embed-{n},0,{n}h,8,production\n" for n in (1, 2, 6))
    (tmp_path / "past.csv").write_text(f"name,submit,duration,gpus,queue\n{rows}")
    found = when(Driver(tmp_path), "--from", EXAMPLE, "--history", "past.csv", "--tries", 1)
    assert hours(found["rerank"]) == (2, "history", ["production/embed"])
    assert hours(found["sweep"]) == (3, "limits", ["research/finetune"])


@SLOW
def test_a_copy_that_runs_what_waited_gives_no_time(tmp_path):
    capture = read_capture(EXAMPLE)
    kept = tuple(each for each in capture.workloads if each.name != "embed")
    write_capture(replace(capture, workloads=kept), tmp_path / "captured")
    printed = Driver(tmp_path)("when", "--from", "captured", code=3)
    assert "runs what waits in the cluster: production/rerank" in printed
    assert "starts in" not in printed


@SLOW
def test_a_schedulers_timer_starts_a_job_though_nothing_ends(tmp_path):
    with original(tmp_path, "kai") as lab:
        queues = lab.objects.queues([Team("red", 4, 4)])
        queues[0]["spec"]["preemptMinRuntime"] = "1h"
        lab.apply(queues)
        for gang in (Gang("routine", "red", 1, 4, "low"), Gang("urgent", "red", 1, 4, "high")):
            lab.driver.kube.create(lab.objects.job(gang))
            lab.when_idle()
        row = when(lab.driver, "urgent", "--tries", 1)["urgent"]
    assert row["earliest"] <= HOUR and HOUR - 120 <= row["starts_in"] <= HOUR + 300
    assert (row["after"], row["uncertain"]) == ([], True)


@SLOW
@pytest.mark.parametrize("scheduler", ["kueue", "kai", "volcano"])
def test_generated_jobs_start_when_it_says(tmp_path, scheduler):
    with original(tmp_path, scheduler) as lab:
        counts = trial(lab, 1)
    assert counts["right"] and not counts["wrong"]
