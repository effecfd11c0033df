"""Reading the second kube-scheduler's refusals from its pods."""

from gpulab.kube.objects import condition
from gpulab.observe import fit
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Observer, Refusal, Verdict, reason_in

_PHRASES = (("Insufficient ", Reason.NODES_FULL),)


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    for pod in gang.pods:
        scheduled = condition(pod, "PodScheduled")
        is_ours = pod["spec"].get("schedulerName") == "second-scheduler"
        if is_ours and scheduled.get("reason") == "Unschedulable":
            message = scheduled["message"]
            stated = Explanation(reason_in(message, _PHRASES))
            derived = fit.explain([(pod, 1)], snapshot)
            return Verdict(refusal=Refusal.of("second", message, stated, derived))
    return None


OBSERVER = Observer(kinds=(), verdict=_verdict, eviction=lambda _: None)
