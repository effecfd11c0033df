"""A chapter's data, arranged for drawing."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle

from gpulab.observe.picture import natural
from gpulab.report.gpu_map import LETTERS
from gpulab.report.html.recording import Chapter
from gpulab.runner.events import History, Holding, Message

#: The page has a class for each of this many colours.
_COLOURS = 8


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
    made = map(Badge, letters, cycle(range(_COLOURS)))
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
