"""What queues guarantee: as a file states it, or as their own fields imply it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from gpulab.documents import Document, read_versioned
from gpulab.hardware.labels import PRODUCT
from gpulab.replay.setups import matching
from gpulab.scenario.arguments import duration as seconds_in
from gpulab.search.cases import on_nodes
from gpulab.search.model import Model
from gpulab.support.errors import InputError, unknown
from gpulab.support.text import counted, duration, some

_VERSION = 1
#: How long a queue may take to get its GPUs, unless a guarantee says.
_WITHIN = 3600.0
_KINDS = ("gets", "at_most", "never_evicted")


@dataclass(frozen=True)
class Gets:
    queue: str
    gpus: int
    #: It gets them in pods of up to this size, however the other jobs lie on the nodes.
    per_pod: int = 1
    #: The labels of the nodes on which it gets them.
    selector: Mapping[str, str] = field(default_factory=dict)
    within: float = _WITHIN

    def __str__(self) -> str:
        pods = f" in pods of {self.per_pod}" if self.per_pod > 1 else ""
        where = on_nodes(self.selector)
        gpus = counted(self.gpus, "GPU")
        return f"{self.queue} gets {gpus}{pods}{where} within {duration(self.within)}"


@dataclass(frozen=True)
class AtMost:
    queue: str
    gpus: int

    def __str__(self) -> str:
        return f"{self.queue} uses at most {counted(self.gpus, 'GPU')}"


@dataclass(frozen=True)
class NeverEvicted:
    queue: str

    def __str__(self) -> str:
        return f"no job of {self.queue} is evicted"


Guarantee: TypeAlias = Gets | AtMost | NeverEvicted


def implied(model: Model) -> Iterator[Guarantee]:
    """Each queue gets its own quota, and uses no more than its limit."""
    for promise in model.promises:
        if promise.own:
            there = sum(node.gpus for node in model.selected(promise.selector))
            # A reduced copy rounds its nodes and its quotas apart.
            gpus = min(promise.own, there) if model.divisor > 1 else promise.own
            yield Gets(promise.queue, gpus, selector=promise.selector)
    for queue in model.queues:
        limits = [promise.most for promise in model.promises if promise.queue == queue]
        most = sum(limit for limit in limits if limit is not None)
        if None not in limits and most < model.shape.gpus:
            yield AtMost(queue, most)


def read_guarantees(path: Path, models: Sequence[Model]) -> list[tuple[Model, Guarantee]]:
    """Each guarantee of a file, with the model that has its queue."""
    document = read_versioned(path, _VERSION, ("guarantees",))
    listed = document.body.get("guarantees")
    if not listed or not isinstance(listed, list):
        example = "guarantees: [{queue: inference, gets: {gpus: 32}}]"
        raise document.error(f"this file needs a list such as {example}", "guarantees")
    return [found for index in range(len(listed)) for found in _read_one(document, index, models)]


def _read_one(
    document: Document, index: int, models: Sequence[Model]
) -> Iterator[tuple[Model, Guarantee]]:
    def fail(message: str, *keys: str) -> InputError:
        return document.error(message, "guarantees", index, *keys)

    entry = _mapping(document.body["guarantees"][index], ("queue", *_KINDS, "within"), fail)
    queue = str(entry.get("queue", ""))
    if not (model := next((each for each in models if queue in each.queues), None)):
        known = (called for each in models for called in each.queues)
        raise fail(unknown("queue that can run GPU jobs here", queue, known), "queue")
    if not any(kind in entry for kind in _KINDS):
        raise fail(f"a guarantee needs {some(_KINDS, 'or')}")
    if "within" in entry and "gets" not in entry:
        raise fail("within goes with gets", "within")
    if "gets" in entry:
        yield model, _gets(queue, entry, model, fail)
    if "at_most" in entry:
        most = _mapping(entry["at_most"], ("gpus",), fail, "at_most")
        gpus = _count(most.get("gpus"), 0, fail, "at_most", "gpus")
        yield model, AtMost(queue, -(-gpus // model.divisor))
    if "never_evicted" in entry:
        if entry["never_evicted"] is not True:
            raise fail("never_evicted must be true, or left out", "never_evicted")
        yield model, NeverEvicted(queue)


_Fail: TypeAlias = Callable[..., InputError]


def _gets(queue: str, entry: Mapping[str, object], model: Model, fail: _Fail) -> Gets:
    gets = _mapping(entry["gets"], ("gpus", "per_pod", "product"), fail, "gets")
    gpus = _count(gets.get("gpus"), 1, fail, "gets", "gpus")
    per_pod = _count(gets.get("per_pod", 1), 1, fail, "gets", "per_pod")
    if gpus % per_pod:
        raise fail(f"{gpus} GPUs do not make whole pods of {per_pod}", "gets", "per_pod")
    if not (pods := gpus // per_pod // model.divisor):
        raise fail(f"the copy is 1/{model.divisor} of the cluster, too small for this", "gets")
    selector = {}
    if "product" in gets:
        products = {node.labels[PRODUCT] for node in model.nodes}
        if len(meant := matching([str(gets["product"])], products)) != 1:
            problem = (
                f"{gets['product']} must be just one of {', '.join(sorted(meant or products))}"
            )
            raise fail(problem, "gets", "product")
        selector = {PRODUCT: meant[0]}
    try:
        within = seconds_in("within", entry["within"]) if "within" in entry else _WITHIN
    except InputError as error:
        raise fail(str(error), "within") from None
    return Gets(queue, pods * per_pod, per_pod, selector, within)


def _mapping(value: object, keys: Sequence[str], fail: _Fail, *at: str) -> Mapping[str, object]:
    if not isinstance(value, dict):
        raise fail(f"expected a mapping with {some(keys, 'or')}", *at)
    for key in value:
        if key not in keys:
            raise fail(unknown("key", key, keys), *at, key)
    return value


def _count(value: object, least: int, fail: _Fail, *at: str) -> int:
    if type(value) is not int or value < least:
        raise fail(f"{at[-1]} must be a whole number, {least} or more", *at)
    return value
