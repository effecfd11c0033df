"""Reading a run's objects and events, and the controllers' logs, from a lab that may be broken."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.documents import Obj, dig
from gpulab.kube.client import ApiError, Kube, connect, with_kind
from gpulab.kube.objects import (
    EVENT,
    NAMESPACE,
    POD,
    SECRET,
    Kind,
    Ref,
    labels,
    name,
    namespace,
    uid,
)
from gpulab.kube.owners import dependents
from gpulab.observe.controllers import pods_of
from gpulab.runner.cleanup import RUN_LABEL
from gpulab.runner.journal import Journal
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.targets.target import CONTAINERS, SHARED

#: The most that is read of a log, from its end.
_LOG_BYTES, _LOG_LINES = 2**20, 5000
#: After this many seconds no further request is sent, so that the verdict is not kept waiting.
_TIME_LIMIT = timeouts.REQUEST


@dataclass
class FailureData:
    """The objects, events and logs of a failed run. They may hold secrets."""

    #: The run's own objects and what controllers made of them, then the nodes and the queues.
    objects: list[Obj] = field(default_factory=list)
    controller_pods: list[Obj] = field(default_factory=list)
    events: list[Obj] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    #: The run's Secrets. They are read only so that their values can be hidden in the rest.
    secrets: list[Obj] = field(default_factory=list)
    #: What could not be read, and why.
    missing: list[str] = field(default_factory=list)


def collect(
    spec: LabSpec,
    features: Collection[str],
    components: Sequence[Component],
    journal: Journal | None,
) -> FailureData:
    """Read a run's objects, events and logs. What cannot be read is listed in `missing`."""
    found = FailureData()
    try:
        reader = _ClusterReader(connect(spec.kubeconfig), found)
        if journal:
            reader.run_objects(journal)
        reader.nodes_and_queues()
        reader.controller_pods(components)
        reader.events(journal)
        if CONTAINERS in features or SHARED in features:
            reader.pod_logs()
    except (LabError, TimeoutError) as error:
        found.missing.append(f"whatever else the API server had: {error}")
    # The programs that gpulab itself starts log here, and so does kind as it makes a cluster.
    for path in sorted(spec.folder.glob("logs/*.log")):
        with path.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
            found.logs[path.stem] = log.read(_LOG_BYTES).decode(errors="replace")
    return found


