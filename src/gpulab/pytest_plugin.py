"""gpulab under pytest: each `scenario.py` is collected as tests, and `lab` is a fixture."""

import ast
import inspect
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from gpulab.labs.options import LabOptions, describe
from gpulab.runner.failures import FailureSaver
from gpulab.runner.needs import Needs
from gpulab.runner.results import Status, StepStatus
from gpulab.runner.session import Run, Session, open_session
from gpulab.scenario import arguments, loader
from gpulab.scenario.api import Lab
from gpulab.scenario.steps import Steps
from gpulab.suite import sequential
from gpulab.suite.sequential import judge
from gpulab.support.errors import GpulabError, NotApplicable, Unavailable
from gpulab.support.text import printable
from gpulab.targets import with_available

_RUN = pytest.StashKey[tuple[Run, Steps]]()
_SAVER = pytest.StashKey[FailureSaver]()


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
        "gpulab(needs, values, shape, gpus, scales, fills, clock): what the `lab` fixture has",
    )


def _open_session(config: pytest.Config) -> AbstractContextManager[Session]:
    def given(name: str) -> Any:
        return config.getoption(f"--gpulab-{name}")

    options = LabOptions(
        inventory=given("inventory"),
        name=given("name"),
        shape=given("shape"),
        pins=given("pin"),
        values=given("values"),
        programs=given("program"),
        charts=given("chart"),
    )
    return open_session(describe(options), lambda _: None, lambda _: given("yes"))


def _needs_of_marker(needs: Sequence[str] = (), *args: Any, **kwargs: Any) -> Needs:
    return Needs(needs, *args, **kwargs)


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> Iterator[Lab]:
    """A running lab with the inventory's components, or those of `@pytest.mark.gpulab(needs=...)`.

    Paths are relative to the test's file. What the test makes is removed afterwards.
    """
    folder, marker = request.path.parent, request.node.get_closest_marker("gpulab")
    with _open_session(request.config) as session:
        if marker:
            needs = _needs_of_marker(*marker.args, **marker.kwargs)
        else:
            needs = Needs(with_available(session.spec).components)
        try:
            plan = session.plan(request.node.name, folder, needs)
        except (NotApplicable, Unavailable) as reason:
            pytest.skip(str(reason))
        steps = Steps(session.target.features, session.emit)
        request.node.stash[_SAVER] = plan.saver
        with session.start_run(plan) as run:
            request.node.stash[_RUN] = run, steps
            yield Lab(run, steps, folder)
    for step in steps.done:
        if step.status is StepStatus.NOT_CHECKED:
            request.node.warn(
                pytest.PytestWarning(f"not checked, since it needs containers: {step.title}")
            )


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    """Judge a test that takes `lab` by the same rules as a scenario."""
    if _RUN not in pyfuncitem.stash:
        return (yield)
    run, steps = pyfuncitem.stash[_RUN]
    test = pyfuncitem.obj

    def call(**fixtures: object) -> None:
        arguments.check_returned(test(**fixtures))

    if not inspect.iscoroutinefunction(test):  # that is for pytest to refuse, or a plugin to run
        pyfuncitem.obj = call
    try:
        result = yield
    finally:
        pyfuncitem.obj = test
    tree = loader.function_source(test)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    # `pytest.raises` is a check that the failure comes, and not a way around it.
    if steps.raised and "raises" not in map(loader.called_name, calls):
        steps.raised.add_note("The test caught this error, which still fails the test.")
        raise steps.raised
    # A function that is handed the lab may hold the assertions.
    delegates = any(getattr(given, "id", None) == "lab" for call in calls for given in call.args)
    judge(steps, pyfuncitem.path, asserts=delegates or loader.has_assert(tree))
    run.watcher.confirm()
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Save the run of a test that failed, before `lab` cleans up, and name the folder."""
    report = yield
    if report.failed and (saver := item.stash.get(_SAVER, None)):
        if call.when == "call":
            saver.save(call.excinfo.exconly() if call.excinfo else report.longreprtext)
        if saver.saved and (add_section := getattr(report.longrepr, "addsection", None)):
            add_section("gpulab", str(saver.saved))
        elif saver.saved:
            report.longrepr = saver.named_in(report.longreprtext)
    return report


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name == loader.FILE and b"gpulab" in file_path.read_bytes():
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            scenario = loader.load(self.path.parent)
        except GpulabError as error:
            raise self.CollectError(str(error)) from None
        yield ScenarioItem.from_parent(self, name="scenario", scenario=scenario)
        if scenario.definition.control:
            yield ScenarioItem.from_parent(self, name="control", scenario=scenario)


class ScenarioItem(pytest.Item):
    def __init__(self, *, scenario: loader.Scenario, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scenario = scenario

    def runtest(self) -> None:
        task = sequential.Task(self.scenario, 1, control=self.name == "control", named=False)
        with _open_session(self.config) as session:
            result = sequential.run_one(session, task)
        if result.status is Status.SKIPPED:
            pytest.skip(result.message)
        if result.status is not Status.PASSED:
            message = f"{result.status} (exit {result.exit_code}): {result.message}"
            pytest.fail(printable(message), pytrace=False)
        if any(step.status is StepStatus.NOT_CHECKED for step in result.steps):
            self.warn(pytest.PytestWarning(result.message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.scenario.name}: {self.name}"
