"""How to tell that nothing is left to decide for Kueue.

Kueue tries one Workload of each queue in a cycle. It sets a refused one aside, and takes it up
again one second after quota is freed or a queue changes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count

from gpulab.components.idle import REPEAT_AFTER, SENTINEL, Barrier, WatchedCluster, since
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    RESOURCE_FLAVOR,
    WORKLOAD,
    is_strict,
)
from gpulab.components.kueue.order import kept_for_a_head
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import Ref, condition, is_true, name, namespace, new
from gpulab.observe.snapshot import Snapshot

_LOWEST_PRIORITY = -(2**31)
_RETRY_SECONDS = 1
_TOO_MUCH = "1G"
#: Kueue can be told to ignore any real resource, and would then admit a sentinel that asked for it.
_RESOURCE = "gpulab.dev/marker"


class KueueBarrier(Barrier):
    def __init__(
        self, cluster: WatchedCluster, namespace: str, clock: ReplayClock | None = None
    ) -> None:
        """With a `clock`, the second before a retry takes no real time."""
        super().__init__(cluster, namespace)
        self._clock = clock
        self._numbers = count(1)
        self._own_sentinel = self._ref(WORKLOAD)
        self._retry_due = False

    def sync(self, retries: bool = True) -> str | None:
        """Without `retries`, nothing has happened that makes Kueue try refused Workloads again."""
        if not self._made:
            self._make_queue()
        if retries:
            self._await_cycle()
            self._await_retries()
        waiting = _queues_with_waiting(self.cluster.snapshot())
        asked, answered = _in_turn(waiting, self.cluster.snapshot()), False
        with self.cluster.interrupted_when(lambda cluster: _in_turn(waiting, cluster) != asked):
            self._await_refusals([(_sentinel_in(local), name(local)) for local in asked])
            answered = True
        if not answered:
            return "a StrictFIFO head has just begun, or ceased, to keep a borrower out"
        if len(asked) < len(waiting):
            self._await_cycle()
            self._await_cycle()
        return self._admitting({name(queue) for _, queue in waiting})

    def _make(self, obj: Obj) -> Obj:
        if (ref := Ref.of(obj)) in self._made:  # a patch costs the API server less than an apply
            return self.kube.patch(ref, {"spec": obj["spec"]})
        return super()._make(obj)

    def _make_queue(self) -> None:
        self._make(new(self._ref(RESOURCE_FLAVOR), spec={}))
        self._set_quota()
        self._make(new(self._ref(LOCAL_QUEUE), spec={"clusterQueue": SENTINEL}))
        self._await_cycle()

    def _set_quota(self) -> str:
        """A change to a queue makes a retry due. Returns the quota, as Kueue will write it."""
        # Odd, so that it gets no suffix, and larger than any other number in a refusal.
        self._retry_due, amount = True, str(10**8 + 2 * next(self._numbers) + 1)
        flavors = [{"name": SENTINEL, "resources": [{"name": _RESOURCE, "nominalQuota": amount}]}]
        groups = [{"coveredResources": [_RESOURCE], "flavors": flavors}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups}
        self._queue = self._make(new(self._ref(CLUSTER_QUEUE), spec=spec))
        return amount

    def _await_cycle(self) -> None:
        self._await_refusals([(self._own_sentinel, SENTINEL)])

    def _await_retries(self) -> None:
        """Retries come in the order in which they fell due, so make one due, and wait for that.

        The sentinel's refusal states its queue's quota, and so shows when it was tried again.
        """

        def states(amount: str, cluster: Snapshot) -> bool:
            sentinel = (
                cluster.get(WORKLOAD, self._own_sentinel.name, self._own_sentinel.namespace) or {}
            )
            return amount in re.findall(r"\w+", condition(sentinel, "QuotaReserved")["message"])

        # One that is due already would pass for the new one, and come too soon.
        for _ in range(2 if self._retry_due else 1):
            amount = self._set_quota()
            if self._clock:
                self.cluster.wait_for("Kueue's sight of a sentinel queue", self._has_seen_queue)
                self._clock.pass_until(self._clock.now() + _RETRY_SECONDS)
            self.cluster.wait_for("Kueue's retry of a sentinel", partial(states, amount))
        self._retry_due = False

    def _has_seen_queue(self, cluster: Snapshot) -> bool:
        seen = condition(since(self._queue, cluster), "Active").get("observedGeneration")
        return bool(seen == self._queue["metadata"]["generation"])

    def _await_refusals(self, sentinels: Sequence[tuple[Ref, str]]) -> None:
        """Put a sentinel at the back of each of these LocalQueues, and wait for its turn."""
        while sentinels:
            asked = [
                self._make(_sentinel(*sentinel, next(self._numbers))) for sentinel in sentinels
            ]

            def refused(cluster: Snapshot, asked: list[Obj] = asked) -> bool:
                return all(_was_tried(since(sentinel, cluster)) for sentinel in asked)

            if self.cluster.wait_for("Kueue's refusal of a sentinel", refused, REPEAT_AFTER):
                return

    def _admitting(self, queues: Iterable[str]) -> str | None:
        """Kueue writes an admission after its cycle, so have it recount those that it has made."""
        wrong = {"status": {"pendingWorkloads": -1}}
        refs = [Ref(CLUSTER_QUEUE, queue) for queue in queues]
        for asked in concurrently(lambda ref: self.kube.patch(ref, wrong, "status"), refs):

            def counted(cluster: Snapshot, asked: Obj = asked) -> Obj | None:
                status = since(asked, cluster).get("status")
                return status if status and status.get("pendingWorkloads") != -1 else None

            queue = name(asked)
            self.cluster.wait_for(f"Kueue's count of the queue {queue}", counted)
            cluster = self.cluster.snapshot()
            if dig(counted(cluster), "reservingWorkloads", default=0) != _reserving(cluster)[queue]:
                return f"Kueue is admitting to the queue {queue}"
        return None


def _in_turn(waiting: Sequence[tuple[Obj, Obj]], cluster: Snapshot) -> list[Obj]:
    """The LocalQueues in which Kueue gets to the last Workload.

    It tries the head of a StrictFIFO queue in every cycle, and never anything behind it. The same
    goes for a borrower that such a head keeps out.
    """
    has_head = any(is_strict(queue) for _, queue in waiting)
    return [
        local
        for local, queue in waiting
        if not is_strict(queue) and not (has_head and cluster.derive(kept_for_a_head, name(queue)))
    ]


def _sentinel_in(local: Obj) -> Ref:
    return Ref(WORKLOAD, f"{SENTINEL}-{name(local)}"[:253].rstrip("-."), namespace(local))


def _sentinel(ref: Ref, queue: str, number: int) -> Obj:
    """A refusal names the pod set, so the number tells an answer from an earlier one."""
    asked = dict.fromkeys((_RESOURCE,) if queue == SENTINEL else (_RESOURCE, "cpu", GPU), _TOO_MUCH)
    container = {"name": "marker", "image": IMAGE, "resources": {"requests": asked}}
    pods = {"name": f"try-{number}", "count": 1, "template": {"spec": {"containers": [container]}}}
    return new(ref, spec={"queueName": queue, "priority": _LOWEST_PRIORITY, "podSets": [pods]})


def _was_tried(sentinel: Obj) -> bool:
    said = condition(sentinel, "QuotaReserved")
    if "pod set" in (message := said.get("message", "")):
        return f"pod set {sentinel['spec']['podSets'][0]['name']}:" in message
    # A user's queue may refuse it for another reason, such as its namespace.
    is_fresh = bool(said) and said.get("observedGeneration") == sentinel["metadata"]["generation"]
    return is_fresh and sentinel["spec"]["queueName"] != SENTINEL


def _queues_with_waiting(cluster: Snapshot) -> list[tuple[Obj, Obj]]:
    """Each working LocalQueue in which a Workload waits, with its ClusterQueue."""
    named = {
        (workload["spec"].get("queueName"), namespace(workload)): None
        for workload in cluster.all(WORKLOAD)
        if not name(workload).startswith(SENTINEL)
        and not is_true(workload, "QuotaReserved")
        and not is_true(workload, "Finished")
    }
    found = []
    for local in (cluster.get(LOCAL_QUEUE, *key) for key in named):
        queue = cluster.get(CLUSTER_QUEUE, dig(local, "spec", "clusterQueue"))
        stopped = dig(local, "spec", "stopPolicy", default="None") != "None"
        if local and queue and not stopped and condition(queue, "Active").get("status") != "False":
            found.append((local, queue))
    return found


def _reserving(cluster: Snapshot) -> Counter[str]:
    return Counter(
        workload["status"]["admission"]["clusterQueue"]
        for workload in cluster.all(WORKLOAD)
        if is_true(workload, "QuotaReserved") and not is_true(workload, "Finished")
    )
