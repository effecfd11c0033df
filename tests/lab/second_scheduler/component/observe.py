"""Reading the second kube-scheduler's refusals from its pods."""

from gpulab.kube.objects import condition
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Gang, Observer, Refusal, Verdict, cause_in

_PHRASES = (("Insufficient ", Cause.CAPACITY),)


def _verdict(gang: Gang, _: Snapshot) -> Verdict | None:
    for pod in gang.pods:
        scheduled = condition(pod, "PodScheduled")
        is_ours = pod["spec"].get("schedulerName") == "second-scheduler"
        if is_ours and scheduled.get("reason") == "Unschedulable":
            message = scheduled["message"]
            return Verdict(refusal=Refusal("second", cause_in(message, _PHRASES), message))
    return None


OBSERVER = Observer(kinds=(), verdict=_verdict, eviction=lambda _: None)
