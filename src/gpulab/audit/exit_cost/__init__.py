"""What does leaving a scheduler cost? Run the user's manifests on a lab without it, and count."""

from collections.abc import Sequence
from pathlib import Path

from gpulab.audit.exit_cost import checks, references, sources
from gpulab.audit.exit_cost.attempts import try_manifests
from gpulab.audit.exit_cost.scratch import scratch
from gpulab.audit.findings import Audit
from gpulab.components import registry
from gpulab.runner.events import Listener, Note
from gpulab.spec.lab import LabSpec


def audit(spec: LabSpec, scheduler: str, paths: Sequence[Path], emit: Listener) -> Audit:
    """`spec` gives a scratch lab its shape. The lab that it describes is never touched."""
    markers, documents = registry.scheduler(scheduler).markers, sources.read(paths)
    files = references.scan(documents, markers)
    findings = [coupling for file in files for coupling in checks.couplings(file)]
    emit(Note(f"Running the manifests on a scratch lab without {scheduler}."))
    with scratch(spec, emit) as kube:
        versions = {"kubernetes": kube.version().removeprefix("v")}
        findings += try_manifests(kube, spec.shape.gpus, files, markers)
    findings.sort(key=checks.position)
    listed = [*findings, checks.total(findings, documents)]
    return Audit("exit-cost", scheduler, versions, listed, checks.summary(findings, documents))
