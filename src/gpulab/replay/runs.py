"""One run of a replay, in a temporary lab of its own."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from gpulab.components import CATALOG, jobs
from gpulab.components.jobs import JobDemand, Submitter
from gpulab.components.randomness import why_random
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj
from gpulab.hardware import gpus, resources
from gpulab.hardware.labels import FAKE_GPUS, GPU, PRODUCT
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import (
    NAMESPACE,
    NODE,
    POD,
    SERVICE_ACCOUNT,
    Kind,
    Ref,
    labels,
    name,
    namespace,
    new,
)
from gpulab.labs import lifecycle
from gpulab.labs.temporary import temporary_lab
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import judge
from gpulab.plan.copy import make_copy
from gpulab.provision import health
from gpulab.replay import results
from gpulab.replay.overhead import events_refused, remove_overhead
from gpulab.replay.playback import Tick, play_trace
from gpulab.replay.results import JobHistory, ReplayRun, RunConditions, Stuck
from gpulab.replay.setups import Setup, demands
from gpulab.replay.trace import Trace
from gpulab.runner.manifests import errors_located_in
from gpulab.runner.results import Provisioning
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.waiting import TimedOut, wait_for
from gpulab.targets import target_for
from gpulab.targets.local.lifecycle import CpuSeconds, cpu_seconds

#: How long a scheduler may take to become idle after one change.
_IDLE_TIMEOUT = 600.0
#: A client sends one event about an object in five minutes, once it has sent 25. This gives two.
_EVENT_ALLOWANCE = 600
#: The product of the GPUs on a node that names none.
_UNLABELLED = "unknown"


@dataclass(frozen=True)
class LabBegan:
    #: The lab only finds out whether it takes the run's configuration.
    is_check: bool


@dataclass(frozen=True)
class RunEnded:
    """What a run cost, from its first job to its last. None of this is in its results."""

    seconds: float
    cpu: CpuSeconds


@dataclass(frozen=True)
class RunMeasured:
    run: ReplayRun
    #: How a copy differs from its cluster.
    notes: list[str]


@dataclass(frozen=True)
class RunFailed:
    """The lab broke while it had jobs, which says nothing about the other runs."""

    why: str


Event = LabBegan | Provisioning | Tick | RunEnded | RunMeasured | RunFailed
Emit = Callable[[Event], None]


def check(setup: Setup, emit: Emit) -> None:
    """Raise unless the scheduler starts with a run's values, and takes its manifests."""
    emit(LabBegan(is_check=True))
    with prepared_lab(setup, emit):
        pass


def run(setup: Setup, trace: Trace, max_wait: float | None, repeat: int, emit: Emit) -> None:
    """The result is an event, and comes before the lab's removal, so that nothing can lose it."""
    emit(LabBegan(is_check=False))
    is_prepared = False
    try:
        with prepared_lab(setup, emit) as (spec, notes):
            is_prepared = True
            emit(RunMeasured(_play(setup, spec, trace, max_wait, repeat, emit), notes))
    except LabError as error:
        if not is_prepared:
            raise
        emit(RunFailed(str(error)))


@contextmanager
def prepared_lab(
    setup: Setup, emit: Callable[[Provisioning], None]
) -> Iterator[tuple[LabSpec, list[str]]]:
    """A lab with the run's queues, and how it differs from the cluster that it is a copy of."""

    def provisioning(event: object) -> None:
        if isinstance(event, Provisioning):
            emit(event)

    with temporary_lab(setup.spec, "replay", housekeeping=False) as spec:
        omissions = []
        if setup.copy_spec:
            omissions = make_copy(replace(setup.copy_spec, spec=spec), provisioning)
        else:
            lifecycle.up(ConvergeRequest(spec), (), provisioning)
        kube = connect(spec.kubeconfig)
        _make_queues(kube, setup)
        yield spec, [f"The copy lacks {omission.what}: {omission.why}." for omission in omissions]


@contextmanager
def submitting(
    scheduler: Scheduler, spec: LabSpec, asked: Sequence[JobDemand]
) -> Iterator[tuple[Watcher, Submitter]]:
    """A submitter that is ready for these jobs, in a lab that has their queues."""
    running = remove_overhead(kube := connect(spec.kubeconfig), scheduler)
    # Not the default kinds, since parsing every Event would slow the replay down.
    kinds, target = (NODE, POD, *scheduler.replay_kinds), target_for(spec)
    with Watcher(kube, [running], target, kinds) as watcher:
        watcher.start_idle_timeout(_IDLE_TIMEOUT)
        submitter = scheduler.submitter(
            watcher, ReplayClock(target.clock), spec.pin(scheduler.name)
        )
        submitter.prepare(asked)
        yield watcher, submitter


def _workers(kube: Kube) -> list[Obj]:
    return [node for node in kube.items(NODE) if FAKE_GPUS in labels(node)]


def _capacity(nodes: Iterable[Obj]) -> resources.Resources:
    return resources.total(resources.allocatable(n) for n in nodes if not gpus.why_unschedulable(n))


