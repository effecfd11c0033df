"""One command's use of a lab: converge it for each run, clean up, and restore its settings."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS, component, in_order
from gpulab.documents import read_document
from gpulab.hardware.shape import load_shape
from gpulab.kube.client import ApiError, Kube, Unreachable, connect
from gpulab.kube.objects import NODE, POD
from gpulab.observe.snapshot import Snapshot
from gpulab.provision import health, releases
from gpulab.runner import capacity, cleanup, consent, durations, node_edits, tolerations
from gpulab.runner.failures import FailureSaver
from gpulab.runner.journal import Journal, journals
from gpulab.runner.manifests import calls_kubectl, images_in, kinds_in
from gpulab.runner.needs import Needs, Values
from gpulab.runner.recorder import Recorder
from gpulab.runner.results import Configured, Listener, Note, Provisioning
from gpulab.runner.watcher import Watcher
from gpulab.runner.writer import succeed
from gpulab.spec.lab import Approve, Choices, ConvergeRequest, LabSpec, refuse
from gpulab.spec.state import lab_lock
from gpulab.spec.values import fingerprint
from gpulab.support.errors import GpulabError, InputError, LabError, NotApplicable
from gpulab.support.paths import write_private
from gpulab.targets import require, target_for
from gpulab.targets.target import CONTAINERS, FAKE_NODES, SHARED, Origins, Target

#: The name of every attempt at an exercise. It is kept only until the next run of any kind.
ATTEMPT = "exercise attempt"


@dataclass(frozen=True)
class RunPlan:
    name: str
    #: The lab as this run needs it.
    spec: LabSpec
    needs: Needs
    #: What every GPU quantity is divided by, to fit the lab.
    divisor: int
    images: tuple[str, ...]
    #: What it will do, for the owner of a shared cluster to approve.
    actions: Sequence[str]
    saver: FailureSaver


@dataclass(frozen=True)
class Run:
    kube: Kube
    journal: Journal
    watcher: Watcher
    recorder: Recorder
    #: As the cluster has them.
    components: Sequence[Component]
    divisor: int
    #: The lab as the run began.
    spec: LabSpec
    #: Converges the lab with other pins or values, until the run ends.
    reconfigure: Callable[[Choices], None]
    #: The run's objects stay when it ends.
    kept: bool
    target: Target


@contextmanager
def open_session(
    spec: LabSpec, emit: Listener, approve: Approve = refuse, restore: bool = True
) -> Iterator[Session]:
    """Hold the lab's lock. `restore` puts its values and shape back at the end."""
    session = Session(spec, emit, approve)
    with lab_lock(spec.name):
        cleanup.end_outages(session.target)
        node_edits.undo_interrupted(spec)
        yield session
        if restore:
            session.restore()


