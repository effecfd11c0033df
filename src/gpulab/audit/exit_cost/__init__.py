"""What does leaving a scheduler cost? Run the user's manifests on a lab without it, and count."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpulab.audit.exit_cost import references, sources
from gpulab.audit.exit_cost.findings import couplings, position, summary, total
from gpulab.audit.exit_cost.trials import try_manifests
from gpulab.audit.findings import Audit
from gpulab.components import registry
from gpulab.kube.client import connect
from gpulab.labs import lifecycle
from gpulab.labs.temporary import temporary_lab
from gpulab.runner.results import Listener, Note
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec


def audit(spec: LabSpec, scheduler: str, paths: Sequence[Path], emit: Listener) -> Audit:
    """Audit the manifests on a temporary lab with the shape of `spec`, which is never touched."""
    vendor, documents = registry.scheduler(scheduler).vendor_names, sources.read(paths)
    files = references.scan(documents, vendor)
    findings = [coupling for file in files for coupling in couplings(file)]
    emit(Note(f"Running the manifests on a temporary lab without {scheduler}."))
    with temporary_lab(_without_components(spec), "audit-exit-cost") as lab:
        lifecycle.up(ConvergeRequest(lab), (), emit)
        kube = connect(lab.kubeconfig)
        versions = {"kubernetes": kube.version().removeprefix("v")}
        findings += try_manifests(kube, spec.shape.gpus, files, vendor)
    findings.sort(key=position)
    listed = [*findings, total(findings, documents)]
    return Audit("exit-cost", scheduler, versions, listed, summary(findings, documents))


def _without_components(spec: LabSpec) -> LabSpec:
    """A lab with the shape and Kubernetes version of `spec`, and none of its other settings."""
    pins = {name: pin for name, pin in spec.choices.pins.items() if name not in registry.COMPONENTS}
    choices = Choices(shape=spec.shape, pins=pins if spec.target == "local" else {})
    return replace(spec, components=(), choices=choices, settings={})
