"""What gpulab's operations share: the lab's lock, a reason for each change, and clear errors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec
from weakref import WeakKeyDictionary

import pyinfra
from pyinfra.api import FunctionCommand, Host, State, operation
from pyinfra.context import ctx_host, ctx_state

from gpulab.kube.client import Kube, Unreachable
from gpulab.kube.objects import NAMESPACE, Ref, annotations_of, matches, new
from gpulab.spec.lab import LabSpec
from gpulab.spec.state import hold_lab_lock
from gpulab.support.errors import GpulabError

P = ParamSpec("P")

#: The host on which all work with the cluster is done.
LOCAL = "@local"


@dataclass
class ConvergeResult:
    """What one pyinfra run changed, or would change, and the error that ended it."""

    changes: list[str] = field(default_factory=list)
    error: Exception | None = None
    #: A change was tried and failed, so no host may make another.
    failed: bool = False
    announce: Callable[[str], None] = pyinfra.logger.info


_results: WeakKeyDictionary[State, ConvergeResult] = WeakKeyDictionary()


def result_of(state: State) -> ConvergeResult:
    return _results.setdefault(state, ConvergeResult())


class Change(FunctionCommand):
    """One change to make, with its description."""

    def __init__(self, description: str, function: Callable[..., object], *args: object) -> None:
        super().__init__(function, args, {})
        self.description = description

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        result = result_of(state)
        try:
            if self.description:
                result.announce(self.description)
                result.changes.append(self.description)
            self.function(*self.args)
        except Exception as error:
            result.error = result.error if result.failed else error
            result.failed = True
            if pyinfra.is_cli:
                if not isinstance(error, GpulabError):
                    raise
                pyinfra.logger.error(str(error))
            return False
        return True


class _Stop(Change):
    """Fails its host with no message, since another host's error has been shown."""

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        return False


def _raise(error: Exception) -> None:
    raise error


def lab_operation(
    generator: Callable[Concatenate[LabSpec, P], Iterator[Change]],
) -> Callable[..., object]:
    """Make a pyinfra operation of a generator that takes a lab and yields its changes.

    It acts on `@local`. The lab's other hosts have it too, which is how pyinfra knows its turn.
    """

    @operation()
    @wraps(generator)
    def run(spec: LabSpec, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        if ctx_host.get().name == LOCAL:
            if ctx_state.get().is_executing:
                hold_lab_lock(spec.name)
            yield from commands(lambda: generator(spec, *args, **kwargs))

    return run


def commands(read_changes: Callable[[], Iterable[Change]]) -> Iterator[Change]:
    """What an operation yields to pyinfra: its changes, or one that fails with its error."""
    state, host = ctx_state.get(), ctx_host.get()
    result = result_of(state)
    if result.failed:  # pyinfra would go on with the hosts that are left
        yield _Stop("", lambda: None)
        return
    try:
        changes = read_changes()
        if not state.is_executing:  # for a plan, pyinfra itself looks no further than the first
            changes = list(changes)
            result.changes.extend([change.description for change in changes if change.description])
        yield from changes
    except GpulabError as error:
        if not state.is_executing and isinstance(error, Unreachable):
            # A plan is made before anything runs, so the cluster may not exist yet.
            title = min(state.get_op_meta(host.current_op_hash).names).rpartition(" | ")[2]
            where = "" if host.name == LOCAL else f"{host.name}: "
            result.changes.append(f"{where}{title} (once the cluster is up)")
        elif not state.is_executing:
            result.error = error
        yield Change("", _raise, error)


def namespace_changes(
    kube: Kube, name: str, labels: dict[str, str], annotations: dict[str, str], description: str
) -> Iterator[Change]:
    """Apply a namespace, unless it exists with these labels and annotations."""
    wanted, found = new(Ref(NAMESPACE, name), labels), kube.get(Ref(NAMESPACE, name))
    wanted["metadata"]["annotations"] = annotations
    if found and matches(found, labels) and annotations.items() <= annotations_of(found).items():
        unchanged(f"the namespace {name} is up to date")
    else:
        yield Change(description, kube.apply, wanted)


def unchanged(reason: str) -> None:
    """Say why an operation has nothing to do."""
    ctx_host.get().noop(reason)
