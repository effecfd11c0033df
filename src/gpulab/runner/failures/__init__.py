"""Saving what a failed run had in the cluster, before clean-up takes it away."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpulab.components.base import Component
from gpulab.runner.failures import files
from gpulab.runner.failures.collect import collect
from gpulab.runner.journal import Journal
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import LabError, Unavailable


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
        return SaveResult(
            str(files.write_folder(name, about, files.render(found, secrets), missing))
        )
    except Exception as error:  # whatever goes wrong here, the verdict must still be reported
        return SaveResult(None, str(error) or type(error).__name__)


@dataclass
class FailureSaver:
    """Saves a run's first failure. The session sets `components` and `journal` as it starts."""

    name: str
    spec: LabSpec
    features: Collection[str]
    components: Sequence[Component] = ()
    journal: Journal | None = None
    saved: SaveResult | None = None

    def save(self, reason: str) -> None:
        """Save the run, on the first call only: by the next, clean-up may have begun."""
        started = self.spec.kubeconfig.exists() or (self.spec.folder / "logs").exists()
        if started and not self.saved:
            self.saved = save(
                self.spec, self.features, self.name, reason, self.components, self.journal
            )

    @contextmanager
    def on_error(self) -> Iterator[None]:
        """Save if the lab breaks within this block."""
        try:
            yield
        except LabError as error:
            if not isinstance(error, Unavailable):
                self.save(str(error))
            raise

    def named_in(self, message: str) -> str:
        """The message, with a line that names the folder if the run was saved."""
        return f"{message}\n{self.saved}" if self.saved else message
