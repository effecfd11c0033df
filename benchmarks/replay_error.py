"""How far a replay is from a real run: 200 real Jobs in a lab whose clock is not moved.

    PYTHONPATH=tests python benchmarks/replay_error.py [kueue] [kueue-topology] [kai] [volcano]

Three teams, which borrow from each other and never evict, ask for more than 128 GPUs can give.
`history --follow` records the run, and `replay` plays the recording on a capture of the lab.
"""

import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import Figure, report

from driver import Driver, read_until
from gpulab.support.waiting import wait_for
from predicts.clusters import NAMESPACE, PRIORITIES, SCHEDULERS, TEAMS, Cluster, Gang, Team
from predicts.nodes import RACK
from predicts.trial import running_lab
from predicts.when_trial import limited

JOBS = 200
_SHAPE = {"blocks": 1, "racks_per_block": 1, "nodes_per_rack": 16, "gpus_per_node": 8}
_SIZES = ((1, 1), (1, 1), (1, 2), (1, 2), (1, 4), (2, 2), (1, 8))


def record(case: str, home: Path) -> None:
    scheduler, by_topology = case.removesuffix("-topology"), case.endswith("-topology")
    chosen, trace = random.Random(1), home / "jobs.csv"
    teams = [Team(name, 40 + 8 * (name == "red"), 128, by_topology=by_topology) for name in TEAMS]
    queues = SCHEDULERS[scheduler].queues(teams)
    for queue in queues:
        queue["spec"].pop("preemption", None)
    with running_lab(home, scheduler, _SHAPE, evicting=False) as lab:
        lab.kubectl("label", "nodes", "--all", f"{RACK}=rack-1")
        lab.apply(Cluster(SCHEDULERS[scheduler], _SHAPE).setting())
        lab.apply(lab.objects.queueing(teams, [NAMESPACE], by_topology))
        lab.apply(queues)
        lab.driver("capture", "captured")
        with lab.driver.started("history", trace, "--follow") as recorder:
            read_until(recorder, "Recording until")
            for number in range(JOBS):
                about = chosen.choice(TEAMS), *chosen.choice(_SIZES), chosen.choice([*PRIORITIES])
                job = limited(
                    lab.objects, Gang(f"job-{number:03}", *about), chosen.randint(120, 300)
                )
                lab.driver.kube.create(job)
                time.sleep(chosen.uniform(1, 2))

            def unfinished() -> str | None:
                time.sleep(2)
                ended = trace.read_text().count("\n") - 1
                return None if ended == JOBS else f"{ended} have"

            wait_for("the jobs to end", unfinished, 3600)


def measure(case: str, home: Path) -> list[Figure]:
    Driver(home)("replay", "jobs.csv", "--from", "captured", "--json", "replay.json")
    error = json.loads((home / "replay.json").read_text())["runs"][0]["error"]
    print(case, error, file=sys.stderr)
    return [
        Figure(f"{case}: error of the {what}", [abs(100 * error[key]["relative"])], "%", most)
        for key, what, most in (("makespan", "makespan", 2), ("mean_wait", "mean wait", 5))
    ]


if __name__ == "__main__":
    names = sys.argv[1:] or ["kueue", "kueue-topology", "kai", "volcano"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        homes = [Path(tempfile.mkdtemp(dir=scratch)) for _ in names]
        list(pool.map(record, names, homes))  # side by side, since they mostly wait
        figures = [each for pair in zip(names, homes, strict=True) for each in measure(*pair)]
    sys.exit(report(figures))
