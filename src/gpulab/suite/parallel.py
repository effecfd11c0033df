"""Running scenarios in several labs at once, and reporting them in order."""

from __future__ import annotations

import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, Pipe, wait

from gpulab.components.registry import COMPONENTS, in_order
from gpulab.labs.temporary import remove_abandoned, remove_temporary, temporary_name
from gpulab.provision import checks
from gpulab.runner.needs import Needs
from gpulab.runner.results import (
    Configured,
    Event,
    Listener,
    Report,
    Result,
    ScenarioFinished,
    StepSnapshot,
)
from gpulab.runner.session import installed
from gpulab.scenario.loader import Scenario
from gpulab.spec.lab import LabSpec
from gpulab.suite import sequential, worker
from gpulab.support.errors import GpulabError, InputError, LabError
from gpulab.targets import DISPOSABLE, target_for
from gpulab.targets.target import Origins

#: Each lab checks for this much as it starts, which tells nothing when they all start at once.
_GIB_PER_LAB = 1.5


@dataclass(frozen=True)
class InstallNeeds:
    components: frozenset[str]
    #: The scenario has values of its own, which take one install to set and another to take back.
    reconfigures: bool

    @classmethod
    def of(cls, needs: Needs) -> InstallNeeds:
        components = in_order([*needs.components, *needs.values])
        return cls(frozenset(component.name for component in components), bool(needs.values))


def next_task(
    waiting: Mapping[int, InstallNeeds], own: Set[str], others: Sequence[Set[str]]
) -> int:
    """Return the index of the waiting task that a free lab should take.

    `own` has the components installed in that lab, and `others` those in each other lab.
    """
    elsewhere = set[str]().union(*others)
    counts = Counter(needs.components - own for needs in waiting.values())

    def cost(index: int) -> tuple[int, ...]:
        needs = waiting[index]
        missing = needs.components - own
        duplicated = missing & elsewhere
        return (
            len(duplicated),
            -counts[missing] if duplicated else 0,  # a second install should serve many tasks
            sum(needs.components <= other for other in others),  # leave others what they can run
            needs.reconfigures,  # last, so that no restore is needed between them
            index,
        )

    return min(waiting, key=cost)


