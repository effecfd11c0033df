"""Replaying a trace in virtual time, each run in a temporary lab of its own."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from gpulab.components import CATALOG, jobs
from gpulab.components.jobs import Submitter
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
from gpulab.replay.playback import Tick, play_trace
from gpulab.replay.results import JobHistory, Replay, ReplayRun, Stuck
from gpulab.replay.setups import ReplayRequest, Setup, demands, matching, setups
from gpulab.replay.trace import Trace
from gpulab.runner.manifests import errors_located_in
from gpulab.runner.results import Provisioning
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for
from gpulab.targets import target_for
from gpulab.targets.local.lifecycle import CpuSeconds, cpu_seconds

#: How long a scheduler may take to become idle after one change.
_IDLE_TIMEOUT = 600.0


@dataclass(frozen=True)
class RunBegan:
    title: str


@dataclass(frozen=True)
class RunEnded:
    """What a run cost, from its first job to its last. None of this is in its results."""

    seconds: float
    cpu: CpuSeconds


Progress = Callable[[RunBegan | Provisioning | Tick | RunEnded], None]


def replay(request: ReplayRequest, report: Progress) -> Replay:
    planned = setups(request)
    notes = [*request.trace.notes, *_unknown_products(request.trace, planned[0].spec)]
    runs = []
    for setup in planned:
        pin = setup.spec.pin(setup.scheduler.name)
        report(RunBegan(" ".join(filter(None, (setup.scheduler.name, pin, setup.configuration)))))
        with temporary_lab(setup.spec, "replay") as spec:
            notes += _bring_up(setup, spec, report)
            runs.append(_run(setup, spec, request, report))
    return Replay(request.trace.path.name, list(dict.fromkeys(notes)), request.max_wait, runs)


def _unknown_products(trace: Trace, spec: LabSpec) -> list[str]:
    offered = {node.labels[PRODUCT] for node in spec.shape.fake_nodes() if PRODUCT in node.labels}
    named = {product for job in trace.jobs for product in job.products}
    lacking = sorted(product for product in named if not matching([product], offered))
    has = ", ".join(sorted(offered)) or "none"
    return [f"No node has the GPU product {product}; the lab has {has}." for product in lacking]


def _bring_up(setup: Setup, spec: LabSpec, report: Progress) -> list[str]:
    """Returns how a copy differs from its cluster."""

    def emit(event: object) -> None:
        if isinstance(event, Provisioning):
            report(event)

    if setup.copy_spec:
        omissions = make_copy(replace(setup.copy_spec, spec=spec), emit)
        return [f"The copy lacks {omission.what}: {omission.why}." for omission in omissions]
    lifecycle.up(ConvergeRequest(spec), (), emit)
    return []


def _run(setup: Setup, spec: LabSpec, request: ReplayRequest, report: Progress) -> ReplayRun:
    kube = connect(spec.kubeconfig)
    workers = [node for node in kube.items(NODE) if FAKE_GPUS in labels(node)]
    capacity = resources.total(
        resources.allocatable(n) for n in workers if not gpus.why_unschedulable(n)
    )
    _make_queues(kube, setup, capacity)
    products = {labels(node)[PRODUCT] for node in workers if PRODUCT in labels(node)}
    asked = demands(request.trace, setup.queues, products)
    histories = {
        demand.name: JobHistory(job, job.queue or demand.queue)
        for demand, job in zip(asked, request.trace.jobs, strict=True)
    }
    # Not the default kinds, since parsing every Event would slow the replay down.
    kinds = (NODE, POD, *setup.scheduler.replay_kinds)
    with Watcher(kube, [setup.scheduler], target_for(spec), kinds) as watcher:
        watcher.start_idle_timeout(_IDLE_TIMEOUT)
        submitter = setup.scheduler.submitter(watcher)
        submitter.prepare(asked)

        def tick(progress: Tick) -> None:
            watcher.start_idle_timeout(_IDLE_TIMEOUT)
            report(progress)

        started, used = time.monotonic(), cpu_seconds(spec.folder)
        loops = play_trace(submitter, asked, histories, tick)
        report(RunEnded(time.monotonic() - started, cpu_seconds(spec.folder) - used))
        _explain(kube, submitter, histories)
        watcher.look()
        watcher.probe()
    return results.measure(
        list(histories.values()),
        int(capacity.get(GPU, 0)),
        request.max_wait,
        scheduler=setup.scheduler.name,
        version=health.version(kube, setup.scheduler),
        configuration=setup.configuration,
        loops=loops,
        not_to_scale=setup.scheduler.wall_clock_timers,
    )


def _make_queues(kube: Kube, setup: Setup, capacity: resources.Resources) -> None:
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
        whole = {resource: f"{capacity.get(resource, 0):f}" for resource in (GPU, "cpu", "memory")}
        for obj in setup.scheduler.whole_lab_queue(whole):
            make(obj)


def _explain(kube: Kube, submitter: Submitter, histories: Mapping[str, JobHistory]) -> None:
    """Say why each job waits that is left when nothing else can happen."""
    if not (left := {name: found for name, found in histories.items() if found.end is None}):
        return
    cluster = Snapshot({kind: kube.items(kind) for kind in CATALOG.watched})
    for name, history in left.items():
        if submitter.is_looping(name):
            history.stuck = Stuck("preemption-loop", "it was evicted each time that it started")
            continue
        refusal = judge(submitter.gang(name), cluster, CATALOG.observers).refusal
        reason = refusal.reason if refusal else Reason.UNEXPLAINED
        history.stuck = Stuck(str(reason), str(refusal or "its scheduler gave no reason"))
