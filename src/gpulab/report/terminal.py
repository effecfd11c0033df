"""Output for a person, and the pauses of `run --step`. Colour only repeats what the words say."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from gpulab.labs.status import Overview, View
from gpulab.provision.checks import Check
from gpulab.report import gpu_map, quiz
from gpulab.report.gpu_map import draw, legend
from gpulab.runner import results
from gpulab.runner.results import Report, Result, Status, Tally
from gpulab.scenario.loader import Scenario
from gpulab.support import progress
from gpulab.support.text import UNLIMITED, columns, printable, wrap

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

    def event(self, event: results.Event) -> None:
        match event:
            case results.Provisioning(change):
                progress.say(change)
            case results.ScenarioStarted(name, summary, control):
                about = f"control: {control}" if control else summary
                self.print(Text.assemble((name, "bold"), f": {about}" if about else ""))
            case results.StepStarted(number, title):
                self.print(f"{number}. {title}", indent=2)
            case results.Expected(text, checked):
                mark = ("ok", "green") if checked else ("not checked", "yellow")
                self.print(Text.assemble(mark, "  ", text), indent=5)
            case results.FinalSnapshot(picture):
                self.print("", *draw(picture, width=self.width - 2), "", indent=2)
            case results.Plotted():
                self.print(
                    "", *gpu_map.draw_usage(event, self._console.options.ascii_only), indent=2
                )
            case results.Note(text):
                self.print(text)
            case results.ScenarioFinished(result):
                self.print(_verdict(result), "")
            case (
                results.Configured()
                | results.Question()
                | results.StepSnapshot()
                | results.BodyFinished()
                | results.History()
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


def hidden_lines(view: View, asked_for: str | None = None, width: int = UNLIMITED) -> list[Text]:
    """What the view leaves out. That it shows only the namespace `asked_for` is not said."""
    narrowed = view.namespace not in (None, asked_for)
    found = [Text(f"Workloads of namespace {view.namespace} only.")] if narrowed else []
    if view.hidden:
        found.append(Text("Not shown, because you lack these rights:", "yellow"))
    found = [wrapped for line in found for wrapped in wrap(line, width)]
    found += columns(([f"  {part.what}", ", ".join(part.needs)] for part in view.hidden), width)
    return [Text(), *found] if found else []


def announced_hidden(frames: Iterable[Overview], terminal: Terminal) -> Iterator[Overview]:
    """The frames, with these lines printed before the first and whenever they change."""
    said: list[Text] = []
    for frame in frames:
        if (now := hidden_lines(frame.picture, width=terminal.width)) != said:
            terminal.print(*now[1:], "")
            said = now
        yield frame


class Tutor(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self._asked = False
        self._letters: dict[str, int] = {}
        #: The question that the next step answers, and the student's choice, if there was one.
        self._guess: tuple[results.Question, str] | None = None
        #: For each question that was answered, whether that was right.
        self._score: list[bool] = []

    def summary(self, report: Report) -> None:
        super().summary(report)
        if self._score:
            self.print(f"Your score: {sum(self._score)} of {len(self._score)}.")

    def event(self, event: results.Event) -> None:
        match event:
            case results.Question(question):
                self.print("", Text(question, "bold cyan"), indent=2)
                if event.choices:
                    self._take_answer(event)
                else:
                    self._pause("Press Enter to find out.")
                self._asked = True
            case results.StepStarted():
                super().event(event)
                if not self._asked:
                    self._pause("What will the GPU map show? Press Enter to find out.")
                self._asked = False
            case results.StepSnapshot(picture=picture, commands=commands):
                lines = draw(picture, self._letters, self.width - 2)
                self.print("", *lines, "", "See the same with kubectl:", indent=2)
                self.print(*(Text(command, "dim") for command in commands), indent=4)
                self._mark_answer(event.passed)
            case results.BodyFinished(failure):
                self._asked, self._guess = False, None
                self.print(
                    "", *([Text("  The expectation failed:", "red"), failure] if failure else ())
                )
                self._pause("The lab is still live. Press Enter to end the scenario.")
            case results.FinalSnapshot():
                pass  # it has just been shown
            case _:
                super().event(event)

    def _take_answer(self, question: results.Question) -> None:
        self.print(*(f"{key}) {text}" for key, text in quiz.lettered(question).items()), indent=4)
        self._guess = None
        while not self._guess:
            self.print(Text("Type a letter and Enter, or only Enter to pass.", "dim"), indent=2)
            if not (typed := progress.read_answer()).strip():
                return
            if choice := quiz.chosen(question, typed):
                self._guess = question, choice

    def _mark_answer(self, step_passed: bool) -> None:
        """A step that failed, as a control's does, has not shown its question's answer."""
        if self._guess and step_passed:
            question, choice = self._guess
            self._score.append(is_right := choice == question.answer)
            verdict = ("Right", "bold green") if is_right else ("Wrong", "bold red")
            said = f". You said: {choice}." if not is_right else "."
            self.print(
                "", Text.assemble(verdict, said, f" What happened: {question.answer}."), indent=2
            )
        self._guess = None

    def _pause(self, prompt: str) -> None:
        """With no one to answer, as at the end of a pipe, the run goes on."""
        self.print(Text(prompt, "dim"), indent=2)
        progress.read_answer()
