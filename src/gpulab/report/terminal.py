"""Output for a person. Colour only ever repeats what the words say."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from gpulab import progress
from gpulab.labs.status import Overview
from gpulab.provision.checks import Check
from gpulab.report import plot
from gpulab.report.gpu_map import draw, legend
from gpulab.runner import events
from gpulab.runner.results import Report, Result, Status, Tally
from gpulab.scenario.loader import Scenario
from gpulab.text import UNLIMITED, columns, printable, wrap

_STYLES = {
    Status.PASSED: "bold green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold red",
    Status.SKIPPED: "bold yellow",
}


class _Console(Console):
    """Text comes from users and clusters, so only rich's own control characters get through."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterator[Segment]:
        for text, style, control in super().render(renderable, options):
            yield Segment(text if control else printable(text), style, control)


class Terminal:
    def __init__(self) -> None:
        # Names and messages come from outside, so none of it is read as markup.
        self._console = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

    @property
    def width(self) -> int:
        """The terminal's. A pipe or a file has none, so that `grep` finds a row on one line."""
        return self._console.width if self._console.is_terminal else UNLIMITED

    def print(self, *lines: Text | str, indent: int = 0) -> None:
        for line in lines:
            self._console.print(Text.assemble(" " * indent if line else "", line))

    def event(self, event: events.Event) -> None:
        match event:
            case events.Provisioning(change):
                progress.say(change)
            case events.ScenarioStarted(name, summary, control):
                about = f"control: {control}" if control else summary
                self.print(Text.assemble((name, "bold"), f": {about}" if about else ""))
            case events.StepStarted(number, title):
                self.print(f"{number}. {title}", indent=2)
            case events.Expected(text, checked):
                mark = ("ok", "green") if checked else ("not checked", "yellow")
                self.print(Text.assemble(mark, "  ", text), indent=5)
            case events.FinalSnapshot(picture):
                self.print("", *draw(picture, width=self.width - 2), "", indent=2)
            case events.Plotted():
                self.print("", *plot.draw(event, self._console.options.ascii_only), indent=2)
            case events.Note(text):
                self.print(text)
            case events.ScenarioFinished(result):
                self.print(_verdict(result), "")
            case (
                events.Configured()
                | events.Question()
                | events.StepSnapshot()
                | events.BodyFinished()
                | events.History()
            ):
                pass  # these are for `--step` and `--html`
            case _:
                assert_never(event)

    def summary(self, report: Report) -> None:
        counts = Counter(result.status for result in report.results)
        if len(report.results) > 1:
            bad = (result for result in report.results if result.status is not Status.PASSED)
            self.print(*(_tallies(report) if report.rounds > 1 else map(_headline, bad)))
            failed = counts[Status.FAILED] + counts[Status.ERROR]
            passed, skipped = counts[Status.PASSED], counts[Status.SKIPPED]
            self.print(f"{passed} passed, {failed} failed, {skipped} skipped")

    def scenarios(self, scenarios: Iterable[Scenario]) -> None:
        self.print(*columns([[Text(found.name, "bold"), found.summary] for found in scenarios]))

    def overview(self, overview: Overview) -> None:
        self.print(*_overview(overview, {}, self.width))

    def follow(self, overviews: Iterable[Overview]) -> None:
        """Redraw in place or, in a pipe, print each frame under its time."""
        from rich.live import Live

        letters: dict[str, int] = {}
        if not self._console.is_terminal:
            for overview in overviews:
                frame = _overview(overview, letters, self.width)
                self.print(time.strftime("%H:%M:%S"), *frame, "")
            return
        # Redirected, standard output would take rich's own colours for text, and escape them.
        with Live(console=self._console, auto_refresh=False, redirect_stdout=False) as live:
            for overview in overviews:
                frame = _overview(overview, letters, self.width)
                live.update(Text("\n").join(frame), refresh=True)

    def checks(self, checks: Sequence[Check]) -> None:
        for where, about in groupby(checks, lambda check: check.where):
            rows: list[list[Text | str]] = []
            for check in about:
                mark = Text("FAIL", "red") if check.fix else Text("ok", "green")
                mark = mark if check.checked else Text("not checked", "yellow")
                rows.append([mark, check.subject, check.found])
                if check.failed:
                    rows.append(["", "", f"fix: {check.fix}"])
            if where:
                self.print(Text(where, "bold"))
            self.print(*columns(rows), indent=2 if where else 0)


def _overview(overview: Overview, letters: dict[str, int], width: int) -> Iterator[Text]:
    spec = overview.spec
    versions = [f"Kubernetes {overview.kubernetes}"]
    versions += [f"{component.name} {component.version}" for component in overview.components]
    title = Text.assemble((f"lab {spec.name}", "bold"), f" on {spec.target}: {', '.join(versions)}")
    yield from wrap(title, width)
    for component in overview.components:
        if component.problem:
            problem = Text(f"{component.name} is not working: {component.problem}", "red")
            yield from wrap(problem, width)
    for line in (Text(), *draw(overview.picture, letters, width - 2)):
        yield Text.assemble("  " if line else "", line)
    if symbols := legend(overview.picture.nodes):
        yield from (Text(), *wrap(Text(symbols, "dim"), width, indent=0))


def _tallies(report: Report) -> list[Text]:
    def rate(tally: Tally) -> Text:
        if not tally.runs:
            return Text("skipped", "yellow")
        style = "green" if tally.passed == tally.runs else "red"
        return Text(f"passed {tally.passed} of {tally.runs}", style)

    return columns([[tally.scenario, rate(tally)] for tally in report.tallies])


def _headline(result: Result) -> Text:
    return Text.assemble((result.status.upper(), _STYLES[result.status]), " ", result.scenario)


def _verdict(result: Result) -> Text:
    if result.status is Status.PASSED:
        rest = f" in {result.seconds:.1f} s" + (f": {result.message}" if result.message else "")
    else:
        rest = f"{',' if result.status is Status.FAILED else ':'} {result.message}"
    return Text.assemble(_headline(result), rest)
