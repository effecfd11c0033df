"""The trial of `gpulab plan`: fill the original, capture it, plan a change, and then make it."""

import json
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from predicts.seeds import Seed
from predicts.trial import as_list, original


@dataclass(frozen=True)
class Outcome:
    change: str
    workloads: int
    #: How many the change started or stopped in the original.
    changed: int
    #: Those that the plan marked as ties, on either side.
    ties: set
    #: For each that fared otherwise in the original: what was planned, and what happened.
    disagreed: dict
    #: Those whose state in the copy was not the captured one.
    unfaithful: list
    #: Whether the plan, and the original, ended in a preemption loop.
    loops: tuple[bool, bool] = (False, False)

    @property
    def agrees(self):
        """In a loop no workload has a lasting state, so the plan need only report it."""
        return all(self.loops) if any(self.loops) else not self.wrong

    @property
    def wrong(self):
        return {name: pair for name, pair in self.disagreed.items() if name not in self.ties}


def prove(schedulers, numbers, keep):
    """Print each seed's outcome, and return whether the plans agree but for ties."""
    agreed = True
    for name in schedulers:
        outcomes = _run(name, numbers, keep)
        print(_summary(name, outcomes))
        agreed &= all(outcome.agrees for outcome in outcomes)
    return agreed


def _run(name, numbers, keep):
    outcomes = []
    with tempfile.TemporaryDirectory() as home, original(Path(home), name) as lab:
        for number in numbers:
            started = time.monotonic()
            if (outcome := _trial(lab, Seed(name, number))) is None:
                print(f"{name} {number}: left out, since it loops before any change")
                continue
            outcomes.append(outcome)
            counts = f"{outcome.changed} of {outcome.workloads} changed, {len(outcome.ties)} ties"
            verdict = "agrees" if outcome.agrees else "DISAGREES"
            seconds = time.monotonic() - started
            print(f"{name} {number}: {verdict}; {outcome.change}; {counts}; {seconds:.0f} s")
            for workload, (planned, happened) in sorted(outcome.disagreed.items()):
                tie = " (a tie)" if workload in outcome.ties else ""
                print(f"  {workload}: (state, stopped) planned {planned}, was {happened}{tie}")
            if any(outcome.loops):
                print("  a preemption loop: planned {}, was {}".format(*outcome.loops))
            if outcome.unfaithful:
                print(f"  the copy differed from the start: {', '.join(outcome.unfaithful)}")
            if keep and (outcome.disagreed or not outcome.agrees):
                skipped = shutil.ignore_patterns("labs", ".*")
                shutil.copytree(home, keep / f"{name}-{number}", ignore=skipped, dirs_exist_ok=True)
    return outcomes


def _summary(name, outcomes):
    workloads, changed = (
        sum(getattr(o, key) for o in outcomes) for key in ("workloads", "changed")
    )
    ties, disagreed, wrong = (
        sum(len(getattr(o, key)) for o in outcomes) for key in ("ties", "disagreed", "wrong")
    )
    whole = sum(outcome.agrees for outcome in outcomes)
    return (
        f"{name}: {whole} of {len(outcomes)} seeds agree but for ties. Of {workloads} workloads, "
        f"{changed} changed, {ties} were ties, and {workloads - disagreed} agree "
        f"({1 - disagreed / max(workloads, 1):.1%}); {wrong} that were no ties disagree."
    )


def _trial(lab, seed):
    """None if the cluster is in a preemption loop before any change."""
    cluster = seed.contended_cluster()
    jobs = list(map(lab.objects.job, cluster.fillers))
    lab.kubectl("apply", objects=cluster.setting())
    lab.when_idle()
    # One at a time, so that they are not all of one second, and so all ties.
    for job in jobs:
        lab.kubectl("create", "--validate=false", objects=[job])
    outcome = None
    if before := lab.when_idle():
        change = seed.change(cluster, {name for name, (_, pods) in before.items() if pods})
        lab.driver("capture", "captured")
        plan = _plan(lab, change)
        _make(lab, change)
        outcome = _compared(change.what, plan, before, lab.when_idle())
        if change.drained:
            lab.kubectl("uncordon", change.drained)
        if change.submitted:
            jobs.append(lab.objects.job(change.submitted))
    lab.kubectl("delete", "--ignore-not-found", objects=jobs)
    lab.refresh_scheduler()
    return outcome


def _plan(lab, change):
    if change.drained:
        arguments = ["--drain", change.drained]
    else:
        (lab.driver.home / "change.yaml").write_text(as_list([_manifest_of(lab, change)]))
        arguments = ["--delete" if change.deleted else "-f", "change.yaml"]
    command = [*lab.driver.command, "plan", "--from", "captured", "--json", "plan.json"]
    command.append("--accept-differences")  # each workload's outcome is compared all the same
    done = subprocess.run(
        command + arguments,
        env=lab.driver.env,
        cwd=lab.driver.home,
        text=True,
        capture_output=True,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return json.loads((lab.driver.home / "plan.json").read_text())


def _make(lab, change):
    if change.drained:
        lab.kubectl("drain", change.drained, "--force")
    else:
        lab.kubectl("delete" if change.deleted else "apply", objects=[_manifest_of(lab, change)])


def _manifest_of(lab, change):
    if change.team:
        return lab.objects.queue(change.team)
    return lab.objects.job(change.submitted or change.deleted)


def _compared(what, plan, before, after):
    """Two agree on a workload if it ends in the same state, and was stopped in both or neither."""
    unfaithful = [row["name"] for row in plan["fidelity"]["differ"]]
    if any(loops := (bool(plan["loop"]), after is None)):
        return Outcome(what, 0, 0, set(), {}, unfaithful, loops)
    unchanged = {name: (state, False) for name, (state, _) in before.items()}
    planned = unchanged | {row["name"]: (row["after"], row["stopped"]) for row in plan["changes"]}
    happened = {}
    for name in {*planned, *after}:
        (_, had), (state, has) = (found.get(name, (None, set())) for found in (before, after))
        happened[name] = state, not had <= has
    ties = {row["name"] for row in plan["changes"] if row["tie"]}
    ties |= {key.partition("/")[2] for row in plan["changes"] for key in row["tied_with"]}
    return Outcome(
        what,
        workloads=len(happened),
        changed=sum(fate != unchanged.get(name) for name, fate in happened.items()),
        ties=ties,
        disagreed={n: (planned.get(n), f) for n, f in happened.items() if planned.get(n) != f},
        unfaithful=unfaithful,
    )
