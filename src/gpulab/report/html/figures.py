"""A chapter's data, arranged for drawing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from gpulab.engine.events import History, Holding
from gpulab.observe.picture import natural
from gpulab.report.gpu_map import MARKS
from gpulab.report.html.recording import Chapter

#: The page has a class for each of this many colours.
_COLOURS = 8


@dataclass(frozen=True)
class Mark:
    letter: str
    colour: int


@dataclass(frozen=True)
class Said:
    at: float
    text: str
    workloads: Sequence[str]


def marks(chapter: Chapter) -> Mapping[str, Mark]:
    """A workload keeps its letter and colour through a run, from one map to the next."""
    pictures = (scene.shown.picture for scene in chapter.scenes if scene.shown)
    keys = {holder for each in pictures for node in each.nodes for holder in node.holders}
    keys |= {each.workload for each in chapter.history.holdings} if chapter.history else set()
    letters = MARKS if len(keys) <= len(MARKS) else " " * len(keys)
    return dict(
        zip(sorted(keys, key=natural), map(Mark, letters, cycle(range(_COLOURS))), strict=False)
    )


def lanes(history: History) -> list[tuple[str, list[list[Holding]]]]:
    """For each node, its holdings in as few lanes as keep them from overlapping."""
    by_node: dict[str, list[list[Holding]]] = {}
    for holding in sorted(history.holdings, key=lambda each: each.start):
        taken = by_node.setdefault(holding.node, [])
        free = next((lane for lane in taken if lane[-1].end <= holding.start), None)
        if free is None:
            taken.append(free := [])
        free.append(holding)
    return sorted(by_node.items(), key=lambda pair: natural(pair[0]))


def said(history: History) -> list[Said]:
    """Each distinct message, when it was first seen, and all of whom it was said."""
    about: dict[str, list[str]] = {}
    first: dict[str, float] = {}
    for message in history.messages:
        first.setdefault(message.text, message.at)
        about.setdefault(message.text, []).append(message.workload)
    return [Said(at, text, sorted(about[text], key=natural)) for text, at in first.items()]
