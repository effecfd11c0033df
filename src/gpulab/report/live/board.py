"""What the live page shows now: the lab, and the lesson that is under way."""

import threading
from dataclasses import dataclass, replace

from gpulab.labs.status import Overview, follow
from gpulab.observe.workloads import State
from gpulab.report import gpu_map, quiz, why
from gpulab.report.html.chapters import COLOURS, Badge
from gpulab.report.html.page import templates
from gpulab.runner import results
from gpulab.runner.results import Question
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import GpulabError

#: The page gives the evidence for this many waiting workloads. The map's table counts them all.
_EXPLAINED = 12
#: For a workload that holds GPUs, once the letters have run out.
_UNLETTERED = Badge("■", 0)


@dataclass(frozen=True)
class Lesson:
    name: str
    summary: str
    question: Question | None = None
    #: The step that answers the question, once it has begun, and whether it went as expected.
    step: str | None = None
    passed: bool | None = None
    #: Of the question before, which the next one replaces as soon as its step has ended.
    last_answer: str | None = None


class Board:
    """Any thread may change it, or wait for it to change."""

    def __init__(self) -> None:
        self._changed, self._version = threading.Condition(), 1
        self._templates = templates(package=__package__)
        self._lesson: Lesson | None = None
        self._lab = self._render("lab.html", overview=None, problem=None)
        self._letters: dict[str, int] = {}

    def page(self, nonce: str) -> str:
        version, content = self.after(0, 0)
        return self._render("live.html", version=version, content=content, nonce=nonce)

    def after(self, seen: int, timeout: float) -> tuple[int, str]:
        """Its version and its HTML, once the version is not `seen`, or after `timeout`."""
        with self._changed:
            self._changed.wait_for(lambda: self._version != seen, timeout)
            lesson = self._render("lesson.html", lesson=self._lesson, quiz=quiz)
            return self._version, lesson + self._lab

    def follow(self, spec: LabSpec, namespace: str | None, stop: threading.Event) -> None:
        """Show the lab until `stop` is set. A lab that has gone may come back."""
        while not stop.is_set():
            try:
                for overview in follow(spec, namespace):
                    if stop.is_set():
                        return
                    self.show(overview)
            except (GpulabError, OSError) as error:
                self._set_lab(self._render("lab.html", overview=None, problem=str(error)))
            stop.wait(timeouts.FRAME * 2)

    def show(self, overview: Overview) -> None:
        picture, over = overview.picture, (State.RUNNING, State.FINISHED)
        gpu_map.assign_letters(picture, self._letters)
        badges = dict.fromkeys(picture.holders, _UNLETTERED)
        badges |= {key: Badge(gpu_map.LETTERS[n], n % COLOURS) for key, n in self._letters.items()}
        waiting = [row for row in picture.workloads if row.state not in over]
        explained = [
            (why.headline(row).plain, list(why.evidence(row, picture.queues)))
            for row in waiting[:_EXPLAINED]
        ]
        more = len(waiting) - len(explained)
        self._set_lab(
            self._render(
                "lab.html", overview=overview, badges=badges, explained=explained, more=more
            )
        )

    def event(self, event: results.Event) -> None:
        lesson = self._lesson or Lesson("", "")
        match event:
            case results.ScenarioStarted(name, summary, control):
                lesson = Lesson(name, f"The control: {control}" if control else summary)
            case Question():
                last = lesson.question.answer if lesson.question and lesson.passed else None
                lesson = Lesson(lesson.name, lesson.summary, event, last_answer=last)
            case results.StepStarted(number, title):
                question = None if lesson.step else lesson.question
                lesson = replace(lesson, question=question, step=f"{number}. {title}", passed=None)
            case results.StepSnapshot():
                lesson = replace(lesson, passed=event.passed)
            case _:
                return
        with self._changed:
            self._lesson, self._version = lesson, self._version + 1
            self._changed.notify_all()

    def _set_lab(self, html: str) -> None:
        with self._changed:
            if html != self._lab:
                self._lab, self._version = html, self._version + 1
                self._changed.notify_all()

    def _render(self, template: str, **names: object) -> str:
        return self._templates.get_template(template).render(names)
