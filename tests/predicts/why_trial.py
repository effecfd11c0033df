"""The trial of `gpulab why`: note its answers, end the other workloads, and see what starts."""

import json
import tempfile
import time
from pathlib import Path

from gpulab.kube.objects import uid
from predicts.answers import Answer, CommandRun, Fate, Tally, rows_about
from predicts.live_cluster import LiveCluster
from predicts.nodes import MIXED_SHAPE
from predicts.seeds import Seed
from predicts.trial import running_lab

#: The commands that only edit objects, and so can be undone without building the cluster again.
_EDITS = ("kubectl patch ", "kubectl label ", "kubectl uncordon ", "kubectl taint ")


def prove(schedulers, numbers, keep):
    """Print each seed's outcome and a summary, and return whether `why` passed."""
    tallies = {}
    for name in schedulers:
        tallies[name] = Tally()
        with tempfile.TemporaryDirectory() as home, mixed_lab(Path(home), name) as lab:
            for number in numbers:
                tallies[name] += trial(lab, number, keep)
    total = sum(tallies.values(), Tally())
    print()
    for name, tally in tallies.items():
        print(f"{name}: {tally}", *tally.doubts(), sep="\n")
    print(f"total: {total}")
    return total.passes


def mixed_lab(home, scheduler):
    return running_lab(home, scheduler, MIXED_SHAPE, evicting=False)


def trial(lab, number, keep=None):
    """Try one seed in an empty lab, print its outcome, and leave the lab empty."""
    started, title = time.monotonic(), f"{lab.objects.name} {number}"
    cluster = Seed(lab.objects.name, number).mixed_cluster()
    with lab.watcher() as watcher:
        live = LiveCluster(lab, watcher, cluster)
        live.build()
        left_out, rows, running = dict(live.left_out), _ask_why(lab), live.running()
        objects = live.dump() if keep else None
        waiting = [gang for gang in live.gangs.values() if gang not in running]
        fates, alone = _fates(lab, live, waiting)
        answers = tuple(Answer(gang, rows_about(gang, rows), fates[gang.name]) for gang in waiting)
        live.clear()
        advised = [gang for gang in waiting if _row_with_command(gang, rows)]
        kept = keep and keep / f"{lab.objects.name}-{number}"
        tally = Tally(answers, (*alone, *_run_commands(lab, live, advised, kept)))
    lab.refresh_scheduler()
    print(f"{title}: {tally}; {len(left_out)} left out; {time.monotonic() - started:.0f} s")
    for line in (*tally.details(), *(f"  waited in vain: {step}" for step in live.stalls)):
        print(line)
    if keep and (tally.false or tally.unknown):
        doubted = (answer for answer in answers if answer.faults or answer.outlook is None)
        _save(kept, ".json", json.dumps(objects))
        _save(kept, ".txt", "".join(f"{line}\n" for each in doubted for line in each.lines()))
    return tally


def _ask_why(lab):
    return json.loads(lab.driver("why", "--json"))["workloads"]


def _row_with_command(gang, rows):
    return next((row for row in rows_about(gang, rows) if row.get("command")), None)


def _fates(lab, live, waiting):
    """End whatever runs until nothing more starts, and then try each gang that is left alone.

    With no rival, `why` has a command for many more of them, so that one is run too.
    """
    fates, commands = {}, []
    while running := live.running():
        fates |= {gang.name: Fate.STARTED for gang in running}
        live.end(running)
        live.settle()
    # Stuck gangs can block one another, and a controller whose pods were refused backs off.
    left = [gang for gang in waiting if gang.name not in fates]
    live.end(left)
    for gang in left:
        live.submit([gang])
        fates[gang.name] = Fate.STARTED_ALONE if gang in live.running() else Fate.STUCK
        setting = live.setting()
        if fates[gang.name] is Fate.STUCK and (row := _row_with_command(gang, _ask_why(lab))):
            commands.append(CommandRun(gang, row, _failure_of(live, gang, row["command"])[0]))
        live.end([gang])
        live.restore(setting)
    return fates, commands


def _run_commands(lab, live, advised, kept):
    """On the busy cluster, run the command that `why` now prints for each of these gangs."""
    is_built = False
    for gang in advised:
        if not is_built:
            live.build()
            is_built = True
        if not (row := _row_with_command(gang, _ask_why(lab))):
            continue
        objects = live.dump() if kept else None
        setting, before = live.setting(), live.fingerprints()
        failure, stopped_some = _failure_of(live, gang, row["command"])
        if failure and kept:
            _save(kept, f"-command-{gang.name}.json", json.dumps(objects))
        yield CommandRun(gang, row, failure)
        if gang is advised[-1]:
            break
        if stopped_some or not all(c.startswith(_EDITS) for c in row["command"].split(" && ")):
            live.clear()
            is_built = False
        else:
            _undo(live, gang, setting, before)
    if is_built:
        live.clear()


def _failure_of(live, gang, command):
    """What went wrong with a command, if anything, and whether it stopped another gang's pod."""

    def running_pods(other):
        return set(map(uid, live.progress.running_pods(other)))

    others = [(other, running_pods(other)) for other in live.gangs.values() if other != gang]
    if error := live.run_command(command):
        return f"the command failed: {error}", False
    started = live.starts(gang)
    # A rollout that the command lets finish stops its own old pod.
    stopped = [
        other.name
        for other, pods in others
        if not pods <= running_pods(other)
        and not (other.previous and live.progress.runs_whole(other))
    ]
    if stopped:
        return f"it stopped {', '.join(stopped)}", True
    if not started:
        instead = [other.name for other, pods in others if running_pods(other) - pods]
        return f"it did not start; pods that started are of: {', '.join(instead) or 'none'}", False
    return None, False


def _undo(live, gang, setting, fingerprints):
    """Put back the objects, and submit again the gangs that got anything by a command."""
    # First, so that no other gang takes what these give up.
    live.restore(setting)
    now = live.fingerprints()
    changed = [g for g in live.gangs.values() if g == gang or now[g.name] != fingerprints[g.name]]
    live.end(changed)
    live.submit(changed)


def _save(stem, ending, text):
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_name(stem.name + ending).write_text(text)
