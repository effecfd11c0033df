import json
from dataclasses import replace

import pytest

from gpulab.capture.model import NotCopied
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Queue, Refusal
from gpulab.observe.workloads import State
from gpulab.plan.difference import QueueChange, WorkloadChange
from gpulab.plan.stand_ins import Fidelity, Mismatch, WorkloadName
from gpulab.plan.verdict import Prediction
from gpulab.report import plan as report
from gpulab.report.plan import plan_json

TRAIN, SERVE, TWIN = (WorkloadName("a", name, "Job.batch") for name in ("train", "serve", "twin"))
IN_USE = Refusal("kueue", Explanation(Reason.QUOTA_IN_USE), "8 more needed")
CHANGES = [
    WorkloadChange(SERVE, None, State.RUNNING, None, stopped=False),
    WorkloadChange(TRAIN, State.RUNNING, State.PENDING, IN_USE, True, "reclaim", (SERVE,), (TWIN,)),
]


def prediction(changes=CHANGES, omissions=()):
    queue = QueueChange("kueue", "a", Queue("kueue", "a", 16, 16), Queue("kueue", "a", 8, 16))
    fidelity = Fidelity(3, (Mismatch(TWIN, State.UNDECIDED, State.RUNNING),))
    return Prediction({"kueue": ("v1", "v2")}, fidelity, omissions, changes, [queue], {}, ())


STARTS = Prediction({}, Fidelity(3, ()), (), CHANGES[:1], (), {}, ())
TOO_SMALL = Refusal("kueue", Explanation(Reason.QUOTA_TOO_SMALL), "8 more needed")
LOST = WorkloadChange(TWIN, State.PENDING, State.PENDING, TOO_SMALL, stopped=False)


def differing(captured, copy):
    return {"fidelity": Fidelity(3, (Mismatch(TWIN, captured, copy),))}


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ({}, "safe"),
        ({"changes": CHANGES}, "unsafe"),
        ({"changes": [LOST]}, "unsafe"),
        ({"changes": [replace(LOST, was_never=True)]}, "safe"),
        ({"loop": ["a/train"]}, "unsafe"),
        ({"changes": CHANGES, "gaps": ["anything"]}, "unsafe"),
        ({"gaps": ["kueue v0.10.0: the copy runs v0.19.2"]}, "cannot-tell"),
        ({"blocked": {"a/train-0": "a budget"}}, "cannot-tell"),
        (differing(State.RUNNING, None), "cannot-tell"),
        (differing(State.RUNNING, State.PENDING), "cannot-tell"),
        (differing(State.PENDING, State.RUNNING), "cannot-tell"),
        (differing(State.UNDECIDED, State.RUNNING), "safe"),
        ({"changes": [replace(CHANGES[0], after=State.UNDECIDED)]}, "cannot-tell"),
    ],
)
def test_the_verdict_comes_first_and_gives_the_exit_code(found, verdict):
    plan = replace(STARTS, **found)
    codes = {"safe": (0, 0), "unsafe": (1, 1), "cannot-tell": (3, 0)}
    assert (plan.exit_code(), plan.exit_code(accept_differences=True)) == codes[verdict]
    assert report.lines(plan)[0].startswith(f"{verdict}: ")
    assert report.markdown(plan).startswith(f"### gpulab plan: {verdict}: ")
    assert json.loads(plan_json(plan))["verdict"] == verdict


def test_a_loop_that_was_there_before_is_not_put_down_to_the_change():
    looping = replace(STARTS, loop=["a/train"], earlier_loop=["a/train"])
    stopped = replace(looping, changes=[replace(CHANGES[1], by_itself=True)])
    assert (stopped.verdict, report.lines(stopped)[-1]) == (
        "cannot-tell",
        "Workloads: 1 uncertain.",
    )
    assert replace(looping, changes=(), has_change=False).verdict == "safe"


def test_the_json():
    document = json.loads(plan_json(prediction()))
    assert (document["schema"], document["fidelity"]["workloads"]) == (1, 3)
    assert document["changes"][0]["before"] is None
    named = {"namespace": "a", "name": "train", "kind": "Job.batch"}
    states = {"before": "running", "after": "pending", "reason": "quota-in-use", "tie": True}
    assert (named | states).items() <= document["changes"][1].items()


def test_text_from_a_cluster_stays_text_in_markdown():
    text = report.markdown(prediction(omissions=[NotCopied("@all <b>", "a|b\n# `c` \x1b \\|")]))
    assert "| `@all <b>` | `` a\\|b # `c` \\x1b \\| `` |\n" in text


def test_markdown_has_prose_as_prose_and_names_as_code():
    row = "| `a/train` | Job | running → pending | reclaim for `a/serve`; now waits: quota-in-use;"
    assert row in report.markdown(prediction())
    linked = report.markdown(prediction(omissions=[NotCopied("www.example.com", "see a_b_c.")]))
    assert "| `www.example.com` | see `a_b_c`. |" in linked


def test_markdown_fits_in_a_comment():
    text = report.markdown(prediction(CHANGES * 5000))
    assert "And 4950 more." in text
    assert len(text) < 65_536