def _play(
    setup: Setup, spec: LabSpec, trace: Trace, max_wait: float | None, repeat: int, emit: Emit
) -> ReplayRun:
    kube, scheduler = connect(spec.kubeconfig), setup.scheduler
    workers = _workers(kube)
    product_of = {name(node): labels(node).get(PRODUCT, _UNLABELLED) for node in workers}
    products = Counter[str]()
    for node in workers:
        if count := int(_capacity([node]).get(GPU, 0)):
            products[product_of[name(node)]] += count
    asked = demands(trace, setup.queues, set(product_of.values()) - {_UNLABELLED})
    histories = {
        demand.name: JobHistory(job, job.queue or demand.queue)
        for demand, job in zip(asked, trace.jobs, strict=True)
    }
    cluster, used_queues = _snapshot(kube), {demand.queue for demand in asked}
    conditions = RunConditions(
        scheduler=scheduler.name,
        version=health.version(kube, scheduler),
        configuration=setup.configuration,
        configured_by=list(setup.configured_by),
        repeat=repeat,
        gpus=products.total(),
        quotas={
            queue.name: queue.quota
            for queue in scheduler.queues(cluster)
            if setup.queues and queue.name in used_queues and queue.quota is not None
        },
        not_to_scale=list(scheduler.wall_clock_timers),
        random=why_random(scheduler.name, cluster, len(workers)),
    )
    with submitting(scheduler, spec, asked) as (watcher, submitter):

        def tick(progress: Tick) -> None:
            watcher.start_idle_timeout(_IDLE_TIMEOUT)
            if len(products) > 1:
                _note_placements(submitter, histories, product_of)
            emit(progress)

        started, used = time.monotonic(), cpu_seconds(spec.folder)
        with events_refused(kube, scheduler) if submitter.clock.is_to_scale else nullcontext():
            loops = play_trace(submitter, asked, histories, tick)
        emit(RunEnded(time.monotonic() - started, cpu_seconds(spec.folder) - used))
        if scheduler.explains_in_events:
            _await_events(kube, submitter, histories)
        _explain(kube, submitter, histories)
        watcher.look()
        watcher.probe()
    if not submitter.clock.is_to_scale:
        conditions = replace(conditions, not_to_scale=[*scheduler.timers, *conditions.not_to_scale])
    return results.measure(list(histories.values()), loops, conditions, products, max_wait)


def _note_placements(
    submitter: Submitter, histories: Mapping[str, JobHistory], product_of: Mapping[str, str]
) -> None:
    """Note which GPUs each job has that has just started. `product_of` is by node."""
    for job, history in histories.items():
        if len(history.placements) < len(history.stints):
            history.placements.append(held := Counter[str]())
            for pod in submitter.gang(job).pods:
                held[product_of[pod["spec"]["nodeName"]]] += history.job.gpus


def _snapshot(kube: Kube) -> Snapshot:
    return Snapshot({kind: kube.items(kind) for kind in CATALOG.watched})


def _make_queues(kube: Kube, setup: Setup) -> None:
    def make(obj: Obj) -> None:
        if kube.resource(Kind.of(obj)).namespaced:
            obj = obj | {"metadata": obj["metadata"] | {"namespace": namespace(obj) or "default"}}
            if kube.get(home := Ref(NAMESPACE, obj["metadata"]["namespace"])) is None:
                kube.create(new(home))
        made = Ref.of(kube.apply(obj))
        wait_for(str(made), partial(setup.scheduler.object_not_ready, kube, made), timeouts.EXPECT)

    make(new(Ref(SERVICE_ACCOUNT, "default", jobs.NAMESPACE)))
    for document in setup.documents:
        with errors_located_in(document):
            make(document.body)
    if setup.queues is None:
        capacity = _capacity(_workers(kube))
        whole = {resource: f"{capacity.get(resource, 0):f}" for resource in (GPU, "cpu", "memory")}
        for obj in setup.scheduler.whole_lab_queue(whole):
            make(obj)


def _await_events(kube: Kube, submitter: Submitter, histories: Mapping[str, JobHistory]) -> None:
    """Let the scheduler say again why the jobs wait that are left, now that it may."""
    left = [
        job for job in histories if histories[job].end is None and not submitter.is_looping(job)
    ]
    if left and submitter.clock.is_to_scale:
        submitter.clock.pass_until(submitter.clock.now() + _EVENT_ALLOWANCE)

    def silent() -> str | None:
        cluster = _snapshot(kube)
        judged = ((job, judge(submitter.gang(job), cluster, CATALOG.observers)) for job in left)
        return next((job for job, workload in judged if workload.refusal is None), None)

    with suppress(TimedOut):  # the job is then reported as unexplained
        wait_for("the scheduler's events", silent, timeouts.EXPECT)


def _explain(kube: Kube, submitter: Submitter, histories: Mapping[str, JobHistory]) -> None:
    """Say why each job waits that is left when nothing else can happen."""
    if not (left := {job: found for job, found in histories.items() if found.end is None}):
        return
    cluster = _snapshot(kube)
    for job, history in left.items():
        if submitter.is_looping(job):
            history.stuck = Stuck("preemption-loop", "it was evicted each time that it started")
            continue
        refusal = judge(submitter.gang(job), cluster, CATALOG.observers).refusal
        reason = refusal.reason if refusal else Reason.UNEXPLAINED
        history.stuck = Stuck(str(reason), str(refusal or "its scheduler gave no reason"))
