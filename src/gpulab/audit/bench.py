"""A lab set up for an audit: one scheduler, its tenants, and a way to submit jobs to them."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.audit.tenancy import IMAGE, Tenancy, Terms, tenancy
from gpulab.components import component
from gpulab.engine.definition import Needs
from gpulab.engine.events import Listener
from gpulab.engine.lab import Group
from gpulab.engine.manifests import read_manifests
from gpulab.engine.session import Run, Session, session
from gpulab.engine.steps import Steps
from gpulab.engine.watcher import Reading
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.errors import InputError
from gpulab.model.spec import LabSpec
from gpulab.observe import gpus
from gpulab.observe.snapshot import Snapshot
from gpulab.targets.target import CONTAINERS


@dataclass(frozen=True)
class Queues:
    """The user's own queues: a file that makes them, if they are not there yet, and their names."""

    file: Path | None = None
    tenants: Sequence[str] = ()

    def check(self, count: int) -> None:
        if (self.file or self.tenants) and len(set(self.tenants)) != count:
            raise InputError(f"this audit needs {count} different queues, each named by --tenant")
        if self.file:
            read_manifests(self.file)


@dataclass(frozen=True)
class Bench:
    session: Session
    run: Run
    tenancy: Tenancy
    folder: Path

    def tenants(self, queues: Queues, names: list[str], made: list[Obj]) -> dict[str, Terms]:
        """Set up the user's queues, or else those in `made`, and read back each one's terms."""
        if queues.file or not queues.tenants:
            self.run.lab.apply(queues.file.resolve() if queues.file else self._file(made))
        found: dict[str, Terms | None] = {}

        def known(cluster: Snapshot) -> bool:
            for tenant in queues.tenants or names:
                found[tenant] = self.tenancy.terms(cluster, tenant, self.run.lab.namespace)
            return all(found.values())

        if not self.until(known, timeouts.SETTLE):
            missing = next(tenant for tenant, terms in found.items() if not terms)
            raise InputError(f"there is no queue {missing}; make it in the --queues file")
        return {tenant: terms for tenant, terms in found.items() if terms}

    def submit(self, job: Obj, copies: int = 1) -> Group:
        return self.run.lab.submit(self._file([job]), copies)

    def submit_all(self, jobs: list[Obj]) -> Group:
        return self.run.lab.submit(self._file(jobs), 1)

    def until(self, so: Callable[[Snapshot], object], timeout: float) -> bool:
        """Whether it became so in time. A controller that dies meanwhile is still an error."""

        def read(cluster: Snapshot) -> Reading:
            return Reading(bool(so(cluster)), None, at_rest=False)

        return self.run.watcher.until(read, timeout, hold=0, settle=None) is None

    def show(self, title: str) -> None:
        """Put the lab as it is now in the HTML report."""
        self.run.witness.show(title)

    def free(self) -> list[int]:
        """The free GPUs of each node that has any."""
        return [size for size in self.run.watcher.snapshot().derive(gpus.free) if size > 0]

    def _file(self, objects: list[Obj]) -> Path:
        path = self.folder / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path


@contextmanager
def bench(
    lab: LabSpec, title: str, scheduler: str, emit: Listener, sharing: bool, outage: bool = False
) -> Iterator[Bench]:
    terms = tenancy(scheduler)
    with session(lab, emit) as opened, tempfile.TemporaryDirectory() as scratch:
        # The user's own values, and a scheduler that is the cluster's own, are audited as they are.
        as_it_is = scheduler in lab.choices.values or opened.target.adopted(component(scheduler))
        values = {scheduler: terms.sharing_values} if sharing and terms.sharing_values else {}
        needs, folder = Needs.of([scheduler], {} if as_it_is else values), Path(scratch)
        fitted = opened.fit(needs, folder)
        fitted = replace(fitted, images=(IMAGE,) * (CONTAINERS in opened.target.features))
        steps = Steps(opened.target.features, lambda _: None)
        doing = [f"Create a namespace, {scheduler} queues and GPU jobs, and remove them afterwards"]
        doing += [f"Stop each of {scheduler}'s controllers in turn, for every tenant"] * outage
        with opened.lend(title, fitted, needs, folder, steps, doing=doing) as run:
            yield Bench(opened, run, terms, folder)
