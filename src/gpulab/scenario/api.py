"""The Lab API: everything that a scenario can do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TypeVar, cast

from gpulab.components import CATALOG
from gpulab.documents import Document, Obj
from gpulab.kube.client import UnknownKind
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import POD, Kind, Ref, namespace
from gpulab.observe.picture import natural
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Queue
from gpulab.observe.workloads import State
from gpulab.runner import faults, kubectl, tolerations
from gpulab.runner.cleanup import remove_workloads
from gpulab.runner.faults import Drained
from gpulab.runner.manifests import errors_located_in, read_manifests, refusal_of
from gpulab.runner.results import Question
from gpulab.runner.session import Run
from gpulab.runner.watcher import Miss, Reading
from gpulab.runner.writer import Writer, base_name, succeed
from gpulab.scenario import arguments, clock
from gpulab.scenario.expectation import Expectation, failure
from gpulab.scenario.nodes import LabNodes
from gpulab.scenario.steps import Read, Steps, Waits, activity
from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.support.text import some

T = TypeVar("T")
#: What `settle` checks, and what it says where it has no verdict.
NO_LOOP, UNDECIDED = "there is no preemption loop", "no scheduler has placed or refused"


@dataclass(frozen=True)
class Group:
    """Workloads that were submitted together. `a + b` is a group of both."""

    name: str
    roots: tuple[Ref, ...]

    def __add__(self, other: Group) -> Group:
        names = dict.fromkeys((self.name, other.name))
        return Group(" + ".join(names), self.roots + other.roots)


class Lab:
    """A running lab, as one scenario sees it. Paths are relative to the scenario's folder."""

    def __init__(self, run: Run, steps: Steps, folder: Path) -> None:
        self._kube, self._journal, self._watcher = run.kube, run.journal, run.watcher
        self._recorder, self._steps, self._folder = run.recorder, steps, folder
        self._waits, self._kept = Waits(run, steps, self), run.kept
        self._nodes = LabNodes(run, steps)
        self._writer = Writer(run.kube, run.journal, run.watcher.levels, run.divisor)
        self._writer.open()
        #: The fresh namespace of objects that name none.
        self.namespace = run.journal.namespace
        self.kubeconfig = run.kube.kubeconfig
        #: What every GPU quantity in the manifests is divided by: 1, unless the scenario scales.
        self.divisor = run.divisor
        #: For gpulab's own helpers, such as `fractions.rehearsal`. Not part of the Lab API.
        self.run = run

    def ask(self, question: str, choices: Sequence[str] = (), answer: str | None = None) -> None:
        """Put a question that the next step answers. `run --step` and the HTML page show it.

        + question: its text
        + choices: answers to pick from. `run --step` takes the student's, and keeps the score
        + answer: the choice that the step's expectations bear out

        >>> lab.ask("How many of the four jobs will run?", ["2", "3", "4"], answer="2")
        """
        arguments.check_choices(choices, answer)
        self._steps.emit(Question(str(question), tuple(choices), answer))

    @contextmanager
    def step(self, title: str, needs: str | None = None) -> Iterator[None]:
        """Open a titled part of the scenario. Steps cannot be nested.

        + title: what the step shows
        + needs: "containers" if only real containers can show it. On a target that runs none, its
          actions are carried out and its expectations are reported as not checked

        >>> with lab.step("Two jobs fit the quota"):
        ...     lab.expect(jobs, running=2)
        """
        with self._steps.step(title, needs):
            yield
            self._recorder.show(title)

    def plot(self) -> AbstractContextManager[None]:
        """Sample each queue's GPUs while this block waits on expectations, then plot them.

        >>> with lab.plot():
        ...     lab.expect(large, running=1, timeout=90)
        """
        return self._recorder.plotting()

    def vary(self, name: str, value: T) -> T:
        """Return a value, or the one that a running control has for this name in its `vary`.

        + name: its key in the control's `vary`
        + value: the scenario's own

        >>> lab.nodes(count=1, labels={"example.com/driver": lab.vary("driver", "old")})
        """
        arguments.check_text("a varied value's name", name)
        self._steps.varied.add(name)
        control = self._steps.control
        return cast(T, control.vary.get(name, value)) if control else value

    def apply(self, path: str | Path) -> None:
        """Create or update the objects in a file. Objects that no scenario made are never touched.

        + path: a YAML or JSON file, or a kustomization folder

        >>> lab.apply("manifests/queues.yaml")
        """
        for applied in [self._writer.apply(document) for document in self._read(path)]:
            if self._watcher.snapshot().has_read(Kind.of(applied)):
                self._watcher.note_write(applied)
        self._watcher.await_writes()  # so that `objects` shows them

    def submit(self, path: str | Path, copies: int | None = None) -> Group:
        """Create the workloads in a file, and return them. Its other objects are applied once.

        + path: a YAML or JSON file, or a kustomization folder
        + copies: how many times to create each, as NAME-1, NAME-2 and so on

        >>> jobs = lab.submit("manifests/job.yaml", copies=4)
        """
        arguments.check_count("copies", copies)
        documents = self._read(path)
        roots = [document for document in documents if Kind.of(document.body) in CATALOG.kinds]
        if not roots:
            known = ", ".join(map(str, CATALOG.kinds))
            message = (
                "this file has no workload to submit; use lab.apply for other objects. "
                f"The kinds of workload are: {known}"
            )
            raise documents[0].error(message, "kind")
        for document in documents:
            if Kind.of(document.body) not in CATALOG.kinds:
                self._writer.apply(document)
        created = self._writer.create(roots, copies)
        self._watcher.catch_up(created, present=True)  # or a new one could look deleted
        group = Group(base_name(roots[0]), tuple(map(Ref.of, created)))
        self._watcher.group(set(group.roots))  # from now on, its evictions are remembered
        return group

    def expect(
        self,
        group: Group,
        *,
        running: int | None = None,
        pending: int | None = None,
        because: str | None = None,
        partial: int | None = None,
        finished: int | None = None,
        failed: int | None = None,
        pods: int | None = None,
        ready: int | None = None,
        within: str | None = None,
        evicted: int | None = None,
        evicted_because: str | None = None,
        timeout: float | None = None,
        hold: float = timeouts.HOLD,
    ) -> None:
        """Wait until a group has exactly these counts, and then for them to hold.

        + group: what `submit` returned
        + running: workloads with every pod Running
        + pending: workloads that their scheduler has refused, with no pod running
        + because: why every pending one waits, and with `partial` every partial one: a family such
          as "quota", or a reason such as "quota-in-use"
        + partial: workloads with some pods Running, and the rest refused
        + finished: workloads that have ended
        + failed: finished workloads that did not succeed
        + pods: Running pods, in the whole group
        + ready: Running pods that are Ready
        + within: "node", "rack" or "block": each running workload is inside one
        + evicted: workloads that were evicted at any time in this run
        + evicted_because: a reason that every eviction had, such as "preemption"
        + timeout: seconds to reach the counts: 30, or 120 where pods pull images
        + hold: seconds for which they must then last

        >>> lab.expect(jobs, running=2, pending=2, because="quota")
        """
        with self._steps.recording_errors():
            wanted = Expectation(
                running=running,
                pending=pending,
                because=because,
                partial=partial,
                finished=finished,
                failed=failed,
                pods=pods,
                ready=ready,
                within=within,
                evicted=evicted,
                evicted_because=evicted_because,
            )
            roots = set(_require_group(group).roots)

            def read(cluster: Snapshot) -> Reading:
                state = self._watcher.group(roots, cluster)
                progress = wanted.observed(state), activity(cluster)
                return Reading(wanted.holds(state), progress, state.is_steady and state.whole)

            if miss := self._await(f"{group.name}: {wanted}", read, timeout, hold, roots, wanted):
                state = self._watcher.group(roots)
                kind = next((workload.status_kind for workload in state.workloads), POD)
                space = group.roots[0].namespace if group.roots else self.namespace
                rows = [*wanted.details(state), *self._kubectl_hint(space, kind)]
                observed = f"{group.name}: {wanted.observed(state)}"
                raise failure(f"{group.name}: {wanted}", observed, miss, rows)

    def check(
        self,
        description: str,
        predicate: Callable[[], object] | Callable[[Lab], object],
        *,
        timeout: float | None = None,
        hold: float = timeouts.HOLD,
    ) -> None:
        """Wait until a predicate is true, and then for it to hold.

        + description: what the predicate shows, for the report
        + predicate: takes nothing or the lab, and reads it through `objects` and `pods`
        + timeout, hold: as for `expect`

        >>> lab.check("one node has them all", lambda: len(nodes_of(lab.pods(jobs))) == 1)
        """
        with self._steps.recording_errors():
            arguments.check_text("a check's description", description)
            is_true = self._waits.predicate(predicate)

            def read(cluster: Snapshot) -> Reading:
                return Reading(is_true(), activity(cluster), self._waits.is_steady(cluster))

            if miss := self._await(description, read, timeout, hold):
                rows = self._kubectl_hint(self.namespace, POD)
                raise failure(description, "predicate returned False", miss, rows)

    def refused(
        self, path: str | Path, saying: str | None = None, *, timeout: float | None = None
    ) -> None:
        """Wait until the API server or a webhook refuses each object in a file, in a dry run.

        + path: a YAML or JSON file, or a kustomization folder. An object that exists is updated
        + saying: text that each refusal must contain
        + timeout: as for `expect`. A new policy or quota takes a moment to apply

        >>> lab.refused("manifests/four.yaml", saying="immutable")
        """
        with self._steps.recording_errors():
            arguments.check_text("saying", "" if saying is None else saying)
            documents = self._read(path)
            wrong: list[tuple[str, str]] = []

            def read(cluster: Snapshot) -> Reading:
                wrong.clear()
                for document in documents:
                    with errors_located_in(document):
                        said = refusal_of(self._kube, self._writer.placed(document))
                    if said is None or (saying or "") not in said:
                        about = f"{document.body['kind']} {base_name(document)}"
                        wrong.append((about, f"refused: {said}" if said else "accepted"))
                progress = len(wrong), activity(cluster)
                return Reading(not wrong, progress, self._waits.is_steady(cluster))

            expected = f"{path}: refused" + (f", saying {saying!r}" if saying else "")
            if miss := self._await(expected, read, timeout, timeouts.HOLD):
                observed = f"{path}: {len(wrong)} of {len(documents)} not refused as expected"
                raise failure(expected, observed, miss, wrong)

    def objects(self, api_version: str, kind: str) -> list[Obj]:
        """Return the objects of a kind: the cluster-wide ones, or those in this run's namespaces.

        + api_version, kind: as in a manifest

        >>> claims = lab.objects("resource.k8s.io/v1", "ResourceClaim")
        """
        arguments.check_text("api_version", api_version)
        arguments.check_text("kind", kind)
        spaces = {None, self.namespace, *(ref.namespace for ref in self._journal.objects)}
        try:
            found = self._watcher.objects(Kind(api_version, kind))
        except UnknownKind as error:
            raise InputError(str(error)) from None
        return [obj for obj in found if namespace(obj) in spaces]

    def pods(self, group: Group) -> list[Obj]:
        """Return a group's Running pods.

        + group: what `submit` returned

        >>> nodes = {pod["spec"]["nodeName"] for pod in lab.pods(jobs)}
        """
        state = self._watcher.group(set(_require_group(group).roots))
        return [pod for workload in state.workloads for pod in workload.pods]

    def queues(self) -> list[Queue]:
        """Return every scheduler's queues, each with its `name`, and `quota` and `used` in GPUs.

        >>> lab.check("no GPU is promised twice", lambda: sum(q.quota for q in lab.queues()) <= 64)
        """
        cluster = self._watcher.snapshot()
        return [queue for observer in CATALOG.observers for queue in observer.queues(cluster)]

    def finish(self, group: Group, n: int | None = None) -> None:
        """Complete running workloads, as if their work had ended.

        + group: what `submit` returned
        + n: how many, the first by name; by default, all that run

        >>> lab.finish(jobs, 1)
        """
        roots = set(_require_group(group).roots)
        if endless := [ref for ref in roots if not CATALOG.kinds[ref.kind].completes]:
            raise InputError(f"a {endless[0].kind.name} never finishes; use lab.delete")
        arguments.check_count("n", n)
        chosen: list[str] = []

        def read(cluster: Snapshot) -> Reading:
            state = self._watcher.group(roots, cluster)
            running = [workload.name for workload in state.having(State.RUNNING)]
            if not chosen and (len(running) >= n if n else state.is_steady):
                chosen.extend(sorted(running, key=natural)[:n])
            ending = (workload for workload in state.workloads if workload.name in chosen)
            left = [w for w in ending if w.pods or w.state is not State.FINISHED]
            # Repeated, since a Job may have more completions than it has pods at a time.
            for pod in (pod for workload in left for pod in workload.pods):
                succeed(self._kube, pod)
            done = bool(chosen) and not left
            return Reading(done, activity(cluster), state.is_steady and state.whole and not chosen)

        with self._steps.recording_errors():
            if miss := self._waits.until(read, None, 0, roots):
                state = self._watcher.group(roots)
                wanted = Expectation(running=n or 1)
                expected = f"{group.name}: {n or 'some'} running, to be finished"
                observed = f"{group.name}: {wanted.observed(state)}"
                raise failure(expected, observed, miss, wanted.details(state))

    def delete(self, group: Group) -> None:
        """Remove a group's workloads, and wait until their pods are gone.

        + group: what `submit` returned

        >>> lab.delete(jobs)
        """
        found = list(filter(None, concurrently(self._kube.get, _require_group(group).roots)))
        self._watcher.groups.note_deleted(group.roots)
        remove_workloads(self._kube, found)
        self._watcher.catch_up(found, present=False)

    def advance(self, duration: str, *, step: str | None = None, or_wait: bool = False) -> None:
        """Let time pass for every controller, so that their timers fire in order.

        Where the lab's clock cannot be moved, the scenario is skipped.

        + duration: such as "90s", "5m", "3h" or "2d"
        + step: the most that the clock moves at once. Timers within one step fire together
        + or_wait: where the clock cannot be moved, wait that long instead

        >>> lab.advance("3h")
        """
        with self._steps.recording_errors():
            seconds = arguments.duration("the time to advance", duration)
            longest = inf if step is None else arguments.duration("step", step)
            clock.advance(self.run, seconds, longest, or_wait=or_wait)

    def settle(self) -> None:
        """Wait until the schedulers have nothing left to decide. A preemption loop fails the step.

        Where the lab's clock can be moved, the pauses before a job's next try are skipped.

        >>> lab.settle()
        """
        with self._steps.recording_errors():
            loop = (idle := clock.settle(self.run)).loop
            if idle.undecided and not loop:
                raise LabError(f"{UNDECIDED} {some(idle.undecided)}")
        said = f"{NO_LOOP}, but {some(loop)} keep being evicted" if loop else NO_LOOP
        self.check(said, lambda: not loop, timeout=0 if loop else None, hold=0)

    def nodes(
        self,
        where: Mapping[str, str] | None = None,
        *,
        count: int | None = None,
        labels: Mapping[str, str | None] | None = None,
        resources: Mapping[str, int | str | None] | None = None,
        conditions: Mapping[str, bool] | None = None,
        taints: Sequence[Mapping[str, str | None]] | None = None,
    ) -> list[str]:
        """Edit fake nodes until the run ends, and return their names.

        + where: labels that the nodes must have
        + count: how many, the first by name; by default, all
        + labels: labels to set, or None to remove one
        + resources: amounts to offer, or None to remove a resource
        + conditions: node conditions to set
        + taints: taints to add, as in a Node. An effect of None removes those of that key

        >>> lab.nodes({"gpulab.dev/rack": "rack-1"}, count=1, conditions={"Ready": False})
        """
        self._waits.note_change()
        return self._nodes.edit(where, count, labels, resources, conditions, taints)

    def fail(self, where: Mapping[str, str] | None = None, count: int | None = 1) -> list[str]:
        """Make fake nodes die, wait until their pods have gone, and return their names.

        + where: labels that the nodes must have
        + count: how many, the first by name that have not failed yet; None for all

        >>> lab.fail({"gpulab.dev/rack": "rack-1"}, count=2)
        """
        return self._nodes.fail(where, count)

    def drain(
        self,
        where: Mapping[str, str] | None = None,
        count: int | None = 1,
        *,
        timeout: float = timeouts.DELETE,
    ) -> Drained:
        """Cordon fake nodes, and evict what disruption budgets allow.

        The result has the `nodes`, the `evicted` pods, and for each `blocked` pod the refusal.

        + where, count: as for `fail`
        + timeout: seconds for pods to stop, and for their replacements to free up a budget

        >>> assert not lab.drain({"kubernetes.io/hostname": "node-1"}).blocked
        """
        return self._nodes.drain(where, count, timeout)

    def restore(self) -> list[str]:
        """Bring back every node that this run failed or drained, and return their names.

        >>> lab.restore()
        """
        self._waits.note_change()
        return faults.restore(self._kube, self._journal)

    def kubectl(self, *words: str | Path) -> str:
        """Run kubectl in the scenario's folder and namespace, and return what it printed.

        What it makes or changes outside this run's own objects and namespaces is not undone.

        + words: its arguments, one each

        >>> lab.kubectl("patch", "job", "train", "-p", '{"spec": {"suspend": true}}')
        """
        if not words:
            raise InputError('kubectl needs arguments: lab.kubectl("get", "pods")')
        for word in words:
            arguments.check_path("each argument of kubectl", word)
        self._waits.note_change()
        return kubectl.call(self.run.spec, self._kube, words, self.namespace, self._folder)

    def _read(self, path: str | Path) -> list[Document]:
        arguments.check_path("a path", path)
        self._waits.note_change()
        return tolerations.added(
            read_manifests(self._control_file(self._folder / path)), self.run.spec
        )

    def _control_file(self, file: Path) -> Path:
        """The file, or the one that a running control or a student has in its place."""
        control = self._steps.control
        if control is None:
            return (self._steps.edited or {}).get(file.resolve(), file)
        for old, new in control.replace.items():
            if (self._folder / old).resolve() == file.resolve():
                self._steps.replaced.add(file.resolve())
                return self._folder / new
        return file

    def _kubectl_hint(self, space: str | None, kind: Kind) -> list[tuple[str, str]]:
        """A row with a kubectl command, if the run is kept and so has objects to show."""
        return [("look", kubectl.look(self._kube, space, kind))] if self._kept else []

    def _await(
        self,
        text: str,
        read: Read,
        timeout: float | None,
        hold: float,
        roots: set[Ref] | None = None,
        wanted: Expectation | None = None,
    ) -> Miss | None:
        arguments.check_seconds("timeout", 0 if timeout is None else timeout)
        arguments.check_seconds("hold", hold)
        if self._steps.checking and (miss := self._waits.until(read, timeout, hold, roots, wanted)):
            return miss
        self._steps.expected(text)
        return None


def _require_group(group: Group) -> Group:
    if not isinstance(group, Group):
        raise InputError(f"expected a group from lab.submit, not {group!r}")
    return group
