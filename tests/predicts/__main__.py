"""Compare `gpulab plan` with the same change made for real, over seeded random clusters.

    PYTHONPATH=tests python -m predicts kueue --seeds 1-30

Exits 1 if they disagree on a workload that the plan did not mark as a tie.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from predicts.clusters import SCHEDULERS
from predicts.seeds import Seed
from predicts.trial import original


def seeds(text):
    spans = (part.split("-") for part in text.split(","))
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]


def run(name, numbers, keep):
    outcomes = []
    with tempfile.TemporaryDirectory() as home, original(Path(home), name) as lab:
        for number in numbers:
            started = time.monotonic()
            if (outcome := lab.run(Seed(number))) is None:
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


def summary(name, outcomes):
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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("schedulers", nargs="+", choices=SCHEDULERS)
    parser.add_argument("--seeds", type=seeds, default="1-30", help="such as 1-30, or 4,7")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the captures and plans that disagree"
    )
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = False
    for name in options.schedulers:
        outcomes = run(name, options.seeds, options.keep)
        print(summary(name, outcomes))
        failed |= not all(outcome.agrees for outcome in outcomes)
    return int(failed)


sys.exit(main())
