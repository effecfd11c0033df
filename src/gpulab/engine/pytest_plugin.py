"""gpulab under pytest: each `scenario.py` is collected as tests, and `lab` is a fixture."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from gpulab.engine import discovery, labs, runner
from gpulab.engine.definition import Needs
from gpulab.engine.lab import Lab
from gpulab.engine.session import session
from gpulab.engine.steps import Steps
from gpulab.model.errors import GpulabError, Unavailable, Unsuited
from gpulab.model.results import Status, StepStatus
from gpulab.model.spec import LabSpec
from gpulab.targets import with_available


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpulab")
    for option in ("inventory", "name", "shape"):
        group.addoption(f"--gpulab-{option}", help=f"as gpulab's --{option}")
    for option in ("pin", "values", "program", "chart"):
        group.addoption(
            f"--gpulab-{option}", action="append", default=[], help=f"as gpulab's --{option}"
        )
    group.addoption("--gpulab-yes", action="store_true", help="as gpulab's --yes")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gpulab(needs, values, shape, gpus, scales, fills): what the `lab` fixture provides",
    )


def _described(config: pytest.Config) -> LabSpec:
    names = ("inventory", "name", "shape", "pin", "values")
    options = labs.Options(*(config.getoption(f"--gpulab-{name}") for name in names))
    programs, charts, yes = (config.getoption(f"--gpulab-{n}") for n in ("program", "chart", "yes"))
    return labs.describe(replace(options, approve=lambda _: yes, programs=programs, charts=charts))


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> Iterator[Lab]:
    """A running lab with the inventory's components, or those of `@pytest.mark.gpulab(needs=...)`.

    Paths are relative to the test's file. What the test makes is removed afterwards.
    """
    spec, folder = _described(request.config), request.path.parent
    marker = request.node.get_closest_marker("gpulab")
    needs = (
        Needs.of(*marker.args, **marker.kwargs)
        if marker
        else Needs(with_available(spec).components)
    )
    with session(spec, lambda _: None) as opened:
        try:
            fitted = opened.fit(needs, folder)
        except (Unsuited, Unavailable) as reason:
            pytest.skip(str(reason))
        steps = Steps(opened.target.features, opened.emit)
        with opened.lend(request.node.name, fitted, needs, folder, steps) as run:
            yield run.lab
    for step in steps.done:
        if step.status is StepStatus.NOT_CHECKED:
            request.node.warn(
                pytest.PytestWarning(f"not checked, for want of containers: {step.title}")
            )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name == discovery.FILE and b"gpulab" in file_path.read_bytes():
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            scenario = discovery.load(self.path.parent)
        except GpulabError as error:
            raise self.CollectError(str(error)) from None
        yield ScenarioItem.from_parent(self, name="scenario", scenario=scenario)
        if scenario.definition.control:
            yield ScenarioItem.from_parent(self, name="control", scenario=scenario)


class ScenarioItem(pytest.Item):
    def __init__(self, *, scenario: discovery.Scenario, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scenario = scenario

    def runtest(self) -> None:
        with session(_described(self.config), lambda _: None) as opened:
            result = runner.run_one(opened, self.scenario, control=self.name == "control")
        if result.status is Status.SKIPPED:
            pytest.skip(result.message)
        if result.status is not Status.PASSED:
            pytest.fail(
                f"{result.status} (exit {result.exit_code}): {result.message}", pytrace=False
            )
        if any(step.status is StepStatus.NOT_CHECKED for step in result.steps):
            self.warn(pytest.PytestWarning(result.message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.scenario.name}: {self.name}"
