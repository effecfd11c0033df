"""The runs of a replay and their jobs' demands, worked out and checked before any lab starts."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import product

from gpulab.capture.model import Capture
from gpulab.components import CATALOG, registry
from gpulab.components.jobs import WHOLE_LAB, JobDemand
from gpulab.components.scheduler import Scheduler
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Document, Obj, dig
from gpulab.hardware.labels import GPU, PRODUCT
from gpulab.kube.objects import NAMESPACE, Kind, name, namespace
from gpulab.plan.copy import CopySpec, copy_spec_for
from gpulab.replay.trace import Trace, TraceJob
from gpulab.spec.lab import Choices, LabSpec, checked_pin
from gpulab.support.errors import InputError, unknown
from gpulab.support.text import some
from gpulab.support.versions import at_least


def queue_of(job: TraceJob, trace: Trace, queues: Collection[str] | None) -> str:
    """`queues` are those that take jobs. None stands for the one that holds the whole lab."""
    if queues is None:
        return WHOLE_LAB
    if job.queue is None and len(queues) > 1:
        problem = f"this job names no queue; choose from: {', '.join(sorted(queues))}"
        raise InputError(problem, trace.path, job.line)
    # An object's name is in lower case, and an account's or a partition's need not be.
    queue = next(iter(queues)) if job.queue is None else job.queue.lower()
    if queue not in queues:
        raise InputError(unknown("queue", job.queue or "", queues), trace.path, job.line)
    return queue


def demands(
    trace: Trace, queues: Collection[str] | None, products: Collection[str]
) -> list[JobDemand]:
    """A demand for each job of the trace. `products` are the GPUs that the lab has."""
    return [
        JobDemand(
            name=f"job-{number:07}",
            queue=queue_of(job, trace, queues),
            priority=job.priority,
            pods=job.pods,
            pod=_pod(job, products),
        )
        for number, job in enumerate(trace.jobs, 1)
    ]


def matching(wanted: Sequence[str], products: Collection[str]) -> list[str]:
    """The products that are meant: `a100` is `NVIDIA-A100-SXM4-80GB`, and `A10` is not."""
    return sorted({found for name in wanted for found in products if _words(name) in _words(found)})


def _words(product: str) -> str:
    return f"-{re.sub('[^a-z0-9]+', '-', product.lower())}-"


def _pod(job: TraceJob, products: Collection[str]) -> Obj:
    amounts = {GPU: Decimal(job.gpus), "cpu": job.cpu, "memory": Decimal(job.memory)}
    requests = {resource: f"{n:f}" for resource, n in amounts.items() if n}
    limits = {GPU: requests[GPU]} if job.gpus else {}
    container = {"name": "work", "image": IMAGE}
    # Clusters add this toleration to every pod that asks for a GPU.
    tolerations = [{"key": GPU, "operator": "Exists"}] if job.gpus else []
    spec: Obj = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "tolerations": tolerations,
        "containers": [container | {"resources": {"requests": requests, "limits": limits}}],
    }
    if job.products:
        values = matching(job.products, products) or ["no-such-product"]
        terms = [{"matchExpressions": [{"key": PRODUCT, "operator": "In", "values": values}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    return spec


@dataclass(frozen=True)
class Configuration:
    """Manifests, Helm values and a shape to try, on top of those that every run has."""

    documents: Sequence[Document] = ()
    choices: Choices = field(default_factory=Choices)
    #: Where those are from, as the user wrote it.
    sources: Sequence[str] = ()


@dataclass(frozen=True)
class ReplayRequest:
    trace: Trace
    #: The shape, pins and values. The lab itself is not touched.
    lab: LabSpec
    #: With none, each that the other fields are about, or else all.
    schedulers: Sequence[str] = ()
    documents: Sequence[Document] = ()
    capture: Capture | None = None
    #: COMPONENT=A,B
    versions: str | None = None
    configurations: Mapping[str, Configuration] = field(default_factory=dict)
    max_wait: float | None = None
    #: As `--start` and `--end` gave them, for the report.
    bounds: tuple[str | None, str | None] = (None, None)
    repeats: int = 1
    #: How many labs may run at once.
    jobs: int = 1


@dataclass(frozen=True)
class Setup:
    """The scheduler, lab and queues of one run."""

    scheduler: Scheduler
    #: What tells it from the scheduler's other runs, besides the version.
    configuration: str | None
    configured_by: Sequence[str]
    spec: LabSpec
    #: Set where the lab is a copy.
    copy_spec: CopySpec | None
    #: In the order in which they are to be applied.
    documents: Sequence[Document]
    #: The queues that take jobs. None where one queue is to hold the whole lab.
    queues: frozenset[str] | None
    #: It has something of the user's that only a lab can check.
    is_custom: bool

    @property
    def title(self) -> str:
        name = self.scheduler.name
        return " ".join(filter(None, (name, self.spec.pin(name), self.configuration)))


def replayers() -> dict[str, Scheduler]:
    return {key: own for key, own in registry.schedulers().items() if own.can_replay}


def setups(request: ReplayRequest) -> list[Setup]:
    if request.lab.target != "local":
        raise InputError(
            f"a replay makes local labs of its own, and cannot use {request.lab.target}"
        )
    configurations: Mapping[str, Configuration] = request.configurations or {"": Configuration()}
    documents = [*request.documents, *(d for c in configurations.values() for d in c.documents)]
    for document in documents:
        _check(document)
    pinned, pins = _versions(request.versions)
    names = _schedulers(request, documents, pinned)
    found = []
    for scheduler, (title, configuration) in product(names, configurations.items()):
        applies = pinned == scheduler or pinned not in registry.schedulers()
        for pin in pins if pinned and applies else [None]:
            choices = configuration.choices.then(Choices(pins={pinned: pin} if pin else {}))
            others = f"{pinned} {pin}" if pin and pinned != scheduler else ""
            label = ", ".join(filter(None, (title, others))) or None
            found.append(_setup(request, scheduler, label, replace(configuration, choices=choices)))
    with_queues = {setup.scheduler.name for setup in found if setup.queues}
    for scheduler in names:
        if with_queues and scheduler not in with_queues:
            raise InputError(
                f"{some(sorted(with_queues))} would run with queues and {scheduler} with none, "
                f"which is no fair comparison; give {scheduler} its queues with -f"
            )
    return found


def _versions(given: str | None) -> tuple[str, list[str]]:
    if given is None:
        return "", []
    component, _, listed = given.partition("=")
    pins = (checked_pin(component, pin.strip()) for pin in listed.split(",") if pin.strip())
    if not (distinct := list(dict.fromkeys(pins))):
        raise InputError(f"--versions takes COMPONENT=A,B, not '{given}'")
    if component in registry.COMPONENTS and component not in replayers():
        raise InputError(f"a replay does not run {component}, so its version would change nothing")
    return component, distinct


def _schedulers(request: ReplayRequest, documents: Sequence[Document], pinned: str) -> list[str]:
    known = replayers()
    asked = list(dict.fromkeys(given.lower() for given in request.schedulers))
    for given in asked:
        if given not in known:
            raise InputError(unknown("scheduler", given, known))
    if pinned in known and asked and pinned not in asked:
        raise InputError(f"--versions is about {pinned}, which no --scheduler names")
    with_queues = [key for key in known if any(known[key].is_queue(d.body) for d in documents)]
    captured = [own.name for own in request.capture.schedulers] if request.capture else []
    return asked or ([pinned] if pinned in known else with_queues or captured or list(known))


def _setup(
    request: ReplayRequest, key: str, label: str | None, configuration: Configuration
) -> Setup:
    scheduler, shape = replayers()[key], configuration.choices.shape
    chosen = request.lab.choices.then(configuration.choices)
    spec, copy_spec = replace(request.lab, components=(key,), choices=chosen), None
    if capture := request.capture:
        # The capture's other pods are bound to the capture's nodes.
        capture = replace(capture, other_pods=()) if shape else capture
        copy_spec = copy_spec_for(capture, spec, workloads=False)
        spec = copy_spec.spec
    quicker = Choices(values={key: (scheduler.replay_values(spec.pin(key)),)})
    spec = replace(spec, choices=spec.choices.then(quicker))
    if shape:
        spec = replace(spec, shape=shape, choices=replace(spec.choices, shape=shape))
    if not at_least(spec.pin(key), scheduler.oldest_version):
        raise InputError(
            f"a replay needs {key} {scheduler.oldest_version} or later, not {spec.pin(key)}"
        )
    given = [*request.documents, *configuration.documents]
    # A configuration's object replaces the one of its name.
    own = {identity(d.body): d for d in given if _owner(d.body) in (key, None)}.values()
    objects = [*(copy_spec.objects if copy_spec else ()), *(document.body for document in own)]
    parents = {name(obj): scheduler.parent_queue(obj) for obj in objects if scheduler.is_queue(obj)}
    if not parents and given:
        raise InputError(f"the manifests have no {scheduler.queue_kind} for {key} to put jobs in")
    queues = frozenset(parents.keys() - parents.values()) if parents else None
    if parents and not queues:
        raise InputError(
            f"each {scheduler.queue_kind} is the parent of another, so none takes jobs"
        )
    named = {job.queue for job in request.trace.jobs}
    queues = queues and queues | (scheduler.other_queue_names(objects) & named)
    for job in request.trace.jobs:
        queue_of(job, request.trace, queues)
    documents = sorted(own, key=lambda document: _place(scheduler, document.body, parents))
    is_custom = bool(documents or copy_spec) or replace(chosen, shape=None) != Choices()
    sources = configuration.sources
    return Setup(scheduler, label, sources, spec, copy_spec, documents, queues, is_custom)


def creation_order(scheduler: Scheduler, objects: Sequence[Obj]) -> list[Obj]:
    parents = {name(obj): scheduler.parent_queue(obj) for obj in objects if scheduler.is_queue(obj)}
    return sorted(objects, key=lambda obj: (_place(scheduler, obj, parents), identity(obj)))


def _place(scheduler: Scheduler, obj: Obj, parents: Mapping[str, str | None]) -> tuple[object, ...]:
    """Schedulers break ties between queues by age and then by name, so make those agree."""
    if not scheduler.is_queue(obj):
        return (Kind.of(obj) != NAMESPACE, 0)
    return (True, len(list(_ancestry(name(obj), parents))), name(obj))


def _ancestry(queue: str | None, parents: Mapping[str, str | None]) -> Iterator[str]:
    """A queue and those above it. A cycle among them is for the scheduler to refuse."""
    for _ in parents:
        if queue:
            yield queue
            queue = parents.get(queue)


def _check(document: Document) -> None:
    kind = Kind.of(document.body)
    records = (record for observer in CATALOG.observers for record in observer.records)
    if (kind.group, kind.name) in {(each.group, each.name) for each in (*CATALOG.kinds, *records)}:
        raise document.error(
            f"this {kind.name} is a workload, and a replay takes its jobs from the trace"
        )
    if "." in kind.group and not kind.group.endswith(".k8s.io") and not _owner(document.body):
        raise document.error(f"neither Kubernetes nor a scheduler serves {kind}", "apiVersion")
    if not dig(document.body, "metadata", "name"):
        raise document.error("this object needs `metadata.name`", "metadata")
    if not isinstance(dig(document.body, "spec", default={}), dict):
        raise document.error("`spec` must be a mapping", "spec")
    for scheduler in replayers().values():
        parent = scheduler.is_queue(document.body) and scheduler.parent_queue(document.body)
        if parent and not isinstance(parent, str):
            raise document.error("a queue's parent must be a name", "spec")


def _owner(obj: Obj) -> str | None:
    group = Kind.of(obj).group
    return next((key for key, own in replayers().items() if group.endswith(own.api_groups)), None)


def identity(obj: Obj) -> tuple[str, str | None, str]:
    return str(Kind.of(obj)), namespace(obj), name(obj)
