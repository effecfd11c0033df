"""The same scenarios on several versions of a component, each in a lab of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.engine import labs, runner
from gpulab.engine.discovery import Scenario
from gpulab.engine.events import Listener, Note
from gpulab.model.errors import InputError
from gpulab.model.pins import checked_pin
from gpulab.model.results import Report, Result, Status
from gpulab.model.spec import Choices, LabSpec
from gpulab.model.values import fingerprint


@dataclass(frozen=True)
class Row:
    scenario: str
    #: For each version.
    results: Mapping[str, Result]

    @property
    def differs(self) -> bool:
        """In its verdict, or in the step at which it failed."""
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
        """To fail alike on every version is no difference, and a broken lab is no answer."""
        results = (result for report in self.reports.values() for result in report.results)
        errors = (result.exit_code for result in results if result.status is Status.ERROR)
        return max(errors, default=int(any(row.differs for row in self.rows)))


def compare(
    lab: LabSpec, versions: str, scenarios: Sequence[Scenario], emit: Listener
) -> Comparison:
    """`versions` is COMPONENT=A,B. Each lab is removed once its scenarios have run."""
    component, _, listed = versions.partition("=")
    pins = list(dict.fromkeys(checked_pin(component, each) for each in listed.split(",") if each))
    if len(pins) < 2:
        raise InputError(f"--versions takes COMPONENT=A,B with two that differ, not '{versions}'")
    if lab.target not in ("local", "kind"):
        raise InputError(f"each version needs a cluster of its own, which {lab.target} cannot make")
    reports = {}
    for pin in pins:
        emit(Note(f"With {component} {pin}:"))
        choices = lab.choices.then(Choices(pins={component: pin}))
        own = replace(lab, name=f"compare-{fingerprint(lab.name, component, pin)}", choices=choices)
        try:
            reports[pin] = runner.run(own, scenarios, emit, named=[each.name for each in scenarios])
        finally:
            labs.down(own)
    return Comparison(component, reports)
