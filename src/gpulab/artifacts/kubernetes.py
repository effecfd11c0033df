"""Kubernetes' own programs: from their published images, or else from conda-forge.

conda-forge lags behind the releases, and lacks most of them for Arm.
"""

from pathlib import Path

from gpulab.artifacts import conda, sources
from gpulab.artifacts.cache import Entry
from gpulab.artifacts.oci import Image
from gpulab.artifacts.registry import PullError
from gpulab.spec.lab import LabSpec, Source, default_pins
from gpulab.spec.sources import from_environment, parse_registry, parse_source
from gpulab.support.errors import LabError

_PROGRAMS = {
    conda.KUBERNETES: ("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    conda.KUBECTL: ("kubectl",),
}


def candidates(package: conda.Package, version: str) -> sources.Candidates:
    images = [Image(f"registry.k8s.io/{name}", f"v{version}", name) for name in _PROGRAMS[package]]
    return sources.Candidates(package.name, images, None, package.at(version), is_packaged=True)


def kubectl_entry(spec: LabSpec, *, ask: bool = True) -> Entry:
    """The cache entry for the lab's kubectl. Unless `ask`, no registry is asked for it."""
    choices = candidates(conda.KUBECTL, spec.pin("kubernetes"))
    if _can_run_images() and ask:
        sources.choose(spec, [choices])
    if _can_run_images() and sources.chosen(spec, choices) is Source.IMAGES:
        return sources.image_entry(spec, choices.images[0])
    return conda.KUBECTL.entry(spec)


def kubectl(spec: LabSpec) -> Path:
    try:
        return kubectl_entry(spec).ensure_program("kubectl")
    except PullError as error:
        if not sources.replace_by_build(spec, error):
            raise
        return kubectl_entry(spec).ensure_program("kubectl")


def default_kubectl() -> Path:
    """For work that knows no lab. Its inventory may forbid registries, so conda-forge is first."""
    version = default_pins()["kubernetes"]
    (image,) = candidates(conda.KUBECTL, version).images
    pulled = image.entry(from_environment("registry", parse_registry))
    if pulled.is_complete():
        return pulled.program("kubectl")
    try:
        return conda.KUBECTL.at(version).ensure_program("kubectl")
    except LabError:
        if not _can_run_images() or from_environment("source", parse_source) is Source.BUILD:
            raise
        return pulled.ensure_program("kubectl")


def _can_run_images() -> bool:
    return conda.subdir().startswith("linux")
