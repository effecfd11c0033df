"""Putting the events of scenarios that run at once in the order in which they were given."""

from gpulab.runner.events import Configured, Event, Listener, ScenarioFinished
from gpulab.runner.results import Report, Result
from gpulab.targets.target import Origins


class Sequencer:
    """Passes on the earliest unfinished task's events as they come, and holds the later ones."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._current = 0
        self._held: dict[int, list[Event]] = {}
        self._finished: set[int] = set()
        self._results: list[Result] = []
        self._versions: dict[str, str] = {}
        self._origins = Origins()

    def add(self, index: int, event: Event) -> None:
        self._held.setdefault(index, []).append(event)
        self._release(self._current)

    def finish(self, index: int) -> None:
        self._finished.add(index)
        while self._current in self._finished:
            self._current += 1
            self._release(self._current)

    def flush(self) -> None:
        """Pass on all that is held, so that a run that is cut short loses no verdict."""
        for index in sorted(self._held):
            self._release(index)

    def report(self, inventory: str) -> Report:
        """The report of all the results that have been passed on."""
        origins = self._origins
        return Report(inventory, self._versions, self._results, origins.sources, origins.images)

    def _release(self, index: int) -> None:
        for event in self._held.pop(index, ()):
            if isinstance(event, Configured):
                self._versions.update(event.versions)
                self._origins.sources.update(event.sources)
                self._origins.images.update(event.images)
            elif isinstance(event, ScenarioFinished):
                self._results.append(event.result)
            self._emit(event)