class Session:
    def __init__(self, spec: LabSpec, emit: Listener, approve: Approve) -> None:
        self.spec, self.emit, self._approve = spec, emit, approve
        self.target = target_for(spec)
        # A file for each component that a scenario reconfigured, so that a crash cannot hide it.
        self._overridden = spec.folder / "overridden"
        #: What the runs so far found running.
        self.versions: dict[str, str] = {}
        self.origins = Origins()
        self._altered = False
        self._keeping = False
        # Where only the cluster can count its GPUs: what its nodes offered when last converged.
        self._offered: list[int] | None = None
        # What could not be brought up is not tried again for each later scenario that needs it.
        self._broken: dict[str, GpulabError] = {}

    def plan(self, name: str, folder: Path, needs: Needs, more: Values | None = None) -> RunPlan:
        """Fit the lab to a run, or raise `NotApplicable`. `more` lies over the needed values."""
        spec, features = self.spec, self.target.features
        if needs.clock and not self.target.clock:
            raise without_clock(self.target)
        require(target_for(replace(spec, components=tuple(needs.components))), needs.components)
        overrides, choices = [*needs.values.items(), *(more or {}).items()], spec.choices
        for owner, given in overrides:
            values = given if isinstance(given, dict) else read_document(folder / given).body
            capacity.check_sharing(self.target, component(owner), values)
            choices = choices.then(Choices(values={owner: (values,)}))
        choices = choices.then(Choices(pins=needs.pins))
        for owner in (*dict(overrides), *needs.pins):
            if self.target.adopted(component(owner)):
                raise NotApplicable(f"it reconfigures {owner}, which gpulab did not install here")
        if custom := next(filter(spec.choices.is_custom, needs.pins), None):
            raise NotApplicable(f"it picks {custom}'s version, and this lab runs a custom one")
        gpu_stack = [listed for listed in spec.components if component(listed).offers_gpus]
        if not {FAKE_NODES, SHARED} & features:  # only a cluster can count its GPUs
            self._converge_gpus(replace(spec, components=tuple(gpu_stack)))
        wanted = load_shape(needs.shape, folder) if needs.shape else None
        shape, divisor = capacity.shape_for(self.target, needs, wanted)
        for needed in needs.components:
            if FAKE_NODES in features and component(needed).offers_gpus:
                raise NotApplicable(f"it needs {needed}, and so real GPUs")
        components = _ordered([*gpu_stack, *needs.components, *dict(overrides)])
        fitted = replace(spec, components=components, shape=shape, choices=choices)
        images = images_in(folder) if CONTAINERS in features else ()
        kinds = ", ".join(["Namespace", *kinds_in(folder)]) if SHARED in features else ""
        actions = [f"Create the objects of {name}, and remove them afterwards: {kinds}"]
        if SHARED in features and calls_kubectl(folder):
            actions.append(f"Run the kubectl commands of {name}, whose changes may stay")
        saver = FailureSaver(name, fitted, features, in_order(components))
        return RunPlan(name, fitted, needs, divisor, images, actions, saver)

    @contextmanager
    def start_run(self, plan: RunPlan, keep: bool = False) -> Iterator[Run]:
        """Converge the lab and watch it. Afterwards clean up, whatever happens, unless `keep`."""
        saver = plan.saver
        with saver.on_error():
            spec = self._prepare(plan)
        kube = connect(spec.kubeconfig)
        components = [self.target.adopted(found) or found for found in in_order(spec.components)]
        self._announce(kube, spec, components)
        journal, healthy, saver.components = None, False, components
        try:
            with Watcher(kube, components, self.target) as watcher:
                self._check_capacity(watcher.snapshot(), plan)
                journal = saver.journal = Journal.begin(spec, plan.name)
                if plan.divisor > 1:
                    self.emit(Note(f"  To fit, every GPU quantity is divided by {plan.divisor}."))
                recorder = Recorder(spec, kube, watcher, self.emit)
                if self.target.features & {FAKE_NODES, CONTAINERS} != {FAKE_NODES}:
                    watcher.listeners.append(partial(_end_overdue_pods, kube, journal))

                def reconfigure(choices: Choices) -> None:
                    nonlocal spec
                    spec = replace(spec, choices=spec.choices.then(choices))
                    with watcher.upgrading():
                        self._converge(spec)
                        self._announce(kube, spec, components)

                try:
                    yield Run(
                        kube,
                        journal,
                        watcher,
                        recorder,
                        components,
                        plan.divisor,
                        spec,
                        reconfigure,
                        kept=keep,
                        target=self.target,
                    )
                except BaseException:  # a failed expectation is a verdict, and does not get here
                    keep = False
                    raise
                finally:
                    # A dead controller explains any outcome, so its error replaces them all.
                    watcher.monitor.check(cluster := watcher.snapshot())
                    recorder.conclude(cluster)
            healthy = True
        except InputError:  # the scenario's own mistake: the monitor found the lab in order
            healthy = True
            raise
        except Unreachable as error:
            keep = False
            saver.save(why := self.target.failure_reason() or str(error))
            raise LabError(why) from None
        except GpulabError as error:
            saver.save(str(error))
            raise
        finally:
            if journal and keep:
                journal.kept = self._keeping = True
                journal.save()
                self.emit(
                    Note(f"Kept in namespace {journal.namespace}. Remove it with `gpulab clean`.")
                )
            elif journal:
                with saver.on_error():
                    self._clean_up(journal, spec, healthy)

    def clean(self, runs: Sequence[Journal]) -> None:
        """Remove these earlier runs, once the controllers that they need are up."""
        needed = tuple(name for run in runs for name in run.components)
        request = ConvergeRequest(replace(self.spec, components=needed), self._approve)
        consent.ask_to_converge(request, self.target, consent.to_remove(runs))
        self._converge(request.spec)
        for run in runs:
            cleanup.clean(connect(self.spec.kubeconfig), run)

    def restore(self) -> None:
        """Put back the values and the shape that scenarios changed."""
        if self._altered and not self._keeping:
            self._converge(replace(self.spec, components=()))

    def _prepare(self, plan: RunPlan) -> LabSpec:
        """Converge, and remove what interrupted runs left. Returns the lab as the run has it."""
        replaced = (plan.name, ATTEMPT)
        stale = [run for run in journals(self.spec) if not run.kept or run.scenario in replaced]
        request = ConvergeRequest(plan.spec, self._approve, plan.images)
        consent.ask_to_converge(request, self.target, [*consent.to_remove(stale), *plan.actions])
        spec = self._with_gates(plan.spec)
        self._converge(spec, plan.images, also=(name for run in stale for name in run.components))
        for run in stale:
            cleanup.clean(connect(spec.kubeconfig), run)
        # A cluster that was stopped could not say what it had until now.
        if (gated := self._with_gates(spec)) != spec:
            self._converge(gated)
        return gated

    def _converge(
        self, spec: LabSpec, images: tuple[str, ...] = (), also: Iterable[str] = ()
    ) -> None:
        from gpulab.provision.converge import converge

        base = self.spec.choices.values
        changed = {name for name, layers in spec.choices.values.items() if layers != base.get(name)}
        changed |= {name for name in spec.choices.pins if spec.pin(name) != self.spec.pin(name)}
        earlier = {file.name for file in self._overridden.glob("[a-z]*")}
        for name in changed:
            write_private(self._overridden / name, "")
        self._altered |= bool(changed) or spec.shape != self.spec.shape
        names = _ordered([*spec.components, *earlier, *also])
        if (key := fingerprint(names, spec.choices, spec.shape)) in self._broken:
            raise self._broken[key]
        try:
            request = ConvergeRequest(replace(spec, components=names), self._approve, images)
            converge(request, lambda change: self.emit(Provisioning(change)))
        except GpulabError as error:
            self._broken[key] = error
            raise
        for name in earlier - changed:
            (self._overridden / name).unlink()
        self._altered = bool(changed) or spec.shape != self.spec.shape

    def _converge_gpus(self, spec: LabSpec) -> None:
        """Converge, unless the nodes still offer what they did after the last time."""
        with suppress(LabError):
            if self._offered is not None and capacity.offered(spec) == self._offered:
                return
        self._converge(spec)
        self._offered = capacity.offered(spec)

    def _with_gates(self, spec: LabSpec) -> LabSpec:
        """Add the components that the lab has, and whose webhooks see every pod."""
        if SHARED in self.target.features:
            return spec
        others = (other for other in COMPONENTS.values() if other.name not in spec.components)
        gates = installed(spec, [other for other in others if other.gates_every_pod])
        return replace(spec, components=_ordered([*spec.components, *gates]))

    def _announce(self, kube: Kube, spec: LabSpec, components: Sequence[Component]) -> None:
        versions = {"kubernetes": kube.version().removeprefix("v")}
        versions |= {found.name: health.version(kube, found) for found in components}
        self.versions.update(versions)
        origins = target_for(spec).origins()
        self.origins.sources.update(origins.sources)
        self.origins.images.update(origins.images)
        values = {found.name: found.values(spec) for found in components if not found.adopted}
        self.emit(Configured(versions, values, origins.images, origins.sources))

    def _check_capacity(self, cluster: Snapshot, plan: RunPlan) -> None:
        runs = journals(self.spec)
        kept = {run.namespace: run.scenario for run in runs}
        if FAKE_NODES in self.target.features:
            for run in (run for run in runs if run.node_edits):
                _check_edited_nodes(cluster, plan.spec, run)
            capacity.check_lab(cluster, plan.spec, plan.needs, plan.divisor, kept)
        else:
            needed = (plan.needs.gpus or 0) // plan.divisor
            tolerations.check_nodes(cluster.all(NODE), self.spec, needed)
            capacity.check_free(cluster, needed, kept)

    def _clean_up(self, journal: Journal, spec: LabSpec, healthy: bool) -> None:
        """Finalizers need their controllers, so a lab that broke is repaired first."""
        earlier = sys.exception()  # what ended the run, which must not be lost
        try:
            if not healthy:
                self._converge(spec)
            cleanup.clean(connect(spec.kubeconfig), journal)
        except LabError as error:
            failed = f"clean-up failed; `gpulab clean` tries again: {error}"
            is_known = isinstance(earlier, GpulabError)
            raise LabError(f"{earlier}\nThen {failed}" if is_known else failed) from None


