"""What does leaving a scheduler cost? Run the user's manifests on a lab without it, and count."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gpulab.audit.exit_cost import ledger, sources, surfaces
from gpulab.audit.exit_cost.rehearsal import rehearse
from gpulab.audit.exit_cost.scratch import scratch
from gpulab.audit.exit_cost.vendors import vendor
from gpulab.audit.findings import Audit
from gpulab.engine.events import Listener, Note
from gpulab.model.spec import LabSpec


def audit(lab: LabSpec, scheduler: str, paths: Sequence[Path], emit: Listener) -> Audit:
    """`lab` lends its shape to a scratch lab, and is itself never touched."""
    names, documents = vendor(scheduler), sources.read(paths)
    files = surfaces.scan(documents, names)
    findings = [ledger.coupling(each.document, tie) for each in files for tie in each.ties]
    emit(Note(f"Running the manifests on a scratch lab without {scheduler}."))
    with scratch(lab, emit) as kube:
        versions = {"kubernetes": kube.version().removeprefix("v")}
        findings += rehearse(kube, lab.shape.gpus, files, names)
    listed = [*ledger.in_order(findings), ledger.total(findings, documents)]
    return Audit("exit-cost", scheduler, versions, listed, ledger.summary(findings))
