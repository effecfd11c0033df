"""Applying the rules, and finding each fault's file and line."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from gpulab.capture.folder import cluster_file
from gpulab.check.inputs import CHECKED, Inputs, Sources, read_inputs
from gpulab.components import registry
from gpulab.components.rules import (
    Fault,
    Rule,
    Severity,
    names_of,
    no_such,
    places_of,
    warning,
)
from gpulab.documents import Document, Obj, dig, read_documents
from gpulab.hardware.shape import GPU
from gpulab.kube.fields import PRIORITY_CLASS, RESOURCE_QUOTA
from gpulab.kube.objects import NAMESPACE, NODE, Kind, annotations_of, name, namespace
from gpulab.runner.manifests import RenderedDocument, source_of
from gpulab.support.errors import ExpectationFailed, InputError, LabError, unknown
from gpulab.support.text import some

#: The annotation that silences rules for its object. Their names have commas between them.
IGNORE = "gpulab.dev/ignore"
_BUILT_IN_CLASSES = ("system-cluster-critical", "system-node-critical")


@dataclass(frozen=True)
class Finding:
    rule: Rule
    severity: Severity
    #: As `Kind/name`, or `Kind/namespace/name`.
    object: str
    file: str | None
    line: int | None
    message: str
    fix: str
    #: The folder of a scenario that shows the fault, if it was found in a lab.
    scenario: str | None = None


@dataclass(frozen=True)
class Trials:
    """What came of trying the queues on the real scheduler."""

    faults: list[Fault] = field(default_factory=list)
    #: A sentence on each guarantee and each search.
    tried: list[str] = field(default_factory=list)
    #: What the trials could not tell.
    undecided: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckReport:
    #: Errors first.
    findings: Sequence[Finding]
    #: What was checked.
    queues: int
    nodes: int
    #: How many findings an annotation silenced.
    silenced: int
    notes: Sequence[str]
    #: As in `Trials`.
    tried: Sequence[str]
    undecided: Sequence[str]

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)

    @property
    def exit_code(self) -> int:
        if self.count(Severity.ERROR):
            return ExpectationFailed.exit_code
        return LabError.exit_code if self.undecided else 0


def check(
    given: Sources,
    capture_folder: Path | None = None,
    run_trials: Callable[[Inputs], Trials] | None = None,
) -> CheckReport:
    inputs = read_inputs(given)
    objects = inputs.cluster.objects
    queues = sum(len(objects.all(each.queue_kind)) for each in inputs.schedulers if each.queue_kind)
    if not queues:
        raise InputError(f"there is no queue of {some(CHECKED, 'or')} to check; give some with -f")
    faults, trials = list(_faults(inputs)), Trials()
    if run_trials and _errors(faults, inputs):
        trials.undecided.append("what the scheduler does with these queues; fix the errors first")
    elif run_trials:
        faults += (trials := run_trials(inputs)).faults
    heard = [fault for fault in faults if not _is_silenced(fault, inputs)]
    locate = _Locator(inputs, capture_folder)
    findings = sorted(
        map(locate, heard),
        key=lambda each: (each.severity is Severity.WARNING, each.file or "", each.line or 0),
    )
    nodes = len(objects.all(NODE))
    return CheckReport(
        findings,
        queues,
        nodes,
        len(faults) - len(heard),
        inputs.notes,
        trials.tried,
        trials.undecided,
    )


def errors_added(change: Sources) -> list[Finding]:
    """The errors that a capture has after a change, and not before it."""

    def errors(given: Sources) -> list[Finding]:
        inputs = read_inputs(given)
        return list(map(_Locator(inputs, None), _errors(_faults(inputs), inputs)))

    def identity(finding: Finding) -> Finding:
        return replace(finding, file=None, line=None, fix="")

    before = set(map(identity, errors(Sources(change.base))))
    return [finding for finding in errors(change) if identity(finding) not in before]


def _errors(faults: Iterable[Fault], inputs: Inputs) -> list[Fault]:
    return [f for f in faults if f.severity is Severity.ERROR and not _is_silenced(f, inputs)]


def _faults(inputs: Inputs) -> Iterator[Fault]:
    for scheduler in inputs.schedulers:
        yield from scheduler.check(inputs.cluster)
    yield from _missing_priority_classes(inputs)
    yield from _bypasses(inputs)
    for obj, path in inputs.unknown_fields:
        message = f"gpulab does not know the field {path}, so no rule read it"
        fix = "correct it if it is misspelt, since the API server then refuses or drops it"
        yield warning(Rule.UNKNOWN_FIELD, obj, tuple(path.split(".")), message, fix)


def _missing_priority_classes(inputs: Inputs) -> Iterator[Fault]:
    cluster = inputs.cluster
    if not cluster.objects.has_read(PRIORITY_CLASS):
        return
    known = {*names_of(PRIORITY_CLASS, cluster.objects), *_BUILT_IN_CLASSES}
    if not cluster.is_captured:
        known.update(c for each in inputs.schedulers for c in each.vendor_names.priority_classes)
    for job in cluster.workloads:
        for path, given in places_of("priorityClassName", "spec", job):
            if given not in known:
                rule, so = Rule.NO_SUCH_PRIORITY_CLASS, "the job's pods are refused"
                yield no_such(rule, job, path, PRIORITY_CLASS, given, known, so)


def _bypasses(inputs: Inputs) -> Iterator[Fault]:
    objects, system = inputs.cluster.objects, registry.system_namespaces()
    if not objects.has_read(RESOURCE_QUOTA):
        return
    for space in objects.all(NAMESPACE):
        if name(space) in system or name(space).startswith("kube-"):
            continue
        quotas = objects.in_namespace(RESOURCE_QUOTA, name(space))
        is_capped = any(f"requests.{GPU}" in dig(q, "spec", "hard", default={}) for q in quotas)
        is_queued = any(each.queues_every_job(space, inputs.cluster) for each in inputs.schedulers)
        if not is_capped and not is_queued:
            message = "a job here that names no queue takes GPUs that no quota counts"
            fix = f"give the namespace a ResourceQuota on requests.{GPU}"
            yield warning(Rule.QUEUE_BYPASS, space, (), message, fix)


def _is_silenced(fault: Fault, inputs: Inputs) -> bool:
    silenced = str(annotations_of(fault.obj).get(IGNORE, "")).lower().replace(",", " ").split()
    document = inputs.documents.get(id(fault.obj))
    for rule in silenced:
        if document and rule not in set(Rule):
            raise document.error(unknown("rule", rule, Rule), "metadata", "annotations", IGNORE)
    return fault.rule in silenced


class _Locator:
    """Makes a finding of a fault. It reads a file again only if a fault lies in it."""

    def __init__(self, inputs: Inputs, capture_folder: Path | None) -> None:
        self._documents, self._capture_folder = inputs.documents, capture_folder
        self._captured = cache(self._read_captured)

    def __call__(self, fault: Fault) -> Finding:
        metadata = fault.obj["metadata"]
        called = metadata.get("name") or metadata["generateName"]
        about = "/".join(filter(None, (fault.obj["kind"], namespace(fault.obj), called)))
        document = self._document(fault.obj)
        file = str(document.path) if document else None
        is_placed = document and not isinstance(document, RenderedDocument)
        line = document.line(*fault.path) if document and is_placed else None
        return Finding(
            fault.rule, fault.severity, about, file, line, fault.message, fault.fix, fault.scenario
        )

    def _document(self, obj: Obj) -> Document | None:
        if document := self._documents.get(id(obj)):
            return source_of(document)
        return self._captured(Kind.of(obj)).get((namespace(obj), name(obj)))

    def _read_captured(self, kind: Kind) -> dict[tuple[str | None, str], Document]:
        if self._capture_folder:
            with suppress(InputError):  # a capture's files may be larger than a manifest may
                found = read_documents(self._capture_folder / cluster_file(kind))
                return {(namespace(each.body), name(each.body)): each for each in found}
        return {}
