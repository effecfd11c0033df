"""Kueue's timers: when each falls due, and how a replay sees that Kueue has acted on it."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from math import inf

from gpulab.components.idle import SENTINEL, WatchedCluster
from gpulab.components.kueue.api import LOCAL_QUEUE, WORKLOAD
from gpulab.components.replay_clock import ReplayClock
from gpulab.documents import Obj, dig
from gpulab.kube.objects import Kind, Ref, condition, is_true, labels, name
from gpulab.kube.times import moment, seconds
from gpulab.observe.snapshot import Snapshot

_DEFAULT_TIMEOUT, _DEFAULT_SAMPLING = 30 * 60, 5 * 60
TIME_LIMIT, _TIME_LIMIT_LABEL = (
    "maximumExecutionTimeSeconds",
    "kueue.x-k8s.io/max-exec-time-seconds",
)


def time_limit(workload: Obj) -> float:
    used = dig(workload, "status", "accumulatedPastExecutionTimeSeconds", default=0)
    return float(workload["spec"].get(TIME_LIMIT, inf) - used)


def remove_time_limit(obj: Obj) -> None:
    labels(obj).pop(_TIME_LIMIT_LABEL, None)
    if Kind.of(obj) == WORKLOAD:
        obj["spec"].pop(TIME_LIMIT, None)


def _pods_ready_timeout(configuration: Obj) -> float:
    return seconds(dig(configuration, "waitForPodsReady", "timeout")) or _DEFAULT_TIMEOUT


def timers_due(cluster: Snapshot, configuration: Obj) -> Iterator[float]:
    timeout = _pods_ready_timeout(configuration)
    for workload in (each for each in cluster.all(WORKLOAD) if not is_true(each, "Finished")):
        if is_true(workload, "Admitted") and not is_true(workload, "PodsReady"):
            yield moment(condition(workload, "Admitted")["lastTransitionTime"]) + timeout
        if requeued := dig(workload, "status", "requeueState", "requeueAt"):
            yield moment(requeued)


class KueueTimers:
    """For `waitForPodsReady`, its back-off, and the samples of admission fair sharing."""

    def __init__(self, cluster: WatchedCluster, clock: ReplayClock, configuration: Obj) -> None:
        self._cluster, self._clock = cluster, clock
        waits, shares = (configuration.get(k) for k in ("waitForPodsReady", "admissionFairSharing"))
        self.blocks_admission = bool(dig(waits, "blockAdmission"))
        self._timeout = waits is not None and _pods_ready_timeout(configuration)
        self._base = dig(waits, "requeuingStrategy", "backoffBaseSeconds", default=60)
        self._most = dig(waits, "requeuingStrategy", "backoffMaxSeconds", default=3600)
        stated = seconds(dig(shares, "usageSamplingInterval"))
        self._sampling = shares is not None and (stated or _DEFAULT_SAMPLING)
        #: In the lab's time: when each admitted job times out, and each evicted one is requeued.
        self._timeouts: dict[str, float] = {}
        self._back_offs: dict[str, float] = {}

    def set(self, starting: Collection[str]) -> None:
        """`starting` are the jobs that are admitted, and whose pods do not all run."""
        self._timeouts = {job: due for job, due in self._timeouts.items() if job in starting}
        for job in starting:
            if self._timeout and job not in self._timeouts:
                self._timeouts[job] = self._clock.now() + self._timeout
                self._clock.set_timer(self._timeout)

    def forget(self, job: str) -> None:
        self._timeouts.pop(job, None)
        self._back_offs.pop(job, None)

    def note_eviction(self, job: str, workload: Obj) -> None:
        self._timeouts.pop(job, None)
        evicted = condition(workload, "Evicted")
        back_at = dig(workload, "status", "requeueState", "requeueAt")
        if back_at and evicted["reason"] == "PodsReadyTimeout":
            # Both times are cut to their second, so the pause is taken from the configuration.
            pause = min(
                self._base * 2 ** (workload["status"]["requeueState"]["count"] - 1), self._most
            )
            self._back_offs[job] = self._clock.now() + pause
            self._clock.set_timer(pause)

    def await_due(self, workloads: Mapping[str, Ref]) -> bool:
        """Wait for Kueue to act on each timer that is due. Returns whether a Workload changed."""
        if not self._clock.is_to_scale:
            return False

        def has(job: str, types: tuple[str, ...], cluster: Snapshot) -> bool:
            found = cluster.get(WORKLOAD, workloads[job].name, workloads[job].namespace) or {}
            is_given_up = dig(found, "spec", "active") is False
            return any(is_true(found, each) for each in types) or (is_given_up and len(types) > 1)

        now, changed = self._clock.now(), False
        for timers, types in (
            (self._timeouts, ("Evicted",)),
            (self._back_offs, ("Requeued", "QuotaReserved")),
        ):
            for job in [job for job, due in timers.items() if due <= now]:
                self._cluster.wait_for(f"Kueue's timer for {job}", partial(has, job, types))
                del timers[job]
                changed = True
        if self._sampling:
            self._cluster.wait_for("Kueue's sample of usage", partial(self._sampled, now))
        return changed

    def _sampled(self, now: float, cluster: Snapshot) -> bool:
        queues = (queue for queue in cluster.all(LOCAL_QUEUE) if name(queue) != SENTINEL)
        path = "status", "fairSharing", "admissionFairSharingStatus", "lastUpdate"
        times = filter(None, (dig(queue, *path) for queue in queues))
        # A time in a status is cut to its second.
        return all(moment(each) + 1 + self._sampling > now for each in times)
