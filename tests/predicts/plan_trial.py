"""The trial of `gpulab plan`: fill the original, capture it, plan a change, and then make it."""

import json
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gpulab.components import CATALOG
from gpulab.kube.objects import Ref, annotations_of, uid
from gpulab.support.errors import GpulabError
from gpulab.support.waiting import wait_for
from predicts.changes import AGENT, SHAPE, PlanSeed
from predicts.trial import as_list, original

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_STALE_GANG = 65
_MOST_MARKED, _MOST_UNTOLD = 0.10, 0.05


@dataclass(frozen=True)
class Outcome:
    change: str
    verdict: str
    #: What the change really did that a verdict of `safe` rules out.
    harm: str | None = None
    workloads: int = 0
    #: How many the change started or stopped in the original, and how many the plan marked.
    changed: int = 0
    marked: int = 0
    #: For each that was not marked, and fared otherwise: what was planned, and what happened.
    wrong: dict = field(default_factory=dict)
    #: Those whose state in the copy was not the captured one.
    unfaithful: tuple = ()
    notes: tuple = ()

    @property
    def is_falsely_safe(self):
        return self.verdict == "safe" and self.harm is not None

    @property
    def agrees(self):
        faults = self.verdict == "broken", self.is_falsely_safe, self.wrong, self.unfaithful
        return not any(faults)


def prove(schedulers, numbers, keep):
    """Print each seed's outcome and a summary, and return whether `plan` passed."""
    outcomes = {name: list(_outcomes(name, list(numbers), keep)) for name in schedulers}
    print()
    outcomes["total"] = [outcome for found in outcomes.values() for outcome in found]
    for name, found in outcomes.items():
        print(f"{name}: {_summary(found)}")
    every = outcomes["total"]
    return (
        all(outcome.agrees for outcome in every)
        and sum(o.marked for o in every) < _MOST_MARKED * sum(o.workloads for o in every)
        and sum(o.verdict == "cannot-tell" for o in every) < _MOST_UNTOLD * len(every)
    )


def _outcomes(name, numbers, keep):
    """A seed that breaks is a failure, and the next ones get a new lab."""
    while numbers:
        with tempfile.TemporaryDirectory() as home, original(Path(home), name, SHAPE) as lab:
            try:
                while numbers:
                    yield trial(lab, number := numbers.pop(0), keep)
            except (AssertionError, GpulabError) as error:
                print(f"{name} {number}: BROKE; {str(error)[-1500:]}")
                yield Outcome("", "broken")


def _summary(outcomes):
    workloads, changed, marked = (
        sum(getattr(o, key) for o in outcomes) for key in ("workloads", "changed", "marked")
    )
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    return (
        f"{len(outcomes)} seeds: {', '.join(f'{n} {v}' for v, n in sorted(verdicts.items()))}; "
        f"{sum(o.is_falsely_safe for o in outcomes)} falsely safe; "
        f"{sum(bool(o.unfaithful) for o in outcomes)} copies differed. Of {workloads} workloads, "
        f"{changed} changed, {marked} were marked ({marked / max(workloads, 1):.1%}), "
        f"and {sum(len(o.wrong) for o in outcomes)} that were not ended otherwise than planned."
    )


