"""Saving one run when it first fails."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpulab.components.base import Component
from gpulab.errors import LabError, Unavailable
from gpulab.runner import failures
from gpulab.runner.journal import Journal
from gpulab.spec.lab import LabSpec


@dataclass
class FailureSaver:
    """Saves a run's first failure. The session sets `components` and `journal` as it starts."""

    name: str
    spec: LabSpec
    features: Collection[str]
    components: Sequence[Component] = ()
    journal: Journal | None = None
    saved: failures.SaveResult | None = None

    def save(self, reason: str) -> None:
        """Save the run, on the first call only: by the next, clean-up may have begun."""
        started = self.spec.kubeconfig.exists() or (self.spec.folder / "logs").exists()
        if started and not self.saved:
            self.saved = failures.save(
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
