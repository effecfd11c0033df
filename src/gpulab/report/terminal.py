"""Output for a person. Colour only ever repeats what the words say."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

from rich.console import Console
from rich.text import Text

from gpulab.engine import events
from gpulab.engine.discovery import Scenario
from gpulab.engine.overview import Overview
from gpulab.model import progress
from gpulab.model.checks import Check
from gpulab.model.results import Report, Result, Status, Tally
from gpulab.report import plot
from gpulab.report.gpu_map import columns, draw

_STYLES = {
    Status.PASSED: "bold green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold red",
    Status.SKIPPED: "bold yellow",
}


class Terminal:
    def __init__(self) -> None:
        # Names and messages come from outside, so none of it is read as markup.
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

    def print(self, *lines: Text | str, indent: int = 0) -> None:
        for line in lines:
            self._console.print(Text.assemble(" " * indent * bool(line), line))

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
            case events.Seen(picture):
                self.print("", *draw(picture), "", indent=2)
            case events.Plotted():
                self.print("", *plot.draw(event), indent=2)
            case events.Note(text):
                self.print(text)
            case events.ScenarioFinished(result):
                self.print(_verdict(result), "")
            case (
                events.Configured()
                | events.Asked()
                | events.Shown()
                | events.Played()
                | events.History()
            ):
                pass  # these are for `--step` and `--html`
            case _:
                assert_never(event)

    def summary(self, report: Report) -> None:
        counts = Counter(result.status for result in report.results)
        if len(report.results) > 1:
            self.print(*(_tallies(report) if report.rounds > 1 else _exceptions(report)))
            failed = counts[Status.FAILED] + counts[Status.ERROR]
            self.print(
                f"{counts[Status.PASSED]} passed, {failed} failed, {counts[Status.SKIPPED]} skipped"
            )

    def scenarios(self, scenarios: Iterable[Scenario]) -> None:
        self.print(*columns([[Text(each.name, "bold"), each.summary] for each in scenarios]))

    def overview(self, overview: Overview) -> None:
        self.print(*_overview(overview, {}))

    def follow(self, overviews: Iterable[Overview]) -> None:
        """Redraw in place or, in a pipe, print each frame under its time."""
        from rich.live import Live

        letters: dict[str, int] = {}
        if not self._console.is_terminal:
            for overview in overviews:
                self.print(time.strftime("%H:%M:%S"), *_overview(overview, letters), "")
            return
        with Live(console=self._console, auto_refresh=False) as live:
            for overview in overviews:
                live.update(Text("\n").join(_overview(overview, letters)), refresh=True)

    def checks(self, checks: Sequence[Check]) -> None:
        for where, about in groupby(checks, lambda check: check.where):
            rows: list[list[Text | str]] = []
            for check in about:
                mark = Text("FAIL", "red") if check.mend else Text("ok", "green")
                rows.append([mark, check.subject, check.found])
                if check.mend:
                    rows.append(["", "", f"mend: {check.mend}"])
            if where:
                self.print(Text(where, "bold"))
            self.print(*columns(rows), indent=2 if where else 0)


def _overview(overview: Overview, letters: dict[str, int]) -> Iterator[Text]:
    lab = overview.lab
    versions = [f"Kubernetes {overview.kubernetes}"]
    versions += [f"{each.name} {each.version}" for each in overview.components]
    yield Text.assemble((f"lab {lab.name}", "bold"), f" on {lab.target}: {', '.join(versions)}")
    for each in overview.components:
        if each.problem:
            yield Text(f"{each.name} is not working: {each.problem}", "red")
    for line in (Text(), *draw(overview.picture, letters)):
        yield Text.assemble("  " * bool(line), line)


def _exceptions(report: Report) -> list[Text]:
    bad = (result for result in report.results if result.status is not Status.PASSED)
    return [Text.assemble(_label(result), " ", result.scenario) for result in bad]


def _tallies(report: Report) -> list[Text]:
    def words(tally: Tally) -> Text:
        if not tally.runs:
            return Text("skipped", "yellow")
        style = "green" if tally.passed == tally.runs else "red"
        return Text(f"passed {tally.passed} of {tally.runs}", style)

    return columns([[tally.scenario, words(tally)] for tally in report.tallies])


def _label(result: Result) -> Text:
    return Text(result.status.upper(), _STYLES[result.status])


def _verdict(result: Result) -> Text:
    if result.status is Status.PASSED:
        rest = f" in {result.seconds:.1f} s" + f": {result.message}" * bool(result.message)
    else:
        rest = f"{',' if result.status is Status.FAILED else ':'} {result.message}"
    return Text.assemble(_label(result), " ", result.scenario, rest)
