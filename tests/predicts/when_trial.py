"""The trial of `gpulab when`: fill the original with jobs that have limits, ask, and let time pass.

In the original, only the real controllers end jobs: Kueue, the Job controller, and KWOK as kubelet.
"""

import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpulab.components import CATALOG
from gpulab.components.kueue.api import WORKLOAD
from gpulab.documents import dig
from gpulab.kube.objects import JOB, POD, Ref, annotations_of, condition, is_true, phase
from gpulab.kube.times import moment, seconds
from gpulab.support.waiting import wait_for
from predicts.clusters import PRIORITIES, TEAMS, Gang, Team
from predicts.trial import original

DURATION, KUEUE_LIMIT = "gpulab.dev/duration", "kueue.x-k8s.io/max-exec-time-seconds"
_SIZES = ((1, 1), (1, 2), (1, 2), (1, 4), (1, 4), (2, 2), (2, 4))
_GANGS, _MINUTE = 13, 60
#: How long Kueue waits for pods by default, and how long such timers run after the last end.
_PODS_READY, _LAST_TIMERS = 30 * _MINUTE, 120 * _MINUTE


def prove(schedulers, numbers, keep):
    """Print each seed's outcome and a summary, and return whether `when` passed."""
    totals = {}
    for name in schedulers:
        with tempfile.TemporaryDirectory() as home, original(Path(home), name) as lab:
            totals[name] = sum((trial(lab, number) for number in numbers), Counter())
    print("", *(f"{name}: {dict(counts)}" for name, counts in totals.items()), sep="\n")
    return not any(counts["wrong"] for counts in totals.values())


def limited(objects, gang, limit, how="duration"):
    """The manifest of a job that ends after `limit` seconds."""
    if how == "duration":
        gang = gang.with_template(metadata={"annotations": {DURATION: f"{limit}s"}})
    job = objects.job(gang)
    if how == "deadline":
        job["spec"]["activeDeadlineSeconds"] = limit
    if how == "kueue":
        job["metadata"]["labels"][KUEUE_LIMIT] = str(limit)
    return job


def _seed(objects, number):
    """Three teams that borrow from each other, and more jobs than their 24 GPUs hold."""
    chosen = random.Random(f"{objects.name} {number}")
    teams = [Team(name, 8, 8 + chosen.choice((0, 8, 16))) for name in TEAMS]
    ways = {"kueue": ("duration", "deadline", "kueue"), "kai": ("duration",) * 3 + ("deadline",)}
    # Ends are minutes apart, so that the seconds which controllers take do not change their order.
    limits = chosen.sample(range(10 * _MINUTE, 300 * _MINUTE, 3 * _MINUTE + 7), _GANGS)
    jobs = []
    for index, limit in enumerate(limits, 1):
        pods, gpus = chosen.choice(_SIZES)
        gang = Gang(f"s{number}-{index:02}", chosen.choice(TEAMS), pods, gpus, "middle")
        if chosen.random() < 0.25:
            gang = replace(gang, priority=chosen.choice(list(PRIORITIES)))
        how = chosen.choice(ways.get(objects.name, ("duration",)))
        jobs.append(limited(objects, gang, limit, how if chosen.random() < 0.93 else None))
    return teams, jobs


def set_queues(lab, teams):
    lab.apply(queues := lab.objects.queues(teams))
    for queue in queues:
        ready = partial(lab.components[0].object_not_ready, lab.driver.kube, Ref.of(queue))
        wait_for("a queue", ready, 60)


