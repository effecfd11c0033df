"""Trying something in copies of a cluster, as often as chance calls for."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from gpulab.labs.temporary import temporary_lab
from gpulab.plan.copy import StoredCopy, start_copy
from gpulab.plan.stand_ins import watching
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for
from gpulab.targets.local import etcd

#: How many tries there are where chance can play a part, and how many if the outcomes differ.
TRIES, TRIES_IF_VARIED = 3, 6
#: Copies of up to this many objects run side by side. Each takes about 1 GiB.
_SIDE_BY_SIDE = 3000


class _Outcome(Protocol):
    @property
    def varies(self) -> bool: ...


_T = TypeVar("_T", bound=_Outcome)


class Tries:
    """Each try has a new lab, which starts from the stored copy."""

    def __init__(self, stored: StoredCopy, purpose: str) -> None:
        self._stored, self._purpose = stored, purpose
        self._chance: Future[None] = Future()
        self._cancelled = threading.Event()

    @property
    def has_chance(self) -> bool:
        return self._chance.done()

    def note_chance(self) -> None:
        """The first try calls this once the scheduler has made a choice that could go otherwise."""
        if not self.has_chance:
            self._chance.set_result(None)

    def run(
        self, attempt: Callable[[int], _T], combine: Callable[[Sequence[_T]], _T], tries: int | None
    ) -> _T:
        """`attempt` gets each try's number. With no `tries`, the outcomes decide how many."""
        at_once = TRIES if len(self._stored.objects) <= _SIDE_BY_SIDE else 1
        with ThreadPoolExecutor(at_once) as pool:
            try:
                started = [pool.submit(attempt, 1)]

                def up_to(total: int) -> _T:
                    numbers = range(len(started) + 1, total + 1)
                    started.extend(pool.submit(attempt, number) for number in numbers)
                    return combine([each.result() for each in started])

                either: list[Future[Any]] = [started[0], self._chance]
                wait(either, return_when=FIRST_COMPLETED)
                if not self.has_chance:
                    started[0].result()
                found = up_to(tries or (TRIES if self.has_chance else 1))
                return up_to(TRIES_IF_VARIED) if found.varies and not tries else found
            finally:
                self._cancelled.set()

    @contextmanager
    def new_copy(self) -> Iterator[LabSpec]:
        self._raise_if_cancelled()
        with temporary_lab(self._stored.spec, self._purpose) as spec:
            etcd.clone_stopped(self._stored.spec.folder, spec.folder)
            start_copy(replace(self._stored, spec=spec))
            yield spec

    @contextmanager
    def watching(self, spec: LabSpec) -> Iterator[Watcher]:
        with watching(spec) as watcher:
            watcher.listeners.append(lambda _: self._raise_if_cancelled())
            watcher.fast_forward = target_for(spec).clock
            yield watcher

    def _raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError
