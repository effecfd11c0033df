"""Trying guarantees and searching, and confirming each counterexample in a lab of its own."""

import random
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from gpulab.check.findings import Trials
from gpulab.check.inputs import Inputs, Sources
from gpulab.components.rules import Fault, Rule, Severity
from gpulab.labs.temporary import temporary_lab
from gpulab.runner.results import Listener, Provisioning, Status
from gpulab.scenario.api import NO_LOOP, UNDECIDED
from gpulab.scenario.loader import load
from gpulab.search import strategies
from gpulab.search.cases import Counterexample, Violation, jobs_in
from gpulab.search.guarantees import Guarantee, implied, read_guarantees
from gpulab.search.model import Model, model_of
from gpulab.search.player import Player, open_player
from gpulab.search.scenario_files import last_step, write_scenario
from gpulab.spec.lab import LabSpec
from gpulab.suite import sequential
from gpulab.support.errors import LabError
from gpulab.support.text import counted, duration, some

#: The most seconds for which one counterexample is made smaller.
_SHRINKING = 90.0
_OF_GUARANTEES = (Rule.BROKEN_GUARANTEE, Rule.WAITS_THOUGH_IT_FITS, Rule.BEYOND_LIMIT)


@dataclass(frozen=True)
class TrialRequest:
    given: Sources
    #: The user's files and kustomizations.
    manifests: Sequence[Path]
    #: It has the user's pins and values, and is not touched.
    lab: LabSpec
    #: The folder in which scenarios are written.
    out: Path
    tries_guarantees: bool = False
    guarantees_file: Path | None = None
    search_seconds: float | None = None
    seed: int = 0


def run_trials(request: TrialRequest, emit: Listener, inputs: Inputs) -> Trials:
    models = [model_of(each, request.given, inputs, request.lab) for each in inputs.schedulers]
    models = [model for model in models if model.promises]
    stated = read_guarantees(request.guarantees_file, models) if request.guarantees_file else []
    found = Trials()
    for model in models:
        guarantees = [*(each for own, each in stated if own is model), *implied(model)]
        found.undecided.extend(f"what differs for lack of {gap}" for gap in model.gaps)
        if model.divisor > 1:
            found.tried.append(
                f"The copy has 1/{model.divisor} of the nodes and of each GPU quota."
            )
        with ExitStack() as labs:
            session = _Session(request, inputs, model, guarantees, found, emit, labs)
            if request.tries_guarantees:
                session.try_guarantees()
            if request.search_seconds:
                session.search(request.search_seconds / len(models))
    if not models:
        found.undecided.append("what the scheduler does, since no queue can run a GPU job in a lab")
    return found


