"""A command's events, gathered into a chapter for each run, and arranged for drawing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle

from gpulab.observe.picture import natural
from gpulab.report.gpu_map import LETTERS
from gpulab.report.quiz import lettered
from gpulab.runner import results
from gpulab.runner.results import (
    Configured,
    Expected,
    History,
    Holding,
    Message,
    Result,
    StepSnapshot,
)

#: The page has a class for each of this many colours.
COLOURS = 8


@dataclass
class Scene:
    """A step of a scenario, or a moment of an audit."""

    title: str
    number: int | None = None
    question: str | None = None
    expected: list[Expected] = field(default_factory=list)
    shown: StepSnapshot | None = None


@dataclass
class Chapter:
    name: str = ""
    summary: str = ""
    control: str | None = None
    configured: Configured | None = None
    scenes: list[Scene] = field(default_factory=list)
    history: History | None = None
    #: None for an audit, whose findings are its verdicts.
    result: Result | None = None


class Recording:
    def __init__(self) -> None:
        self.chapters: list[Chapter] = []
        self._question: str | None = None

    def event(self, event: results.Event) -> None:
        match event:
            case results.ScenarioStarted(name, summary, control):
                self.chapters.append(Chapter(name, summary, control))
                self._question = None
            case Configured():
                self._chapter().configured = event
            case results.Question(question):
                choices = (f"{letter}) {text}" for letter, text in lettered(event).items())
                self._question = " ".join([question, *choices])
            case results.StepStarted(number, title):
                self._begin(title, number)
            case Expected():
                self._scene().expected.append(event)
            case StepSnapshot(title):
                scene = self._scene()
                scene.title, scene.shown = title, event
            case History():
                self._chapter().history = event
            case results.ScenarioFinished(result):
                chapter = self._chapter()
                chapter.name, chapter.result = result.scenario, result

    def _chapter(self) -> Chapter:
        if not self.chapters or self.chapters[-1].result:
            self.chapters.append(Chapter())
        return self.chapters[-1]

    def _scene(self) -> Scene:
        """The step that is under way or, outside any, a scene of its own."""
        scenes = self._chapter().scenes
        return scenes[-1] if scenes and not scenes[-1].shown else self._begin("Outside any step")

    def _begin(self, title: str, number: int | None = None) -> Scene:
        self._chapter().scenes.append(scene := Scene(title, number, self._question))
        self._question = None
        return scene


@dataclass(frozen=True)
class Badge:
    """The letter and the colour that stand for a workload."""

    letter: str
    colour: int


def badges(chapter: Chapter) -> Mapping[str, Badge]:
    """A workload keeps its letter and colour through a run, from one map to the next."""
    pictures = (scene.shown.picture for scene in chapter.scenes if scene.shown)
    keys = {holder for picture in pictures for holder in picture.holders}
    keys |= {holding.workload for holding in chapter.history.holdings} if chapter.history else set()
    letters = LETTERS if len(keys) <= len(LETTERS) else " " * len(keys)
    made = map(Badge, letters, cycle(range(COLOURS)))
    return dict(zip(sorted(keys, key=natural), made, strict=False))


def lanes(history: History) -> list[tuple[str, list[list[Holding]]]]:
    """For each node, its holdings in as few lanes as keep them from overlapping."""
    by_node: dict[str, list[list[Holding]]] = {}
    for holding in sorted(history.holdings, key=lambda holding: holding.start):
        taken = by_node.setdefault(holding.node, [])
        free = next((lane for lane in taken if lane[-1].end <= holding.start), None)
        if free is None:
            taken.append(free := [])
        free.append(holding)
    return sorted(by_node.items(), key=lambda pair: natural(pair[0]))


def distinct_messages(history: History) -> list[tuple[float, str, list[str]]]:
    """For each distinct message: when it was first seen, its text, and its workloads."""
    by_text: dict[str, list[Message]] = {}
    for message in history.messages:
        by_text.setdefault(message.text, []).append(message)
    return [
        (same[0].at, text, sorted((message.workload for message in same), key=natural))
        for text, same in by_text.items()
    ]