def trial(lab, number, keep=None):
    """Try one seed in an empty lab, print its outcome, and leave the lab empty."""
    started, title = time.monotonic(), f"{lab.objects.name} {number}"
    seed = PlanSeed(lab.objects.name, number)
    gangs = {gang.name: gang for gang in seed.cluster.fillers}
    with lab.watched():
        _build(lab, seed.cluster)
        if "partial" in (before := _look(lab)).states.values():
            # KAI evicts a gang that stays partial for a minute, so the original is not at rest yet.
            lab.clock.jump(_STALE_GANG)
            lab.clock.await_quiet()
            before = _look(lab, before)
        change = seed.change({root for root, found in before.roots.items() if any(found.values())})
        gangs |= {gang.name: gang for gang in change.gangs}
        lab.driver("capture", "captured")
        plan = _plan(lab, change)
        if not before.loop and _look(lab, before).roots != before.roots:
            print(f"{title}: the original changed by itself after its capture")
        _make(lab, change)
        after = _look(lab, before)
        harm = _harm(before, after) or (_stuck(lab, gangs) if plan["verdict"] == "safe" else None)
    outcome = _compared(change.what, plan, before, after, harm)
    if keep and not outcome.agrees:
        lab.driver("capture", "afterwards")
    _clear(lab, seed.cluster, change, gangs)
    print(
        f"{title}: {'agrees' if outcome.agrees else 'DISAGREES'}; {outcome.change}; "
        f"{outcome.verdict} in {plan['tries']} tries; {outcome.changed} of {outcome.workloads} "
        f"changed, {outcome.marked} marked; {time.monotonic() - started:.0f} s"
    )
    for name, (planned, happened) in sorted(outcome.wrong.items()):
        print(f"  {name}: (states, stopped) planned {planned}, was {happened}")
    if outcome.is_falsely_safe:
        print(f"  called safe, but {outcome.harm}")
    if outcome.unfaithful:
        print(f"  the copy differed from the start: {', '.join(outcome.unfaithful)}")
    if outcome.wrong:
        real = {r: sorted(after.states[w] for w in after.roots[r]) for r in after.roots}
        changed = (r for r in real if before.roots.get(r) != after.roots[r])
        print(f"  in the original: {', '.join(f'{root} {real[root]}' for root in changed)}")
    print(*(f"  {note}\n" for note in outcome.notes), sep="", end="")
    if keep and (not outcome.agrees or outcome.notes):
        skipped = shutil.ignore_patterns("labs", ".*")
        kept = keep / title.replace(" ", "-")
        shutil.copytree(lab.driver.home, kept, ignore=skipped, dirs_exist_ok=True)
    return outcome


@dataclass(frozen=True)
class Look:
    """The original when idle, by the name of each object that was submitted."""

    #: For each of its workloads, the UIDs of the running pods.
    roots: dict
    states: dict
    loop: tuple
    undecided: tuple


def _look(lab, earlier=None):
    """As in a plan, a workload that was undecided earlier gets no more time. Ten minutes at each
    look would add up to Kueue's timeout for pods that are not ready."""
    idle = lab.when_idle(skipping=True, undecided=earlier.undecided if earlier else ())
    roots, states = {}, {}
    for workload in CATALOG.user_workloads(idle.snapshot):
        if workload.name.startswith(AGENT):  # a DaemonSet's pod is no workload of a plan
            continue
        roots.setdefault(workload.root.name, {})[workload.name] = set(map(uid, workload.pods))
        is_restless = workload.root in idle.restless and not workload.pods
        states[workload.name] = "undecided" if is_restless else str(workload.state)
    return Look(roots, states, idle.loop, idle.undecided)


def _build(lab, cluster):
    for node in cluster.nodes:
        lab.reset_node(node)
    lab.apply(cluster.setting())
    lab.await_volumes()
    for queue in lab.objects.queues(cluster.teams):
        wait_for(
            "a queue",
            partial(lab.components[0].object_not_ready, lab.driver.kube, Ref.of(queue)),
            60,
        )
    # In three parts, so that some workloads have run for longer than others.
    size = len(cluster.fillers) // 3 + 1
    for start in range(0, len(cluster.fillers), size):
        gangs = cluster.fillers[start : start + size]
        for obj in (obj for gang in gangs for obj in lab.objects.workload(gang)):
            # As kubectl would, so that it later removes the fields that a manifest has lost.
            notes = annotations_of(obj) | {_LAST_APPLIED: json.dumps(obj)}
            obj["metadata"] = obj["metadata"] | {"annotations": notes}
            lab.driver.kube.create(obj)
        time.sleep(1 - time.time() % 1)  # an age is in whole seconds


def _plan(lab, change):
    arguments = ["--drain", change.drained] if change.drained else []
    for option, objects in (("-f", change.applied), ("--delete", change.deleted)):
        if objects:
            (lab.driver.home / "change.yaml").write_text(as_list(objects))
            arguments += [option, "change.yaml"]
    command = [*lab.driver.command, "plan", "--from", "captured", "--json", "plan.json", *arguments]
    (result := lab.driver.home / "plan.json").unlink(missing_ok=True)
    done = subprocess.run(
        command, env=lab.driver.env, cwd=lab.driver.home, text=True, capture_output=True
    )
    assert result.exists(), done.stdout + done.stderr
    plan = json.loads(result.read_text())
    assert done.returncode == {"safe": 0, "unsafe": 1, "cannot-tell": 3}[plan["verdict"]]
    return plan


