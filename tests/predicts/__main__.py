"""Compare what gpulab predicts with what the real schedulers do, over seeded random clusters.

    PYTHONPATH=tests python -m predicts plan kueue --seeds 1-30
    PYTHONPATH=tests python -m predicts why kueue kai volcano kube-scheduler --seeds 1-10

plan: exits 1 on a false `safe`, on a copy that differs, on a workload that was not marked and ends
      otherwise than planned, if 10% of the workloads are marked, or if 5% of the plans cannot tell.
when: exits 1 on a start that is over a minute off, and was not marked as uncertain.
why:  exits 1 on a false answer, on a printed command that fails, or if 10% or more of the
      answers are unknown or no verdict.
"""

import argparse
import signal
import sys
from pathlib import Path

from predicts import plan_trial, when_trial, why_trial
from predicts.clusters import SCHEDULERS


def seeds(text):
    spans = (part.split("-") for part in text.split(","))
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    queueing = [name for name in SCHEDULERS if name != "kube-scheduler"]
    for name, prove, schedulers, numbers, kept in (
        ("plan", plan_trial.prove, queueing, "1-30", "the captures and plans that disagree"),
        ("when", when_trial.prove, queueing, "1-20", None),
        ("why", why_trial.prove, SCHEDULERS, "1-10", "the objects behind each doubtful answer"),
    ):
        command = commands.add_parser(name)
        command.set_defaults(prove=prove)
        command.add_argument("schedulers", nargs="+", choices=schedulers)
        command.add_argument("--seeds", type=seeds, default=numbers, help="such as 1-30, or 4,7")
        if kept:
            command.add_argument("--keep", type=Path, help=f"a folder for {kept}")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return int(not options.prove(options.schedulers, options.seeds, vars(options).get("keep")))


sys.exit(main())