@dataclass
class _Session:
    """The trials of one scheduler's queues."""

    request: TrialRequest
    inputs: Inputs
    model: Model
    guarantees: Sequence[Guarantee]
    found: Trials
    emit: Listener
    #: Holds the player's lab.
    labs: ExitStack
    _player: Player | None = None
    #: The rules that a confirmed counterexample breaks.
    _broken: set[Rule] = field(default_factory=set)

    def try_guarantees(self) -> None:
        if not self.guarantees:
            self.found.undecided.append(
                f"what {self.model.scheduler.name} guarantees, since no queue has a quota or limit"
            )
        for guarantee in self.guarantees:
            self.emit(Provisioning(f"Try whether {guarantee}"))
            cases = strategies.hard_cases(guarantee)
            for title, case in cases.items():
                if example := self._outcome(case, [guarantee], _OF_GUARANTEES):
                    if self._report(example, [guarantee]):
                        self.found.tried.append(f"Broken with {title}: {guarantee}.")
                    else:
                        self.found.undecided.append(
                            f"whether {guarantee}: with {title} it once did not, and a new lab "
                            "did not show that again"
                        )
                    break
            else:
                self.found.tried.append(f"Held with {some(cases)}: {guarantee}.")

    def search(self, seconds: float) -> None:
        self.emit(Provisioning(f"Search {self.model.scheduler.name} for {duration(seconds)}"))
        started, cases, unconfirmed = time.monotonic(), 0, 0
        while time.monotonic() < started + seconds or not cases:
            cases += 1
            case = partial(strategies.random_case, random.Random(f"{self.request.seed}/{cases}"))
            rules = {*_OF_GUARANTEES, Rule.PARTIAL_GANG} - self._broken
            example = self._outcome(case, self.guarantees, rules)
            if example and example.violation.rule not in self._broken:
                unconfirmed += not self._report(example, self.guarantees)
        doubt = f" {counted(unconfirmed, 'case')} went wrong once, and not again in a new lab."
        self.found.tried.append(
            f"Searched {counted(cases, 'random case')} under {self.model.scheduler.name}, with "
            f"seed {self.request.seed}.{doubt * bool(unconfirmed)}"
        )

    def _open(self) -> Player:
        if self._player is None:
            self._player = self.labs.enter_context(open_player(self.model, self.emit))
        return self._player

    def _outcome(
        self, case: strategies.Case, guarantees: Sequence[Guarantee], rules: Collection[Rule]
    ) -> Counterexample | None:
        player = self._open()
        try:
            return strategies.outcome(player, case, guarantees, rules)
        except LabError as error:
            if not (jobs := list(jobs_in(player.steps))):
                raise
            self._close()
            message = f"the scheduler stops working ({str(error).splitlines()[0]})"
            return Counterexample(
                player.steps, Violation(Rule.SCHEDULER_CRASH, jobs[-1].queue, message)
            )

    def _close(self) -> None:
        self._player = None
        with suppress(LabError):  # the lab is broken, and is removed all the same
            self.labs.close()

    def _report(self, example: Counterexample, guarantees: Sequence[Guarantee]) -> bool:
        """Shrink a counterexample, and add its fault if a new lab shows it too."""
        rule, sizes = example.violation.rule, [example]
        if rule is not Rule.SCHEDULER_CRASH:
            self.emit(Provisioning(f"Shrink a case of {rule}"))
            try:
                sizes = strategies.shrunk(example, self._open(), guarantees, _SHRINKING)
            except LabError:
                self._close()
        # The smallest may go wrong only by chance, so larger ones are tried after it.
        for candidate in (sizes[-1], sizes[-1], sizes[len(sizes) // 2], sizes[0]):
            folder = self._new_folder(candidate.violation)
            is_confirmed = False
            try:
                write_scenario(folder, candidate, self.model, self.request.manifests)
                is_confirmed = self._reproduces(folder, candidate)
            finally:
                if not is_confirmed:
                    shutil.rmtree(folder)
            if is_confirmed:
                self._broken.add(rule)
                self.found.faults.append(self._fault(candidate, folder))
                return True
        return False

    def _new_folder(self, violation: Violation) -> Path:
        """An earlier check's scenario is never replaced."""
        base = f"{violation.rule}-{violation.queue}".replace(".", "-")[:50].rstrip("-")
        names = (f"{base}-{number}" if number > 1 else base for number in count(1))
        folder = next(path for name in names if not (path := self.request.out / name).exists())
        folder.mkdir(parents=True)
        return folder

    def _reproduces(self, folder: Path, example: Counterexample) -> bool:
        self.emit(Provisioning(f"Run {folder} in a new lab"))
        scenario, rule = load(folder), example.violation.rule
        with temporary_lab(self.model.spec, "check") as lab:
            tasks = sequential.tasks([scenario], False, [scenario.name], 1)
            (result, *_) = sequential.run_tasks(lab, tasks, lambda _: None, restore=False).results
        if rule is Rule.SCHEDULER_CRASH and result.steps:
            return result.exit_code == LabError.exit_code
        if result.status is Status.ERROR and UNDECIDED not in result.message:
            raise LabError(f"the scenario of a {rule} could not run: {result.message}")
        is_loop = NO_LOOP in result.message
        is_at_the_end = bool(result.steps) and result.steps[-1].title == last_step(example)
        failed = result.status is Status.FAILED
        return failed and (is_loop if rule is Rule.PREEMPTION_LOOP else is_at_the_end)

    def _fault(self, example: Counterexample, folder: Path) -> Fault:
        found, kind = example.violation, self.model.scheduler.queue_kind
        assert kind is not None
        queue = self.inputs.cluster.objects.get(kind, found.queue) or {}
        jobs = counted(len(list(jobs_in(example.steps))), "job")
        fix = f"see how {jobs} cause it in {folder}, and repair the queues until that passes"
        return Fault(found.rule, Severity.ERROR, queue, (), found.message, fix, str(folder))