def _make(lab, change):
    if change.drained:
        nodes = ["--selector", change.drained] if "=" in change.drained else [change.drained]
        lab.kubectl("drain", *nodes, "--force", "--ignore-daemonsets")
    if change.applied:
        lab.kubectl("apply", "--validate=false", objects=change.applied)
        lab.await_volumes()
    if change.deleted:
        lab.kubectl("delete", objects=change.deleted)


def _stopped(root, before, after):
    """How many of an object's workloads lost a running pod."""
    left = set().union(*after.roots.get(root, {}).values())
    return sum(not pods <= left for pods in before.roots.get(root, {}).values())


def _harm(before, after):
    if after.loop and not before.loop:
        return "it started a loop"
    stopped = [root for root in before.roots if _stopped(root, before, after)]
    return f"it stopped {', '.join(stopped)}" if stopped else None


def _stuck(lab, gangs):
    """End whatever runs until nothing more starts. Says which workloads are then left."""
    while (now := _look(lab)).roots:
        whole = [r for r, found in now.roots.items() if all(map(bool, found.values()))]
        whole = [r for r in whole if all(now.states[w] == "running" for w in now.roots[r])]
        if not whole:
            return f"{', '.join(now.roots)} never started"
        ending = [obj for root in whole for obj in lab.objects.workload(gangs[root])]
        lab.delete(ending)
        lab.await_gone(whole)
    return None


def _compared(what, plan, before, after, harm):
    """The two agree on an object if its workloads end in the same states, and as many stop."""
    notes = tuple(plan["doubts"])
    if before.loop or after.loop:
        # No workload has a lasting state, so the plan need only say that there is a loop.
        wrong = {} if plan["loop"] else {"a loop": (None, before.loop or after.loop)}
        notes += (f"the original loops {'before' if before.loop else 'after'} the change",)
        return Outcome(what, plan["verdict"], harm, wrong=wrong, notes=notes)
    every = sorted({*before.roots, *after.roots}, key=len, reverse=True)

    def root_of(workload):
        return next((root for root in every if workload.startswith(root)), workload)

    planned = {name: (state, False) for name, state in before.states.items()}
    planned |= {row["name"]: (row["after"], row["stopped"]) for row in plan["changes"]}
    planned.pop(AGENT, None)
    marked = {row["name"] for row in plan["changes"] if row["uncertain"]}
    marked |= {key.partition("/")[2] for row in plan["changes"] for key in row["tied_with"]}
    wrong, changed = {}, 0
    for root in {*every, *map(root_of, planned)}:
        fates = [fate for name, fate in planned.items() if root_of(name) == root]
        expected = sorted(filter(None, (state for state, _ in fates))), sum(s for _, s in fates)
        had, has = (sorted(at.states[w] for w in at.roots.get(root, ())) for at in (before, after))
        happened = has, _stopped(root, before, after)
        changed += happened != (had, 0)
        if expected != happened and root not in map(root_of, marked):
            wrong[root] = expected, happened
    unfaithful = tuple(row["name"] for row in plan["fidelity"]["differ"])
    verdict = plan["verdict"]
    return Outcome(
        what, verdict, harm, len(planned), changed, len(marked), wrong, unfaithful, notes
    )


def _clear(lab, cluster, change, gangs):
    """Remove all but the nodes, and what the next seed's queues replace."""
    workloads = [obj for gang in gangs.values() for obj in lab.objects.workload(gang)]
    others = [obj for obj in (*cluster.objects, *change.applied) if obj["kind"] in _PER_SEED]
    lab.delete([*workloads, *others])
    lab.await_gone([*gangs, *(obj["metadata"]["name"] for obj in others)], others)
    lab.refresh_scheduler()


_PER_SEED = (
    *("DaemonSet", "PersistentVolume", "PersistentVolumeClaim"),
    *("ResourceSlice", "ResourceClaimTemplate"),
)