class _ClusterReader:
    def __init__(self, kube: Kube, found: FailureData) -> None:
        self._kube, self._found = kube, found
        self._deadline = time.monotonic() + _TIME_LIMIT

    def run_objects(self, journal: Journal) -> None:
        """Read every object in the run's namespaces, and elsewhere only what the run made."""
        run, refs = journal.namespace, journal.objects
        # The journal lists what was about to be made, which may have been someone else's.
        made = _made_by_run(run, list(self._get_each(ref for ref in refs if not ref.namespace)))
        self._keep(made)
        own = {name(obj) for obj in made if Kind.of(obj) == NAMESPACE}
        # The most telling come first, in case time runs out.
        known = [SECRET, *CATALOG.watched, *(ref.kind for ref in refs)]
        kinds = self._served([*known, *self._discovered()], namespaced=True)
        for space in sorted(own):
            for kind in kinds:
                self._keep(self._items(kind, space))
        for space in sorted({ref.namespace for ref in refs if ref.namespace} - own):
            # The other Secrets there are someone else's, and are not even read.
            listed = list(
                self._get_each(r for r in refs if (r.kind, r.namespace) == (SECRET, space))
            )
            listed += (obj for kind in kinds if kind != SECRET for obj in self._items(kind, space))
            self._keep(_made_by_run(run, listed))

    def nodes_and_queues(self) -> None:
        have = set(map(uid, self._found.objects))
        for kind in self._served(CATALOG.subjects, namespaced=False):
            self._keep(obj for obj in self._items(kind, None) if uid(obj) not in have)

    def controller_pods(self, components: Sequence[Component]) -> None:
        for component in components:
            kind, pods = component.deployment_kind, self._items(POD, component.namespace)
            refs = (Ref(kind, wanted, component.namespace) for wanted in component.deployments)
            for deployment in self._get_each(refs):
                self._found.controller_pods += pods_of(deployment, pods)
        self._found.controller_pods += [
            pod
            for pod in self._items(POD, "kube-system")
            if labels(pod).get("component") in ("kube-scheduler", "kube-controller-manager")
        ]

    def events(self, journal: Journal | None) -> None:
        """Read every event in the run's namespace, and others about objects already read."""
        subjects = [*self._found.objects, *self._found.controller_pods]
        uids, own = set(map(uid, subjects)), journal.namespace if journal else None
        # An event about a cluster-wide object is kept in `default`.
        for space in sorted({namespace(obj) or "default" for obj in subjects}):
            self._found.events += [
                event
                for event in self._items(EVENT, space)
                if space == own or dig(event, "involvedObject", "uid") in uids
            ]

    def pod_logs(self) -> None:
        for pod in self._found.controller_pods:
            for status in dig(pod, "status", "containerStatuses", default=[]):
                self._log(pod, status["name"], previous=False)
                if status["restartCount"]:
                    self._log(pod, status["name"], previous=True)

    def _log(self, pod: Obj, container: str, *, previous: bool) -> None:
        stem = f"{name(pod)}.{container}" + (".previous" if previous else "")
        query = {"container": container, "tailLines": _LOG_LINES, "previous": previous and "true"}
        with self._noting_refusal(f"the log {stem}"):
            # A kubelet that does not answer is a 5xx, and retries would use up the time.
            path = self._kube.path(Ref.of(pod), "log")
            answer = self._kube.send("GET", path, query=query, retry_for=0)
            self._found.logs[stem] = answer.data[-_LOG_BYTES:].decode(errors="replace")

    def _keep(self, objects: Iterable[Obj]) -> None:
        for obj in objects:
            if Kind.of(obj) == SECRET:
                self._found.secrets.append(obj)
            elif "Secret" not in obj["kind"]:  # such as a SealedSecret
                self._found.objects.append(obj)

    def _discovered(self) -> Iterator[Kind]:
        """Every kind that the cluster stores, in the version that it prefers."""
        for version in self._kube.preferred_versions():
            with self._noting_refusal(f"the kinds of {version}"):
                served = self._kube.discover(version)
                yield from (kind for kind in served if "watch" in served[kind].verbs)

    def _served(self, kinds: Iterable[Kind], *, namespaced: bool) -> list[Kind]:
        """The served kinds among these, in one version each. Events are read separately."""
        kube = self._kube
        once: dict[str, Kind] = {}
        for kind in kinds:
            if kind.name != EVENT.name and kube.serves(kind):
                once.setdefault(str(kind), kind)
        return [kind for kind in once.values() if kube.resource(kind).namespaced == namespaced]

    def _get_each(self, refs: Iterable[Ref]) -> Iterator[Obj]:
        for ref in refs:
            with self._noting_refusal(str(ref)):
                if obj := self._kube.get(ref):
                    yield with_kind(obj, ref.kind)

    def _items(self, kind: Kind, space: str | None) -> list[Obj]:
        with self._noting_refusal(f"{kind} in {space}" if space else str(kind)):
            return self._kube.items(kind, space)
        return []

    @contextmanager
    def _noting_refusal(self, what: str) -> Iterator[None]:
        """Note an API error, such as a missing right, in `missing`, and go on."""
        if time.monotonic() > self._deadline:
            raise TimeoutError(f"reading took over {_TIME_LIMIT:.0f} s")
        try:
            yield
        except ApiError as error:
            self._found.missing.append(f"{what}: {error}")


def _made_by_run(run: str, objects: Sequence[Obj]) -> list[Obj]:
    """The objects that the run made, and all that they own, directly or not."""
    uids = {uid(obj) for obj in objects if labels(obj).get(RUN_LABEL) == run}
    owned = dependents(uids, objects)
    return [obj for obj in objects if uid(obj) in owned]
