"""Saving what a run that failed had in the cluster, before clean-up removes it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpulab.components.base import Component
from gpulab.runner.failures import files, folders
from gpulab.runner.failures.collect import collect
from gpulab.runner.journal import Journal
from gpulab.spec.lab import LabSpec


@dataclass(frozen=True)
class SaveResult:
    """The folder of one failure, or why there is none."""

    folder: str | None
    problem: str = ""

    def __str__(self) -> str:
        """A line to put under the failure's own."""
        return f"  look      {self.folder or f'nothing was saved: {self.problem}'}"


def save(
    spec: LabSpec,
    features: Collection[str],
    name: str,
    reason: str,
    components: Sequence[Component] = (),
    journal: Journal | None = None,
) -> SaveResult:
    """Save a run's objects, events and logs. With no `journal`, it failed before it began."""
    try:
        found = collect(spec, features, components, journal)
        values = [layer for layers in spec.choices.values.values() for layer in layers]
        secrets = files.known_secrets(found, values)
        about = {
            "run": name,
            "lab": spec.name,
            "target": spec.target,
            "namespace": journal.namespace if journal else None,
            "reason": files.redacted(reason, secrets),
        }
        missing = files.redacted(found.missing, secrets)
        return SaveResult(str(folders.write(name, about, files.render(found, secrets), missing)))
    except Exception as error:  # whatever goes wrong here, the verdict must still be reported
        return SaveResult(None, str(error) or type(error).__name__)
