"""Reading jobs from an API server: those that it still has, or each one as it ends."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpulab.capture.sources import RIGHTS, known_kind, normalize, served_versions
from gpulab.documents import Obj
from gpulab.documents.files import collector_paused
from gpulab.kube.client import Forbidden, Kube, connect
from gpulab.kube.objects import NODE, Kind, name, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.replay.history.file import HistoryFile
from gpulab.replay.history.jobs import FoundJob, Outcome, PastRun, jobs_among
from gpulab.replay.history.sightings import CONTEXT, KINDS, Sighter, Sighting, newer
from gpulab.support import progress
from gpulab.support.errors import LabError
from gpulab.support.text import counted

WATCH_RIGHTS = RIGHTS.with_name("history-rights.yaml")
#: The least time between two looks at what was watched, and between two tries to connect again.
_LOOK, _RECONNECT = 1.0, 2.0
#: The share of the time that those looks may take.
_DUTY_CYCLE = 0.1
#: So that the server writes one page while another is parsed.
_LISTS_AT_ONCE = 3


class _Reducer(Sighter):
    def stub(self, obj: Obj) -> Obj:
        """What a list or a watch keeps in place of an object."""
        kept = {key: obj["metadata"][key] for key in ("uid", "name", "resourceVersion")}
        whole = normalize(obj, known_kind(Kind.of(obj)) or Kind.of(obj))
        return {"metadata": kept, "sighting": self(whole)}


@contextmanager
def _naming_rights(*files: Path) -> Iterator[None]:
    try:
        yield
    except Forbidden as error:
        granted = " and ".join(map(str, files))
        raise LabError(f"this account lacks the right to {error.right}; see {granted}") from None


@collector_paused()
def listed_jobs(kube: Kube) -> tuple[list[FoundJob], float]:
    """The jobs that the cluster still has, and its time."""
    reducer, served = _Reducer(), served_versions(kube, KINDS)

    def read(kind: Kind) -> list[Sighting]:
        stubs = kube.listing(served[kind], reduce=reducer.stub).items if kind in served else ()
        return [stub["sighting"] for stub in stubs if stub["sighting"]]

    with _naming_rights(RIGHTS), ThreadPoolExecutor(_LISTS_AT_ONCE) as pool:
        list(pool.map(read, first := [*CONTEXT, NODE]))
        lists = pool.map(read, [kind for kind in KINDS if kind not in first])
        sightings = {each.uid: each for found in lists for each in found}
    now = kube.now().timestamp()
    return list(jobs_among(sightings, now)), now


class Recorder:
    """Adds each job to a file as it ends. It holds only what the cluster has, or has just lost."""

    def __init__(self, kubeconfig: Path, file: HistoryFile, since: float | None) -> None:
        self._kubeconfig, self._file, self._since = kubeconfig, file, since
        self._reducer = _Reducer()
        self._sightings: dict[str, Sighting] = {}
        #: The jobs that the cluster still has, and that the file has too. None before the first.
        self._written: set[str] | None = None
        #: By this machine's clock, until when nothing was missed. None for a new recording.
        self._complete_until = file.complete_until

    def follow(self) -> None:
        """Return only by an interrupt, or an error before the first look has succeeded."""
        said = None
        while True:
            try:
                with _naming_rights(RIGHTS, WATCH_RIGHTS):
                    for _ in self._looks():
                        said = None
            except LabError as error:
                if self._written is None:
                    raise
                if said != (said := str(error)):
                    progress.say(f"Cannot watch, and will keep trying: {error}")
                time.sleep(_RECONNECT)

    def _looks(self) -> Iterator[None]:
        kube = connect(self._kubeconfig)
        served = served_versions(kube, KINDS)
        with WatchCache(kube, self._note, self._reducer.stub) as cache:
            for kind in served.values():
                cache.watch(kind)
            cache.await_open()
            missed, seen = [self._complete_until] if self._complete_until else [], -1
            while True:
                began, until = time.time(), cache.complete_until()
                if seen != cache.version or missed:
                    seen = cache.version
                    self._look(cache, missed, kube.now().timestamp() - time.time())
                    missed = []
                self._complete_until = until
                self._file.note_complete(until)
                yield
                time.sleep(max(_LOOK, (time.time() - began) * (1 / _DUTY_CYCLE - 1)))
                cache.objects()  # which raises if a watch has broken

    def _note(self, stub: Obj) -> None:
        if new := stub["sighting"]:
            self._sightings[new.uid] = newer(self._sightings.get(new.uid), new)

    def _look(self, cache: WatchCache, missed: list[float], ahead: float) -> None:
        """`missed` has the starts of gaps. The cluster's clock is `ahead` of this machine's."""
        known, stubs = set(self._sightings), cache.objects()
        missed, now = [*missed, *cache.take_gaps()], time.time() + ahead
        self._reducer.keep_nodes(map(name, stubs.get(NODE, ())))
        for key in known.difference(uid(stub) for found in stubs.values() for stub in found):
            if (last := self._sightings[key]).gone is None:
                gone = min(missed) + ahead if missed else now
                self._sightings[key] = replace(last, gone=gone, is_lost=bool(missed))
        sightings = self._sightings.copy()
        jobs = list(jobs_among(sightings, now))
        self._write(jobs, [(min(missed) + ahead, now)] if missed else [], now)
        needed = {each.uid for job in jobs for each in job.needs}
        for key, each in sightings.items():
            if each.gone is not None and key not in needed:
                del self._sightings[key]

    def _write(self, jobs: list[FoundJob], gaps: list[tuple[float, float]], now: float) -> None:
        runs = [job.run for job in jobs if isinstance(job.run, PastRun)]
        ended = {run.uid: run for run in runs if run.outcome is not Outcome.RUNNING}
        if self._written is None:
            recent = [run for run in runs if not self._since or run.submit >= now - self._since]
            added = self._file.merge(recent, with_running=False)
            self._file.append((), gaps)
            progress.say(f"Added {counted(len(added), 'job')}. Recording until Ctrl-C")
            self._written = set(ended)
        else:
            self._file.append((ended[key] for key in ended.keys() - self._written), gaps)
            self._written = {job.uid for job in jobs} & self._written | ended.keys()
