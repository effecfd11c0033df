import json

from gpulab.capture.model import NotCopied
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Queue, Refusal
from gpulab.observe.workloads import State
from gpulab.plan.difference import QueueChange, WorkloadChange
from gpulab.plan.planner import Prediction
from gpulab.plan.stand_ins import Fidelity, Mismatch, WorkloadName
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


def test_only_a_stopped_workload_is_a_finding():
    assert (prediction().exit_code, prediction(CHANGES[:1]).exit_code) == (1, 0)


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


def test_markdown_fits_in_a_comment():
    text = report.markdown(prediction(CHANGES * 5000))
    assert "And 4950 more." in text
    assert len(text) < 65_536
