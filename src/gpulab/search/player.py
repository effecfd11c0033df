"""Playing cases to a real scheduler, and judging each state in which it comes to rest."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from gpulab.components.idle import is_part_of_loop
from gpulab.components.jobs import JobDemand, Submitter
from gpulab.components.rules import Rule
from gpulab.components.tenancy import pod_spec
from gpulab.documents import Obj
from gpulab.kube.objects import NODE, Ref
from gpulab.replay import runs
from gpulab.replay.overhead import events_refused
from gpulab.replay.setups import Setup
from gpulab.runner.manifests import read_all
from gpulab.runner.results import Listener
from gpulab.runner.watcher import Watcher
from gpulab.search.cases import (
    PRIORITIES,
    Arrival,
    Counterexample,
    End,
    Job,
    NodeFailure,
    Step,
    Violation,
    Wait,
)
from gpulab.search.guarantees import AtMost, Gets, Guarantee, NeverEvicted
from gpulab.search.model import Model, write_yaml
from gpulab.spec.lab import Choices
from gpulab.support.text import counted, duration, some

#: How long a scheduler may take to come to rest after one step.
_IDLE_TIMEOUT = 120.0


class Violated(Exception):
    """Ends a case."""

    def __init__(self, example: Counterexample) -> None:
        self.example = example


def demand_of(job: Job, model: Model) -> JobDemand:
    """A job tolerates every taint of the nodes, and asks for a core and 1Gi with each GPU."""
    pod: Obj = pod_spec(job.gpus) | {"automountServiceAccountToken": False}
    if all(promise.takes_cpu for promise in model.promises if promise.queue == job.queue):
        pod["containers"][0]["resources"]["requests"] |= {
            "cpu": job.gpus,
            "memory": f"{job.gpus}Gi",
        }
    keys = sorted({taint.key for pool in model.shape.pools for taint in pool.taints})
    pod |= {"tolerations": [{"key": key, "operator": "Exists"} for key in keys]} if keys else {}
    pod |= {"nodeSelector": dict(job.selector)} if job.selector else {}
    return JobDemand(job.name, job.queue, job.priority, job.pods, pod)


class Player:
    """One lab, in which case after case is played. `start` begins each."""

    def __init__(self, model: Model, watcher: Watcher, submitter: Submitter) -> None:
        self.model, self._watcher, self._submitter = model, watcher, submitter
        self._numbers, self._time = count(1), 0.0
        self._guarantees: Sequence[Guarantee] = ()
        self._rules: Collection[Rule] = ()
        #: The steps of this case that changed something.
        self.steps: list[Step] = []
        #: The jobs that have arrived and not ended, by their names in the case.
        self.jobs: dict[str, Job] = {}
        #: Each one's name in the lab, where no name is used twice, and its placed pods' nodes.
        self._called: dict[str, str] = {}
        self._placed: dict[str, list[str]] = {}
        self._evicted = Counter[str]()
        self._failed: list[str] = []

    def start(self, guarantees: Sequence[Guarantee], rules: Collection[Rule]) -> None:
        """Empty the lab. A violation of one of `rules`, or a loop, then raises `Violated`."""
        self._guarantees, self._rules, self.steps = guarantees, rules, []
        self._watcher.start_idle_timeout(_IDLE_TIMEOUT)
        self._submitter.clear()
        for node in self._failed:
            self._cordon(node, False)
        self.jobs, self._called, self._failed = {}, {}, []
        self._settle()

    def play(self, step: Step) -> None:
        if isinstance(step, End) and step.job not in self.running:
            return
        self.steps.append(step)
        self._watcher.start_idle_timeout(_IDLE_TIMEOUT)
        self._submitter.catch_up()
        match step:
            case Arrival(jobs):
                for job in jobs:
                    self._submit(job)
            case End(job):
                self._submitter.end([self._called.pop(job)])
                del self.jobs[job]
            case NodeFailure(node):
                self._fail(node)
            case Wait(seconds):
                self._wait(seconds)
        self._settle()
        self._judge()

    def new_job(
        self, queue: str, pods: int, gpus: int, priority: int, selector: Mapping[str, str]
    ) -> Job:
        return Job(f"job-{next(self._numbers)}", queue, pods, gpus, priority, selector)

    @property
    def running(self) -> list[str]:
        return [name for name, job in self.jobs.items() if len(self._placed[name]) == job.pods]

    def free(self, selector: Mapping[str, str]) -> dict[str, int]:
        """The free GPUs of each selected node that has not failed."""
        nodes = (node for node in self.model.selected(selector) if node.name not in self._failed)
        free = {node.name: node.gpus for node in nodes}
        for name, job in self.jobs.items():
            for node in filter(free.__contains__, self._placed[name]):
                free[node] -= job.gpus
        return free

    def _submit(self, job: Job) -> None:
        self.jobs[job.name], self._called[job.name] = job, f"job-{next(self._numbers):07}"
        self._submitter.submit(replace(demand_of(job, self.model), name=self._called[job.name]))

    def _cordon(self, node: str, closed: bool) -> None:
        patch = {"spec": {"unschedulable": closed}}
        self._watcher.note_write(self._watcher.kube.patch(Ref(NODE, node), patch))

    def _fail(self, node: str) -> None:
        """Each job that had a pod there starts over."""
        self._failed.append(node)
        self._cordon(node, True)
        if hit := [self.jobs[name] for name, nodes in self._placed.items() if node in nodes]:
            self._submitter.end([self._called[job.name] for job in hit])
            for job in hit:
                self._submit(job)

    def _wait(self, seconds: float) -> None:
        clock, until = self._submitter.clock, self._time + seconds
        while self._time < until:
            self._time = min(until, max(self._time, clock.next_timer))
            clock.advance_to(self._time)
            self._submitter.catch_up()
            self._settle()

    def _settle(self) -> None:
        settled, names = self._submitter.settle(), {ours: own for own, ours in self._called.items()}
        self._evicted = self._evicted if self.jobs else Counter()
        self._evicted.update(evictions := Counter(names[job] for job in settled.evicted))
        self._placed = {own: self._submitter.nodes_of(ours) for ours, own in names.items()}
        if settled.looping:
            queues = sorted(
                {self.jobs[j].queue for j, n in evictions.items() if is_part_of_loop(n)}
            )
            message = f"jobs of {some(queues)} are evicted again and again, with no end"
            self._raise(Violation(Rule.PREEMPTION_LOOP, queues[0], message))

    def _raise(self, violation: Violation) -> None:
        raise Violated(Counterexample(list(self.steps), violation))

    def _judge(self) -> None:
        if not (found := self._violation()):
            return
        if found.within and self._submitter.clock.next_timer < inf:  # a timer may let it start
            self._wait(found.within)
            if (later := self._violation()) != found:
                self.steps.append(Wait(found.within))
                found = later
        if found:
            self._raise(found)

    def _violation(self) -> Violation | None:
        return next((each for each in self._violations() if each.rule in self._rules), None)

    def _violations(self) -> Iterator[Violation]:
        for guarantee in self._guarantees:
            queue = guarantee.queue
            match guarantee:
                case Gets():
                    yield from self._unmet(guarantee)
                case AtMost(gpus=most) if (used := self._used(queue, {})) > most:
                    message = f"it uses {counted(used, 'GPU')}, and may use at most {most}"
                    yield Violation(Rule.BEYOND_LIMIT, queue, message, limit=most)
                case NeverEvicted():
                    for job in self.jobs.values():
                        if job.queue == queue and self._evicted[job.name]:
                            message = "one of its jobs is evicted, and none should be"
                            yield Violation(Rule.BROKEN_GUARANTEE, queue, message, job.name)
        # A timer, such as a limit on the wait for pods, ends such a state.
        for name, job in self.jobs.items() if self._submitter.clock.next_timer == inf else ():
            if 0 < (placed := len(self._placed[name])) < job.pods:
                message = f"a gang holds GPUs for {placed} of its {job.pods} pods, and never starts"
                yield Violation(Rule.PARTIAL_GANG, job.queue, message, name)

    def _used(self, queue: str, selector: Mapping[str, str]) -> int:
        nodes = {node.name for node in self.model.selected(selector)}
        own = (job for job in self.jobs.values() if job.queue == queue)
        return sum(job.gpus for job in own for node in self._placed[job.name] if node in nodes)

    def _unmet(self, gets: Gets) -> Iterator[Violation]:
        """Only a queue's sole waiting job counts, since the queue's own order may hold others."""
        running = set(self.running)
        waiting = [j for j in self.jobs.values() if j.queue == gets.queue and j.name not in running]
        if len(waiting) != 1 or (job := waiting[0]).selector != gets.selector:
            return
        placed = len(self._placed[job.name])
        if self._used(gets.queue, gets.selector) + (job.pods - placed) * job.gpus > gets.gpus:
            return
        asked = f"a job of {counted(job.pods, 'pod')} with {counted(job.gpus, 'GPU')} each"
        waits = f"{asked} still waits after {duration(gets.within)}"
        free = self.free(gets.selector)
        if sum(gpus // job.gpus for gpus in free.values()) >= job.pods - placed:
            message = (
                f"{waits}, though it is within its {counted(gets.gpus, 'GPU')} and they are free"
            )
            yield Violation(Rule.WAITS_THOUGH_IT_FITS, gets.queue, message, job.name, gets.within)
            return
        # Smaller pods may leave no node with room, which only a guarantee's `per_pod` rules out.
        sizes = {
            *(other.gpus for other in self.jobs.values()),
            *(n.gpus for n in self.model.selected(gets.selector)),
        }
        is_owed = job.gpus <= gets.per_pod or all(size % job.gpus == 0 for size in sizes)
        if is_owed and not self._failed:
            message = f"{waits}, though the queue should get {counted(gets.gpus, 'GPU')}"
            yield Violation(Rule.BROKEN_GUARANTEE, gets.queue, message, job.name, gets.within)


@contextmanager
def open_player(model: Model, emit: Listener) -> Iterator[Player]:
    scheduler, spec = model.scheduler, model.spec
    values = (model.values, scheduler.replay_values(spec.pin(scheduler.name)))
    spec = replace(spec, choices=spec.choices.then(Choices(values={scheduler.name: values})))
    every = [
        demand_of(Job("", q, 1, 1, priority), model)
        for q in model.queues
        for priority in PRIORITIES
    ]
    with TemporaryDirectory() as folder:
        documents = read_all([write_yaml(Path(folder, "queues.yaml"), *model.objects)])
        setup = Setup(scheduler, None, (), spec, None, documents, frozenset(model.queues), True)
        with (
            runs.prepared_lab(setup, emit) as (lab, _),
            runs.submitting(scheduler, lab, every) as (watcher, submitter),
            events_refused(watcher.kube, scheduler),
        ):
            submitter.clock.advance_to(0)
            yield Player(model, watcher, submitter)
