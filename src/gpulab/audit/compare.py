"""The same scenarios on several versions of a component, each in a lab of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.errors import InputError
from gpulab.labs import lifecycle
from gpulab.runner.events import Listener, Note
from gpulab.runner.results import Report, Result, Status
from gpulab.scenario.loader import Scenario
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.pins import checked_pin
from gpulab.spec.values import fingerprint
from gpulab.suite import sequential
from gpulab.targets import DISPOSABLE


@dataclass(frozen=True)
class Row:
    scenario: str
    #: For each version.
    results: Mapping[str, Result]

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
        """An error's code if a lab broke, else 1 if any row differs between the versions."""
        results = (result for report in self.reports.values() for result in report.results)
        errors = (result.exit_code for result in results if result.status is Status.ERROR)
        return max(errors, default=int(any(row.differs for row in self.rows)))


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
    reports, named = {}, [scenario.name for scenario in scenarios]
    for pin in pins:
        emit(Note(f"With {component} {pin}:"))
        choices = spec.choices.then(Choices(pins={component: pin}))
        name = f"compare-{fingerprint(spec.name, component, pin)}"
        own = replace(spec, name=name, choices=choices)
        try:
            reports[pin] = sequential.run(own, scenarios, emit, named=named)
        finally:
            lifecycle.down(own)
    return Comparison(component, reports)
