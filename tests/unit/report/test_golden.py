"""The whole text of `status`, `why`, `plan` and `replay`, against the files in golden/.

After a change of wording, rewrite the files, and read their diff before you commit it:

    GPULAB_UPDATE_GOLDEN=1 pytest tests/unit/report/test_golden.py
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from gpulab.capture.folder import read_capture
from gpulab.capture.model import NotCopied
from gpulab.components import CATALOG
from gpulab.hardware.shape import LEVELS
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import ComponentStatus, Hidden, Overview, View
from gpulab.observe.explanation import Explanation
from gpulab.observe.picture import picture
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Queue, Refusal
from gpulab.observe.workloads import State
from gpulab.plan.difference import QueueChange, WorkloadChange
from gpulab.plan.stand_ins import Fidelity, Mismatch, WorkloadName
from gpulab.plan.verdict import Prediction
from gpulab.replay.results import Loop
from gpulab.report import plan, why
from gpulab.report.replay import text as replay_text
from gpulab.report.terminal import Terminal, hidden_lines
from gpulab.support.paths import DATA
from replays import HOUR, history, run, together

GOLDEN = Path(__file__).parent / "golden"
RECORDED = Path(__file__).parents[1] / "observe" / "recorded"
CLUSTERS = [*sorted(file.stem for file in RECORDED.glob("*.json")), "example-capture"]


@pytest.fixture
def assert_printed(capsys):
    """Compare all that the test has printed with a golden file."""

    def compare(name):
        printed, file = capsys.readouterr().out, GOLDEN / name
        if os.environ.get("GPULAB_UPDATE_GOLDEN"):
            file.write_text(printed, "utf-8")
        assert printed == file.read_text("utf-8")

    return compare


def view_of(cluster):
    if cluster == "example-capture":
        objects = list(read_capture(DATA / "examples" / "capture").everything())
        for obj in objects:
            for condition in obj.get("status", {}).get("conditions", ()):
                condition.setdefault("message", "(a capture keeps no messages)")
    else:
        objects = json.loads((RECORDED / f"{cluster}.json").read_text())
    seen = picture(Snapshot.of(objects), CATALOG, LEVELS)
    return View(seen.nodes, seen.queues, seen.workloads)


def print_status(view, *components):
    terminal = Terminal()
    terminal.overview(Overview(describe(LabOptions()), "v1.34.3", components, view))
    terminal.print(*hidden_lines(view, width=terminal.width))


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_status(cluster, assert_printed):
    print_status(view_of(cluster))
    assert_printed(f"status-{cluster}.txt")


@pytest.mark.parametrize("width", [60, 80])
def test_status_in_a_terminal(width, assert_printed, terminal_of_width):
    terminal_of_width(width)
    print_status(view_of("kueue-queues"), ComponentStatus("kueue", "v0.19.2", None))
    assert_printed(f"status-{width}-columns.txt")


def test_status_with_a_broken_component_and_missing_rights(assert_printed):
    view = view_of("kueue-partial-admission")
    lacking = (Hidden("nodes", ("list nodes", "list pods in all namespaces")),)
    view = replace(view, nodes=(), namespace=view.workloads[0].namespace, hidden=lacking)
    print_status(view, ComponentStatus("kueue", "v0.19.2", "kueue-controller-manager is not ready"))
    assert_printed("status-incomplete.txt")


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_why(cluster, assert_printed):
    """Of every workload, as if each had been asked for by name."""
    Terminal().print(*why.lines(view_of(cluster)))
    assert_printed(f"why-{cluster}.txt")


def job(name):
    return WorkloadName(*name.split("/"), "Job.batch")


def refused(reason):
    return Refusal("kueue", Explanation(reason), "Its message is only in the JSON.")


def eventful_plan():
    running, pending = State.RUNNING, State.PENDING
    rerank, sweeps = job("production/rerank"), [job(f"research/sweep-{n}") for n in range(1, 7)]
    in_use, too_small = refused(Reason.QUOTA_IN_USE), refused(Reason.QUOTA_TOO_SMALL)
    changes = [
        WorkloadChange(sweeps[0], running, pending, in_use, True, "reclaim", (rerank,), sweeps[1:]),
        WorkloadChange(job("research/tune"), running, running, None, True, "drain"),
        WorkloadChange(job("research/wide"), running, pending, too_small, True, "drain"),
        WorkloadChange(job("research/old"), running, None, None, True, "deletion"),
        WorkloadChange(job("research/huge"), None, pending, too_small, False),
        WorkloadChange(rerank, pending, running, None, False),
        WorkloadChange(job("research/next"), None, pending, in_use, False),
        WorkloadChange(job("research/dropped"), pending, None, None, False),
    ]
    queues = [
        QueueChange("kueue", name, *(use and Queue("kueue", name, *use) for use in (before, after)))
        for name, before, after in (
            ("production", (8, 8), (16, 16)),
            ("research", (24, 24), (24, 16)),
            ("teaching", None, (8, 0)),
        )
    ]
    return Prediction(
        versions={"kueue": ("v0.18.3", "v0.19.2")},
        fidelity=Fidelity(12, (Mismatch(job("research/notebook"), running, pending),)),
        omissions=[NotCopied("every LimitRange", "this account lacks the right to list them")],
        changes=changes,
        queues=queues,
        blocked={"production/embed-0": "PodDisruptionBudget embed allows no disruption"},
        loop=("research/ping", "research/pong"),
    )


def test_plan(assert_printed):
    Terminal().print(*plan.lines(eventful_plan()))
    assert_printed("plan.txt")


def test_plan_as_markdown(assert_printed):
    print(plan.markdown(eventful_plan()), end="")
    assert_printed("plan-markdown.txt")


def test_plan_that_changes_nothing(assert_printed):
    quiet = Prediction({"kueue": ("v0.19.2", "v0.19.2")}, Fidelity(5, ()), (), (), (), {}, ())
    Terminal().print(*plan.lines(quiet))
    assert_printed("plan-no-change.txt")


@pytest.fixture
def compared():
    def both():
        notebook = history("notebook", 0, 1, (0, 1), queue="research")
        return [notebook, history("huge", 0, 16, queue="research")]

    in_order = [
        history("train", 0, 6, (0, 2), queue="research"),
        history("serve", 1.5, 4, (2, 3), queue="production"),
    ]
    preempting = [
        history("train", 0, 6, (0, 1.5, True), (2.5, 4.5), queue="research"),
        history("serve", 1.5, 4, (1.5, 2.5), queue="production"),
    ]
    limit, loop = 0.75 * HOUR, Loop(1.5 * HOUR, ("train", "serve"))
    shared = dict(max_wait=limit, quotas={"production": 4, "research": 4})
    kueue = dict(scheduler="kueue", version="v0.19.2", not_to_scale=[])
    kai = dict(scheduler="kai", version="v0.17.0", not_to_scale=["minimum run times"])
    return together(
        run(*both(), *in_order, **kueue, **shared),
        run(*both(), *preempting, loops=[loop], random="KAI throws dice", **kai, **shared),
        max_wait=limit,
    )


def test_replay(assert_printed, compared):
    Terminal().print(*replay_text.lines(compared))
    assert_printed("replay.txt")


def test_replay_markdown(assert_printed, compared):
    print(replay_text.markdown(compared), end="")
    assert_printed("replay-markdown.txt")
