"""One command's turn at a lab: bring it up, lend it to scenarios, and put it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.components import COMPONENTS, component, in_order
from gpulab.components.component import Component
from gpulab.engine import cleanup, consent, outages, room
from gpulab.engine.contents import images_in, kinds_in
from gpulab.engine.definition import Control, Needs
from gpulab.engine.events import Configured, Listener, Note, Provisioning
from gpulab.engine.journal import Journal, journals
from gpulab.engine.lab import Lab
from gpulab.engine.steps import Steps
from gpulab.engine.watcher import Watcher
from gpulab.engine.witness import Witness
from gpulab.kube.client import ApiError, Kube, Unreachable, connect
from gpulab.model.documents import read_document
from gpulab.model.errors import GpulabError, InputError, LabError, Unsuited
from gpulab.model.paths import write_private
from gpulab.model.results import Origins
from gpulab.model.shape import load_shape
from gpulab.model.spec import Choices, LabSpec
from gpulab.model.turns import turn
from gpulab.model.values import fingerprint
from gpulab.provision import health, releases
from gpulab.targets import require, target_for
from gpulab.targets.target import CONTAINERS, FAKE_NODES, SHARED


@dataclass(frozen=True)
class Run:
    lab: Lab
    kube: Kube
    journal: Journal
    watcher: Watcher
    witness: Witness
    #: As the cluster has them.
    components: Sequence[Component]


@contextmanager
def session(lab: LabSpec, emit: Listener, restore: bool = True) -> Iterator[Session]:
    opened = Session(lab, emit)
    with turn(lab.name):
        outages.end_all(opened.target)
        yield opened
        if restore:
            opened.restore()


class Session:
    def __init__(self, lab: LabSpec, emit: Listener) -> None:
        self.lab, self.emit = lab, emit
        self.target = target_for(lab)
        # A file for each component whose values a scenario changed, so that a crash cannot hide it.
        self._overridden = lab.folder / "overridden"
        #: What the runs so far found running.
        self.versions: dict[str, str] = {}
        self.origins = Origins()
        self._altered = False
        self._keeping = False
        # Where only the cluster can count its GPUs: what its nodes offered when last converged.
        self._offered: list[int] | None = None
        # What could not be brought up is not tried again for each later scenario that needs it.
        self._broken: dict[str, GpulabError] = {}

    def fit(self, needs: Needs, folder: Path, control: Control | None = None) -> LabSpec:
        """The lab as a scenario needs it."""
        lab = self.lab
        require(target_for(replace(lab, components=needs.components)), needs.components)
        layers = [needs.values, control.values if control else {}]
        chosen = lab.choices
        for name, override in (pair for layer in layers for pair in layer.items()):
            values = (
                override if isinstance(override, dict) else read_document(folder / override).body
            )
            chosen = chosen.then(Choices(values={name: (values,)}))
        overridden = [name for layer in layers for name in layer]
        for name in overridden:
            if self.target.adopted(component(name)):
                raise Unsuited(f"it reconfigures {name}, which gpulab did not install here")
        wanted = (control and control.shape) or needs.shape
        base = [name for name in lab.components if component(name).offers_gpus]
        if not {FAKE_NODES, SHARED} & self.target.features:  # only a cluster can count its GPUs
            self._mend_gpus(replace(lab, components=tuple(base)))
        shape, by = room.fit(self.target, needs, load_shape(wanted, folder) if wanted else None)
        for name in needs.components if FAKE_NODES in self.target.features else ():
            if component(name).offers_gpus:
                raise Unsuited(f"it needs {name}, and so real GPUs")
        return replace(
            lab,
            components=_ordered([*base, *needs.components, *overridden]),
            shape=shape,
            divisor=by,
            choices=chosen,
            images=images_in(folder) if CONTAINERS in self.target.features else (),
        )

    @contextmanager
    def lend(
        self,
        name: str,
        lab: LabSpec,
        needs: Needs,
        folder: Path,
        steps: Steps,
        keep: bool = False,
        doing: Sequence[str] = (),
    ) -> Iterator[Run]:
        """A lab for one run of a scenario, cleaned afterwards whatever happens.

        `doing` is what consent is asked for, where the folder's manifests do not tell.
        """

        def stale(old: Journal) -> bool:
            return not old.kept or old.scenario == name

        if SHARED in self.target.features:
            kinds = ", ".join(["Namespace", *kinds_in(folder)])
            plan = [*consent.to_remove(filter(stale, journals(lab)))]
            plan += doing or [f"Create the objects of {name}, and remove them afterwards: {kinds}"]
            consent.ask_to_converge(lab, self.target, plan)
        self.clean(stale, lab := self._with_gates(lab))
        # A cluster that was stopped could not say what it had until now.
        if (gated := self._with_gates(lab)) != lab:
            self._converge(lab := gated)
        kube = connect(lab.kubeconfig)
        components = [self.target.adopted(each) or each for each in in_order(lab.components)]
        self._announce(kube, lab, components)
        journal, sound = None, False
        try:
            with Watcher(kube, components, self.target) as watcher:
                self._check_room(watcher, lab, needs)
                journal = Journal.begin(lab, name)
                if lab.divisor > 1:
                    self.emit(Note(f"  To fit, every GPU quantity is divided by {lab.divisor}."))
                witness = Witness(lab, kube, watcher, self.emit)
                try:
                    lent = Lab(kube, journal, watcher, witness, steps, folder, lab.divisor)
                    yield Run(lent, kube, journal, watcher, witness, components)
                except BaseException:  # a failed expectation is a verdict, and does not get here
                    keep = False
                    raise
                finally:
                    # A dead controller explains any outcome, so it outranks them all.
                    watcher.guard.check(cluster := watcher.snapshot())
                    witness.conclude(cluster)
            sound = True
        except InputError:  # the scenario's own mistake: the guard found the lab in order
            sound = True
            raise
        except Unreachable as error:
            keep = False
            raise LabError(self.target.last_words() or str(error)) from None
        finally:
            if journal and keep:
                journal.kept = self._keeping = True
                journal.save()
                self.emit(
                    Note(f"Kept in namespace {journal.namespace}. Remove it with `gpulab clean`.")
                )
            elif journal:
                self._release(journal, lab, sound)

    def clean(self, doomed: Callable[[Journal], bool], lab: LabSpec | None = None) -> list[Journal]:
        """Bring the lab up, and remove these earlier runs. Their controllers come back first."""
        lab = lab or replace(self.lab, components=())
        found = [journal for journal in journals(lab) if doomed(journal)]
        self._converge(lab, also=(name for journal in found for name in journal.components))
        for journal in found:
            cleanup.clean(connect(lab.kubeconfig), journal)
        return found

    def restore(self) -> None:
        """Put back the values and the shape that scenarios changed."""
        if self._altered and not self._keeping:
            self._converge(replace(self.lab, components=()))

    def _converge(self, lab: LabSpec, also: Iterable[str] = ()) -> None:
        from gpulab.provision.deploy import converge

        base = self.lab.choices.values
        changed = {name for name, layers in lab.choices.values.items() if layers != base.get(name)}
        earlier = {marker.name for marker in self._overridden.glob("[a-z]*")}
        for name in changed:
            write_private(self._overridden / name, "")
        self._altered |= bool(changed) or lab.shape != self.lab.shape
        names = _ordered([*lab.components, *earlier, *also])
        if (key := fingerprint(names, lab.choices, lab.shape)) in self._broken:
            raise self._broken[key]
        try:
            converge(replace(lab, components=names), lambda change: self.emit(Provisioning(change)))
        except GpulabError as error:
            self._broken[key] = error
            raise
        for name in earlier - changed:
            (self._overridden / name).unlink()
        self._altered = bool(changed) or lab.shape != self.lab.shape

    def _mend_gpus(self, lab: LabSpec) -> None:
        """Converge, unless the nodes still offer what they did after the last time."""
        with suppress(LabError):
            if self._offered is not None and room.offered(lab) == self._offered:
                return
        self._converge(lab)
        self._offered = room.offered(lab)

    def _with_gates(self, lab: LabSpec) -> LabSpec:
        """Add the components that the lab has, and that no pod gets past."""
        if SHARED in self.target.features:
            return lab
        others = (each for each in COMPONENTS.values() if each.name not in lab.components)
        gates = installed(lab, [each for each in others if each.gates_every_pod])
        return replace(lab, components=_ordered([*lab.components, *gates]))

    def _announce(self, kube: Kube, lab: LabSpec, components: Sequence[Component]) -> None:
        versions = {"kubernetes": kube.version().removeprefix("v")}
        versions |= {each.name: health.version(kube, each) for each in components}
        self.versions.update(versions)
        origins = target_for(lab).origins()
        self.origins.sources.update(origins.sources)
        self.origins.images.update(origins.images)
        ours = (each for each in components if each is component(each.name))  # as none adopted is
        values = {each.name: each.values(lab) for each in ours}
        self.emit(Configured(versions, values, origins.images, origins.sources))

    def _check_room(self, watcher: Watcher, lab: LabSpec, needs: Needs) -> None:
        cluster, needed = watcher.snapshot(), needs.gpus and needs.gpus // lab.divisor
        if FAKE_NODES in self.target.features:
            room.check_nodes(cluster, lab.shape)
            needed = lab.shape.gpus if needed is None else needed
        kept = {journal.namespace: journal.scenario for journal in journals(lab)}
        room.check_free(cluster, needed or 0, kept)

    def _release(self, journal: Journal, lab: LabSpec, sound: bool) -> None:
        """Clean up after a run. Finalizers need their controllers, so mend a lab that broke."""
        try:
            if not sound:
                self._converge(replace(lab, images=()))
            cleanup.clean(connect(lab.kubeconfig), journal)
        except LabError as error:
            raise LabError(f"clean-up failed; `gpulab clean` tries again: {error}") from None


def installed(lab: LabSpec, components: Sequence[Component]) -> list[str]:
    """The names of those that gpulab has installed in the lab; none if it does not answer."""
    with suppress(Unreachable, ApiError):
        if components and not (kube := connect(lab.kubeconfig)).obstacle():
            return [each.name for each in components if releases.read_receipt(kube, each)]
    return []


def _ordered(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(component.name for component in in_order(names))
