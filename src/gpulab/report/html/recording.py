"""A command's events, gathered into a chapter for each run."""

from dataclasses import dataclass, field

from gpulab.runner import events
from gpulab.runner.events import Configured, Expected, History, StepSnapshot
from gpulab.runner.results import Result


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

    def event(self, event: events.Event) -> None:
        match event:
            case events.ScenarioStarted(name, summary, control):
                self.chapters.append(Chapter(name, summary, control))
                self._question = None
            case Configured():
                self._chapter().configured = event
            case events.Question(question):
                self._question = question
            case events.StepStarted(number, title):
                self._begin(title, number)
            case Expected():
                self._scene().expected.append(event)
            case StepSnapshot(title):
                scene = self._scene()
                scene.title, scene.shown = title, event
            case History():
                self._chapter().history = event
            case events.ScenarioFinished(result):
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
