"""How a replay hands jobs to a scheduler.

gpulab stands in for the job controller: it makes a job's pods, and makes them again after an
eviction. Kubernetes' own would add its wall-clock batching and back-off to every start.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from gpulab.components.idle import WatchedCluster, is_preemption_loop
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import manifest
from gpulab.documents import Obj
from gpulab.kube.objects import JOB, POD, Kind, Ref, new
from gpulab.observe.types import Gang

#: Where the jobs' pods are.
NAMESPACE = "replay"
#: The queue that holds the whole lab, where the user gives none.
WHOLE_LAB = "all"
#: How often a job of a scenario may start again.
RETRIES = 10_000


@dataclass(frozen=True)
class JobDemand:
    """What a job asks of any scheduler."""

    #: A name for its objects. These sort in the order of arrival.
    name: str
    queue: str
    #: The trace's own number, since schedulers compare it with thresholds.
    priority: int
    pods: int
    #: The spec of each pod.
    pod: Obj


def batch_job(demand: JobDemand, **metadata: Obj) -> Obj:
    """A Job of this demand's pods, which no number of evictions fails."""
    counts = {"parallelism": demand.pods, "completions": demand.pods, "backoffLimit": RETRIES}
    return manifest(JOB, demand.name, counts | {"template": {"spec": demand.pod}}, **metadata)


def priority_class(kind: Kind, demand: JobDemand) -> Obj:
    return new(Ref(kind, f"priority-{demand.priority}"), value=demand.priority)


@dataclass(frozen=True)
class Settled:
    """An idle scheduler, and what happened on the way there."""

    #: The jobs whose pods are all placed.
    running: set[str]
    #: A job's name for each eviction.
    evicted: list[str]
    #: The jobs that kept being evicted. They come back at the next change.
    looping: list[str]


class Submitter(ABC):
    """One scheduler's jobs. What has ended is deleted, so an instant costs the same late as early.

    Call `settle` after each `submit`, each `end`, and each timer that it has set on its clock.
    """

    def __init__(self, cluster: WatchedCluster, clock: ReplayClock) -> None:
        self.cluster, self.kube, self.clock = cluster, cluster.kube, clock
        self._jobs: dict[str, JobDemand] = {}
        self._pods: dict[str, list[Obj]] = {}
        self._pod_numbers = count(1)
        self._evicted: list[str] = []
        self._looping: list[str] = []

    @abstractmethod
    def prepare(self, demands: Sequence[JobDemand]) -> None:
        """Make what leads these jobs to their queues, which exist."""

    @abstractmethod
    def submit(self, demand: JobDemand) -> None: ...

    @abstractmethod
    def end(self, names: Sequence[str]) -> None:
        """End running jobs, all at once as far as the scheduler can tell."""

    def clear(self) -> None:
        """End every job, whether it runs, waits or loops."""
        self._looping = []
        if self._jobs:
            self.end(list(self._jobs))

    def nodes_of(self, name: str) -> list[str]:
        """The node of each placed pod of a job."""
        return list(filter(None, (pod["spec"].get("nodeName") for pod in self._current_pods(name))))

    def catch_up(self) -> None:
        """Wait for what the scheduler must do because time has passed, before the next change."""
        return

    def settle(self) -> Settled:
        returning, self._evicted, self._looping = self._looping, [], []
        if returning:
            self._requeue(returning)
        return Settled(self._await_idle(), self._evicted, self._looping)

    def is_looping(self, name: str) -> bool:
        return name in self._looping

    def gang(self, name: str) -> Gang:
        """A waiting job, as the observers take it."""
        pods = self._current_pods(name)
        return Gang(pods[0], name, pods, self._jobs[name].pods)

    @abstractmethod
    def _await_idle(self) -> set[str]:
        """Returns the running jobs."""

    @abstractmethod
    def _requeue(self, names: Sequence[str]) -> None:
        """Have evicted jobs wait again, in the places that they had."""

    def _note_eviction(self, name: str) -> bool:
        """Returns whether the job is to be queued again at once."""
        self._evicted.append(name)
        if is_preemption_loop(self._evicted.count(name)):
            self._looping.append(name)
        return name not in self._looping

    def _new_pod(self, demand: JobDemand, index: int, annotations: Obj, **spec: object) -> Obj:
        # Volcano picks victims by the number that ends a pod's name, and then by age. With the
        # age in that number, the second in which a pod was made does not matter.
        ref = Ref(POD, f"{demand.name}-{index}{next(self._pod_numbers):08}", NAMESPACE)
        pod = new(ref, spec=demand.pod | spec)
        pod["metadata"]["annotations"] = annotations
        return pod

    def _create_pods(self, name: str, pods: Sequence[Obj]) -> None:
        self._pods[name] = [self.cluster.note_write(self.kube.create(pod)) for pod in pods]

    def _delete_pods(self, name: str) -> None:
        for pod in self._pods.pop(name, ()):
            self.kube.delete(Ref.of(pod), grace=0)

    def _current_pods(self, name: str) -> list[Obj]:
        """A job's pods that still exist, as the watch has them."""
        cluster, made = self.cluster.snapshot(), self._pods.get(name, ())
        found = (cluster.get(POD, pod["metadata"]["name"], NAMESPACE) for pod in made)
        return [pod for pod in found if pod]
