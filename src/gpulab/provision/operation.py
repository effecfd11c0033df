"""What gpulab's operations share: the lab's lock, a reason for each change, and clear errors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec
from weakref import WeakKeyDictionary

import pyinfra
from pyinfra.api import FunctionCommand, Host, State, operation
from pyinfra.context import ctx_host, ctx_state

from gpulab.kube.client import Unreachable
from gpulab.model.errors import GpulabError
from gpulab.model.spec import LabSpec
from gpulab.model.turns import keep_turn

P = ParamSpec("P")


@dataclass
class Outcome:
    """What one pyinfra run changed, or would change, and the error that ended it."""

    changes: list[str] = field(default_factory=list)
    error: Exception | None = None
    announce: Callable[[str], None] = pyinfra.logger.info


_outcomes: WeakKeyDictionary[State, Outcome] = WeakKeyDictionary()


def outcome(state: State) -> Outcome:
    return _outcomes.setdefault(state, Outcome())


class Change(FunctionCommand):
    """One piece of writing, with a sentence that says what it is."""

    def __init__(self, description: str, function: Callable[..., object], *args: object) -> None:
        super().__init__(function, args, {})
        self.description = description

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        result = outcome(state)
        try:
            if self.description:
                result.announce(self.description)
                result.changes.append(self.description)
            self.function(*self.args)
        except Exception as error:
            if pyinfra.is_cli:
                if not isinstance(error, GpulabError):
                    raise
                pyinfra.logger.error(str(error))
            result.error = error
            return False
        return True


def _raise(error: Exception) -> None:
    raise error


def lab_operation(
    generator: Callable[Concatenate[LabSpec, P], Iterator[Change]],
) -> Callable[..., object]:
    """Make a pyinfra operation of a generator that takes a lab and yields its changes."""

    @operation()
    @wraps(generator)
    def run(lab: LabSpec, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        state, host = ctx_state.get(), ctx_host.get()
        if state.is_executing:
            keep_turn(lab.name)
        try:
            changes: Iterable[Change] = generator(lab, *args, **kwargs)
            if not state.is_executing:  # for a plan, pyinfra itself looks no further than the first
                changes = list(changes)
                outcome(state).changes += (change.description for change in changes)
            yield from changes
        except GpulabError as error:
            if not state.is_executing and isinstance(error, Unreachable):
                # A plan is made before anything runs, so the cluster may not exist yet.
                title = min(state.get_op_meta(host.current_op_hash).names)
                outcome(state).changes.append(f"{title} (once the cluster is up)")
            elif not state.is_executing:
                outcome(state).error = error
            yield Change("", _raise, error)

    return run


def unchanged(reason: str) -> None:
    """Say why an operation has nothing to do."""
    ctx_host.get().noop(reason)