class Sequencer:
    """Passes on the earliest unfinished task's events as they come, and holds the later ones."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._current = 0
        self._held: dict[int, list[Event]] = {}
        self._finished: set[int] = set()
        self._results: list[Result] = []
        self._versions: dict[str, str] = {}
        self._origins = Origins()

    def add(self, index: int, event: Event) -> None:
        self._held.setdefault(index, []).append(event)
        self._release(self._current)

    def finish(self, index: int) -> None:
        self._finished.add(index)
        while self._current in self._finished:
            self._current += 1
            self._release(self._current)

    def flush(self) -> None:
        """Pass on all that is held, so that a run that is cut short loses no verdict."""
        for index in sorted(self._held):
            self._release(index)

    def report(self, inventory: str) -> Report:
        """The report of all the results that have been passed on."""
        origins = self._origins
        return Report(inventory, self._versions, self._results, origins.sources, origins.images)

    def _release(self, index: int) -> None:
        for event in self._held.pop(index, ()):
            if isinstance(event, Configured):
                self._versions.update(event.versions)
                self._origins.sources.update(event.sources)
                self._origins.images.update(event.images)
            elif isinstance(event, ScenarioFinished):
                self._results.append(event.result)
            self._emit(event)


@dataclass
class _Job:
    """One lab, and the connection to its worker."""

    spec: LabSpec
    connection: Connection[object, worker.Message]
    #: The components that the lab has, or is installing.
    components: set[str] = field(default_factory=set)
    #: The place, in the order given, of the lab's current task.
    index: int = 0


def run(
    spec: LabSpec,
    scenarios: Sequence[Scenario],
    emit: Listener,
    jobs: int,
    *,
    control: bool = False,
    named: Collection[str] = (),
    repeat: int = 1,
) -> Report:
    """As `sequential.run`, in this lab and in up to `jobs - 1` extra ones like it."""
    if spec.target not in DISPOSABLE:
        raise InputError(
            f"--jobs needs a cluster for each job, which {spec.target} cannot make; leave it out"
        )
    target_for(spec)  # which checks the inventory's settings
    remove_abandoned()  # before the check of free memory
    tasks = sequential.tasks(scenarios, control, named, repeat)
    request = worker.RunRequest(
        spec, [scenario.folder for scenario in scenarios], control, named, repeat
    )
    extras = [replace(spec, name=temporary_name("job")) for _ in range(min(jobs, len(tasks)) - 1)]
    if (memory := checks.memory_check(_GIB_PER_LAB * len(extras))).fix:
        raise LabError(
            f"there is too little memory for {len(extras)} more labs ({memory.found}); lower --jobs"
        )
    sequencer = Sequencer(emit)
    with _running_workers(request, extras) as started:
        started[0].components.update(installed(spec, list(COMPONENTS.values())))
        try:
            _dispatch(started, tasks, sequencer)
        finally:
            sequencer.flush()
    return sequencer.report(spec.inventory)


@contextmanager
def _running_workers(request: worker.RunRequest, extras: Sequence[LabSpec]) -> Iterator[list[_Job]]:
    """Start a worker for each lab. However the run ends, no worker or extra lab is left."""
    # Workers clean up by themselves once their connections close, and are waited for. The last
    # resorts are for a worker that was killed, and for a second Ctrl-C during that wait.
    processes: list[subprocess.Popen[bytes]] = []
    with ExitStack() as last_resorts, ExitStack() as connections:
        for extra in extras:
            last_resorts.callback(remove_temporary, extra.name)
        connections.callback(lambda: [process.wait() for process in processes])
        jobs = []
        for spec in (request.spec, *extras):
            ours, theirs = Pipe()
            connections.enter_context(ours)
            with theirs:
                process = subprocess.Popen(
                    # -P: a folder named like one of our imports must not shadow it.
                    [sys.executable, "-P", "-m", worker.__name__, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # it is stopped once, by the closing of its connection
                )
            processes.append(process)
            last_resorts.callback(process.kill)
            ours.send((request, spec.name))
            jobs.append(_Job(spec, ours))
        yield jobs


def _dispatch(jobs: list[_Job], tasks: Sequence[sequential.Task], sequencer: Sequencer) -> None:
    """Keep every lab busy until no task waits."""
    waiting = dict(enumerate(InstallNeeds.of(task.scenario.definition.needs) for task in tasks))
    active = {job.connection: job for job in jobs}

    def assign(job: _Job) -> None:
        others = [other.components for other in active.values() if other is not job]
        index = next_task(waiting, job.components, others) if waiting else None
        if index is None:
            job.index = len(tasks)  # putting the lab back comes after every task
        else:
            job.index = index
            job.components |= waiting.pop(index).components
        with suppress(OSError):  # a worker that is gone is found out by reading from it
            job.connection.send(index)

    for job in jobs:
        assign(job)
    while active:
        ready = wait(list(active))
        for job in [job for job in active.values() if job.connection in ready]:
            match message := _receive(job):
                case None:
                    sequencer.finish(job.index)
                    assign(job)
                case Report():
                    del active[job.connection]
                case GpulabError():
                    raise message
                case _:
                    event = _with_named_lab_folder(jobs[0].spec, job.spec, message)
                    sequencer.add(job.index, event)


def _receive(job: _Job) -> worker.Message:
    try:
        return job.connection.recv()
    except (EOFError, OSError):
        return LabError(f"the process that ran scenarios in lab '{job.spec.name}' died")


def _with_named_lab_folder(named: LabSpec, actual: LabSpec, event: Event) -> Event:
    """Point the commands of an HTML report at the named lab, since extra labs are removed."""
    if not isinstance(event, StepSnapshot):
        return event
    folders = str(actual.folder), str(named.folder)
    return replace(event, commands=[command.replace(*folders) for command in event.commands])