def without_clock(target: Target) -> NotApplicable:
    why = target.fixed_clock_reason()
    return NotApplicable(f"it calls lab.advance, and this lab's clock cannot be moved: {why}")


def installed(spec: LabSpec, components: Sequence[Component]) -> list[str]:
    """Which of these components gpulab has installed in the lab; none if the lab is down."""
    with suppress(Unreachable, ApiError):
        if components and not (kube := connect(spec.kubeconfig)).not_ready_reason():
            return [found.name for found in components if releases.read_state(kube, found)]
    return []


def _check_edited_nodes(cluster: Snapshot, spec: LabSpec, kept: Journal) -> None:
    """Where a kept run has edited nodes, the fix is to clean it."""
    try:
        capacity.check_nodes(cluster, spec)
    except LabError as error:
        problem, name = str(error).partition("; run `")[0], kept.scenario
        fix = f"the kept run of {name} edited nodes, so run `gpulab clean {name}`"
        raise LabError(f"{problem}; {fix}") from None


def _end_overdue_pods(kube: Kube, journal: Journal, cluster: Snapshot) -> None:
    """Do for the run's own pods what KWOK does on a `local` lab."""
    if durations.overdue(cluster.all(POD), now := time.time()):
        roots = set(journal.objects)
        ours = (
            pod for each in CATALOG.workloads(cluster) if each.root in roots for pod in each.pods
        )
        for pod in durations.overdue(ours, now):
            succeed(kube, pod)


def _ordered(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(component.name for component in in_order(names))
