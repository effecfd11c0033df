"""The same scenarios on several versions of a component, each in a lab of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpulab.audit import pinned
from gpulab.errors import InputError
from gpulab.labs.throwaway import temporary_lab
from gpulab.runner.events import Configured, Event, Listener, Note
from gpulab.runner.results import Report, Result, Status
from gpulab.scenario.loader import Scenario
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.pins import checked_pin
from gpulab.suite import sequential
from gpulab.targets import DISPOSABLE


@dataclass(frozen=True)
class Row:
    scenario: str
    #: For each version.
    results: Mapping[str, Result]

    @property
    def compared(self) -> bool:
        """Whether the scenario came to a verdict on every version."""
        verdicts = (Status.PASSED, Status.FAILED)
        return all(result.status in verdicts for result in self.results.values())

    @property
    def differs(self) -> bool:
        """Whether the versions differ in the verdict, or in the step that failed."""
        return len({(result.status, result.steps) for result in self.results.values()}) > 1


@dataclass(frozen=True)
class Comparison:
    component: str
    reports: Mapping[str, Report]

    @property
    def rows(self) -> list[Row]:
        across = zip(*(report.results for report in self.reports.values()), strict=False)
        return [Row(row[0].scenario, dict(zip(self.reports, row, strict=True))) for row in across]

    @property
    def exit_code(self) -> int:
        """An error's code if a lab broke, 2 if a row was skipped, else 1 if any row differs."""
        results = (result for report in self.reports.values() for result in report.results)
        errors = (result.exit_code for result in results if result.status is Status.ERROR)
        skips = (InputError.exit_code for row in self.rows if not row.compared)
        return max((*errors, *skips), default=int(any(row.differs for row in self.rows)))


def compare(
    spec: LabSpec, versions: str, scenarios: Sequence[Scenario], emit: Listener
) -> Comparison:
    """`versions` is COMPONENT=A,B. Each lab is removed once its scenarios have run."""
    component, _, listed = versions.partition("=")
    pins = list(dict.fromkeys(checked_pin(component, pin) for pin in listed.split(",") if pin))
    if len(pins) < 2:
        raise InputError(f"--versions takes COMPONENT=A,B with two that differ, not '{versions}'")
    if spec.target not in DISPOSABLE:
        raise InputError(
            f"each version needs a cluster of its own, which {spec.target} cannot make"
        )
    for scenario in scenarios:
        pinned.check_will_run(spec, component, scenario)
    reports, named = {}, [scenario.name for scenario in scenarios]
    for pin in pins:
        emit(Note(f"With {component} {pin}:"))
        choices = spec.choices.then(Choices(pins={component: pin}))
        with temporary_lab(replace(spec, choices=choices), "compare", keep_target=True) as lab:
            checking = partial(_emit_and_check, emit, lab, component)
            reports[pin] = sequential.run(lab, scenarios, checking, named=named)
    return Comparison(component, reports)


def _emit_and_check(emit: Listener, spec: LabSpec, component: str, event: Event) -> None:
    """Raising here makes the scenario an error, before its first step."""
    emit(event)
    if isinstance(event, Configured):
        pinned.check_is_running(spec, component, event.versions)
