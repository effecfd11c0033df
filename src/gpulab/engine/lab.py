"""The Lab API: all that a scenario can do."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpulab.engine import kubectl, node_edits
from gpulab.engine.cleanup import remove_workloads
from gpulab.engine.events import Asked, Expected
from gpulab.engine.expectation import Expectation
from gpulab.engine.failure import failure
from gpulab.engine.journal import Journal
from gpulab.engine.manifests import read_manifests
from gpulab.engine.steps import Steps
from gpulab.engine.usage import plotted
from gpulab.engine.watcher import Miss, Reading, Watcher
from gpulab.engine.witness import Witness
from gpulab.engine.writer import Writer, base_name
from gpulab.kube.client import ApiError, Kube, UnknownKind
from gpulab.kube.objects import NODE, POD, Kind, Ref, matches, name, namespace
from gpulab.model import timeouts
from gpulab.model.documents import Document, Obj
from gpulab.model.errors import InputError, Unsuited
from gpulab.model.shape import FAKE_GPUS
from gpulab.observe.kinds import BY_KIND
from gpulab.observe.picture import natural
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, workloads
from gpulab.targets.target import CONTAINERS, FAKE_NODES


@dataclass(frozen=True)
class Group:
    """Workloads that were submitted together. Add two groups to speak of both."""

    name: str
    roots: tuple[Ref, ...]

    def __add__(self, other: Group) -> Group:
        names = dict.fromkeys((self.name, other.name))
        return Group(" + ".join(names), self.roots + other.roots)


class Lab:
    """A running lab, as one scenario sees it. Paths are relative to the scenario's folder."""

    def __init__(
        self,
        kube: Kube,
        journal: Journal,
        watcher: Watcher,
        witness: Witness,
        steps: Steps,
        folder: Path,
        divisor: int = 1,
    ) -> None:
        self._kube, self._journal, self._watcher, self._steps = kube, journal, watcher, steps
        self._witness, self._folder = witness, folder
        self._writer = Writer(kube, journal, watcher.levels, divisor)
        self._writer.open()
        #: The fresh namespace of objects that name none.
        self.namespace = journal.namespace
        self.kubeconfig = kube.kubeconfig
        #: What every GPU quantity in the manifests is divided by: 1, unless the scenario scales.
        self.divisor = divisor

    def ask(self, question: str) -> None:
        """A question that the next step answers, for `run --step` and for the HTML report."""
        self._steps.emit(Asked(str(question)))

    @contextmanager
    def step(self, title: str, needs: str | None = None) -> Iterator[None]:
        """A titled part of the scenario.

        With `needs="containers"`, on a target that runs none, its actions are carried out but its
        expectations are reported as not checked.
        """
        with self._steps.step(title, needs):
            yield
            self._witness.show(title)

    def plot(self) -> AbstractContextManager[None]:
        """Follow each queue's GPUs while this block waits on expectations, then plot them."""
        return plotted(self._watcher, self._steps.emit)

    def apply(self, path: str | Path) -> None:
        """Create or update the objects in a file. One that no scenario made is never touched."""
        for document in self._read(path):
            self._writer.apply(document)

    def submit(self, path: str | Path, copies: int | None = None) -> Group:
        """Create the workloads in a file, `copies` times. Its other objects are applied once."""
        if copies is not None and (type(copies) is not int or copies < 1):
            raise InputError("copies must be a whole number, 1 or more")
        documents = self._read(path)
        roots = [document for document in documents if Kind.of(document.body) in BY_KIND]
        if not roots:
            known = ", ".join(map(str, BY_KIND))
            raise documents[0].error(f"no workload here; use lab.apply, or one of: {known}", "kind")
        for document in documents:
            if Kind.of(document.body) not in BY_KIND:
                self._writer.apply(document)
        created = self._writer.create(roots, copies)
        self._watcher.catch_up(created)
        group = Group(base_name(roots[0]), tuple(map(Ref.of, created)))
        self._watcher.seen(self._watcher.snapshot(), set(group.roots))
        return group

    def expect(
        self,
        group: Group,
        *,
        running: int | None = None,
        pending: int | None = None,
        because: str | None = None,
        finished: int | None = None,
        pods: int | None = None,
        ready: int | None = None,
        within: str | None = None,
        evicted: int | None = None,
        evicted_because: str | None = None,
        timeout: float | None = None,
        hold: float = timeouts.HOLD,
    ) -> None:
        """The group reaches exactly these counts within `timeout`, and keeps them for `hold`."""
        wanted = Expectation(
            running, pending, finished, pods, ready, evicted, because, evicted_because, within
        )
        roots = set(_checked(group).roots)

        def read(cluster: Snapshot) -> Reading:
            seen = self._watcher.seen(cluster, roots)
            state = wanted.observed(seen), _activity(cluster)
            return Reading(wanted.holds(seen), state, all(w.at_rest for w in seen.workloads))

        if miss := self._await(f"{group.name}: {wanted}", read, timeout, hold):
            seen = self._watcher.seen(self._watcher.snapshot(), roots)
            kind = next((each.evidence for each in seen.workloads), POD)
            look = kubectl.look(self._kube, group.roots[0].namespace, kind)
            rows = [*wanted.details(seen), ("look", look)]
            observed = f"{group.name}: {wanted.observed(seen)}"
            raise failure(f"{group.name}: {wanted}", observed, miss, rows)

    def check(
        self,
        description: str,
        predicate: Callable[[], object] | Callable[[Lab], object],
        *,
        timeout: float | None = None,
        hold: float = timeouts.HOLD,
    ) -> None:
        """`predicate`, which reads the lab through `objects` and `pods`, becomes true and holds."""
        function: Callable[..., object] = predicate
        parameters = inspect.signature(function).parameters.values()
        arguments = [self] if any(each.default is each.empty for each in parameters) else []

        def read(cluster: Snapshot) -> Reading:
            ours = (w for w in cluster.derive(workloads) if w.root in self._journal.objects)
            at_rest = all(workload.at_rest for workload in ours)
            return Reading(bool(function(*arguments)), _activity(cluster), at_rest)

        if miss := self._await(description, read, timeout, hold):
            rows = [("look", kubectl.look(self._kube, self.namespace))]
            raise failure(description, "it is not so", miss, rows)

    def objects(self, api_version: str, kind: str) -> list[Obj]:
        """The objects of a kind: the cluster-wide ones, or those in this run's namespaces."""
        spaces = {None, self.namespace, *(ref.namespace for ref in self._journal.objects)}
        try:
            found = self._watcher.objects(Kind(api_version, kind))
        except UnknownKind as error:
            raise InputError(str(error)) from None
        return [obj for obj in found if namespace(obj) in spaces]

    def pods(self, group: Group) -> list[Obj]:
        """The group's Running pods."""
        seen = self._watcher.seen(self._watcher.snapshot(), set(_checked(group).roots))
        return [pod for workload in seen.workloads for pod in workload.pods]

    def finish(self, group: Group, n: int | None = None) -> None:
        """Complete `n` of the group's running workloads, or all, as if their work had ended."""
        roots = set(_checked(group).roots)
        if endless := [ref for ref in roots if not BY_KIND[ref.kind].completes]:
            raise InputError(f"a {endless[0].kind.name} never finishes; use lab.delete")
        if n is not None and (type(n) is not int or n < 1):
            raise InputError("n must be a whole number, 1 or more")
        chosen: list[str] = []

        def read(cluster: Snapshot) -> Reading:
            seen = self._watcher.seen(cluster, roots)
            running = sorted((each.name for each in seen.having(State.RUNNING)), key=natural)
            at_rest = all(workload.at_rest for workload in seen.workloads)
            if not chosen and (len(running) >= n if n else at_rest):
                chosen.extend(running[:n])
            ending = (workload for workload in seen.workloads if workload.name in chosen)
            left = [each for each in ending if each.pods or each.state is not State.FINISHED]
            # Over and over, since a Job may have more completions than it has pods at a time.
            for pod in (pod for workload in left for pod in workload.pods):
                succeed(self._kube, pod)
            return Reading(bool(chosen) and not left, _activity(cluster), at_rest and not chosen)

        if miss := self._watcher.until(read, self._timeout(None), 0, self._steps.settle):
            seen = self._watcher.seen(self._watcher.snapshot(), roots)
            wanted = Expectation(running=n or 1)
            expected = f"{group.name}: {n or 'some'} running, to be finished"
            raise failure(
                expected, f"{group.name}: {wanted.observed(seen)}", miss, wanted.details(seen)
            )

    def delete(self, group: Group) -> None:
        """Remove the group's workloads, and wait until their pods are gone."""
        found = [obj for ref in _checked(group).roots if (obj := self._kube.get(ref))]
        remove_workloads(self._kube, found)
        self._watcher.forget(found)

    def nodes(
        self,
        where: Mapping[str, str] | None = None,
        *,
        count: int | None = None,
        labels: Mapping[str, str | None] | None = None,
        resources: Mapping[str, int | str | None] | None = None,
        conditions: Mapping[str, bool] | None = None,
    ) -> list[str]:
        """Edit the first `count` fake nodes that carry the labels `where`, and return their names.

        A value of None removes a label or a resource. Every edit is undone afterwards.
        """
        if FAKE_NODES not in self._steps.features:
            raise Unsuited("it edits nodes, and gpulab edits only the nodes that it made")
        selector = {FAKE_GPUS: "true", **(where or {})}
        found = [node for node in self._kube.items(NODE) if matches(node, selector)]
        if len(found) < (count or 1):
            raise InputError(f"{len(found)} fake nodes carry {dict(where or {})}: too few to edit")
        found = sorted(found, key=lambda node: natural(name(node)))[:count]
        try:
            node_edits.edit(
                self._kube, self._journal, found, labels or {}, resources or {}, conditions or {}
            )
        except ApiError as error:
            if error.code >= 500:
                raise
            raise InputError(f"the API server refused this edit: {error}") from None
        return [name(node) for node in found]

    def _read(self, path: str | Path) -> list[Document]:
        control = self._steps.control
        swaps = {Path(old): new for old, new in control.replace.items()} if control else {}
        return read_manifests(self._folder / swaps.get(Path(path), path))

    def _timeout(self, given: float | None) -> float:
        pulling = timeouts.IMAGE_PULL if CONTAINERS in self._steps.features else 0
        return timeouts.EXPECT + pulling if given is None else given

    def _await(
        self, text: str, read: Callable[[Snapshot], Reading], timeout: float | None, hold: float
    ) -> Miss | None:
        for word, seconds in (("timeout", timeout or 0), ("hold", hold)):
            if not isinstance(seconds, int | float) or not seconds >= 0:
                raise InputError(f"{word} is a number of seconds, 0 or more")
        checking, settle = self._steps.checking, self._steps.settle
        if checking and (miss := self._watcher.until(read, self._timeout(timeout), hold, settle)):
            return miss
        self._steps.emit(Expected(text, checking))
        return None


def succeed(kube: Kube, pod: Obj) -> None:
    """End a pod as if its work were done."""
    try:
        kube.patch(Ref.of(pod), {"status": {"phase": "Succeeded"}}, "status")
        # A kubelet stops the containers when it next looks at the pod, which an edit makes it do
        # at once. Left alone, it would first write Running back.
        edit = {"gpulab.dev/finished": pod["metadata"]["resourceVersion"]}
        kube.patch(Ref.of(pod), {"metadata": {"annotations": edit}})
    except ApiError as error:
        if error.code != 404:
            raise


def _checked(group: Group) -> Group:
    if not isinstance(group, Group):
        raise InputError(f"expected a group from lab.submit, not {group!r}")
    return group


def _activity(cluster: Snapshot) -> object:
    """Changes whenever any workload in the lab does. While it changes, nothing has settled."""
    return [(w.name, w.state, len(w.pods), w.at_rest) for w in cluster.derive(workloads)]