def trial(lab, number):
    """Try one seed in an empty lab. Returns how many answers were right, marked and wrong."""
    began, title = time.monotonic(), f"{lab.objects.name} {number}"
    teams, jobs = _seed(lab.objects, number)
    set_queues(lab, teams)
    with lab.watcher() as watcher:
        settle = partial(lab.settle, watcher)
        for job in jobs:
            lab.driver.kube.create(job)
            lab.clock.jump(1)  # an age is in whole seconds
        settle()
        lab.driver("capture", "captured")
        command = [*lab.driver.command, "when", "--from", "captured", "--json"]
        done = subprocess.run(
            command, env=lab.driver.env, cwd=lab.driver.home, text=True, capture_output=True
        )
        answer = json.loads(done.stdout) if done.returncode == 0 else None
        starts = _real_starts(lab, watcher, settle) if answer else {}
    lab.delete(jobs)
    lab.await_gone([job["metadata"]["name"] for job in jobs])
    lab.refresh_scheduler()
    if answer is None:
        assert done.returncode == 3 and "keep being evicted" in done.stderr, done.stderr
        print(f"{title}: no answer, for a preemption loop")
        return Counter(seeds=1, refused=1)
    counts = Counter(seeds=1)
    for row in answer["workloads"]:
        real = starts.get(row["name"]) and starts[row["name"]] - moment(answer["captured"])
        said = row["starts_in"]
        agrees = real == said if None in (real, said) else abs(real - said) <= _MINUTE
        counts["marked" if row["uncertain"] else "right" if agrees else "wrong"] += 1
        if not (agrees or row["uncertain"]):
            print(f"  {row['name']} started after {real} s, and the answer was {row}")
    print(f"{title}: {dict(counts)} in {answer['tries']} tries; {time.monotonic() - began:.0f} s")
    return counts


def _real_starts(lab, watcher, settle):
    """When each job first ran whole. The clock goes from one end to the next."""
    starts, last_end = {}, lab.clock.now()
    while not (idle := settle()).loop:
        for workload in CATALOG.user_workloads(idle.snapshot):
            if workload.state == "running":
                times = (moment(pod["status"]["startTime"]) for pod in workload.pods)
                starts.setdefault(workload.name, max(times))
        waits = any(
            w.state in ("pending", "partial") for w in CATALOG.user_workloads(idle.snapshot)
        )
        ends, timers = _ends(idle.snapshot), _timers(idle.snapshot)
        last_end = lab.clock.now() if ends else last_end
        if not (waits and (ends or (timers and lab.clock.now() < last_end + _LAST_TIMERS))):
            break
        due = min(ends | timers)
        lab.clock.jump(max(0, due - lab.clock.now()))
        watcher.start_idle_timeout(120)
        watcher.wait_for("a timer", lambda now, due=due: due not in _ends(now) | _timers(now))
    return starts


def _ends(cluster):
    ends = set()
    for pod in cluster.all(POD):
        if phase(pod) == "Running" and (limit := seconds(annotations_of(pod).get(DURATION))):
            ends.add(moment(pod["status"]["startTime"]) + limit + 1)
    for job in cluster.all(JOB):
        limit, began = job["spec"].get("activeDeadlineSeconds"), dig(job, "status", "startTime")
        if limit and began and not job["spec"].get("suspend") and not is_true(job, "Failed"):
            ends.add(moment(began) + limit + 1)
    for workload in cluster.all(WORKLOAD):
        limit = workload["spec"].get("maximumExecutionTimeSeconds")
        if limit and is_true(workload, "Admitted") and not is_true(workload, "Finished"):
            used = dig(workload, "status", "accumulatedPastExecutionTimeSeconds", default=0)
            ends.add(
                moment(condition(workload, "Admitted")["lastTransitionTime"]) + limit - used + 1
            )
    return ends


def _timers(cluster):
    """When Kueue evicts each job whose pods have found no nodes, and when it queues it again."""
    timers = set()
    for workload in cluster.all(WORKLOAD):
        if is_true(workload, "Finished"):
            continue
        if is_true(workload, "Admitted") and not is_true(workload, "PodsReady"):
            timers.add(
                moment(condition(workload, "Admitted")["lastTransitionTime"]) + _PODS_READY + 1
            )
        if again := dig(workload, "status", "requeueState", "requeueAt"):
            timers.add(moment(again) + 1)
    return timers
