"""`run --step`: a question and a pause before each step, and the lab laid out after it."""

from rich.text import Text

from gpulab import progress
from gpulab.report.gpu_map import draw
from gpulab.report.terminal import Terminal
from gpulab.runner import events


class Tutor(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self._asked = False
        self._letters: dict[str, int] = {}

    def event(self, event: events.Event) -> None:
        match event:
            case events.Question(question):
                self.print("", Text(question, "bold cyan"), indent=2)
                self._pause("Press Enter to find out.")
                self._asked = True
            case events.StepStarted():
                super().event(event)
                if not self._asked:
                    self._pause("What will the GPU map show? Press Enter to find out.")
                self._asked = False
            case events.StepSnapshot(picture=picture, commands=commands):
                lines = draw(picture, self._letters, self.width - 2)
                self.print("", *lines, "", "See the same with kubectl:", indent=2)
                self.print(*(Text(command, "dim") for command in commands), indent=4)
            case events.BodyFinished(failure):
                self._asked = False
                self.print(
                    "", *([Text("  The expectation failed:", "red"), failure] if failure else ())
                )
                self._pause("The lab is still live. Press Enter to end the scenario.")
            case events.FinalSnapshot():
                pass  # it has just been shown
            case _:
                super().event(event)

    def _pause(self, prompt: str) -> None:
        """With no one to answer, as at the end of a pipe, the run goes on."""
        self.print(Text(prompt, "dim"), indent=2)
        progress.read_answer()
