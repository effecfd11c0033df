"""A lab set up for an audit: one scheduler, its tenants, and a way to submit jobs to them."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.audit.findings import Finding
from gpulab.components.idle import SENTINEL
from gpulab.components.registry import scheduler
from gpulab.components.scheduler import Scheduler
from gpulab.components.tenancy import IMAGE, QueueLimits
from gpulab.documents import Obj
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot
from gpulab.runner import failures
from gpulab.runner.manifests import read_manifests
from gpulab.runner.needs import Needs
from gpulab.runner.results import Listener
from gpulab.runner.session import Run, RunPlan, Session, open_session
from gpulab.runner.watcher import Reading
from gpulab.scenario.api import Group, Lab
from gpulab.scenario.steps import Steps
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import GpulabError, InputError
from gpulab.targets.target import CONTAINERS


@dataclass(frozen=True)
class Queues:
    """The user's own queues: a file that makes them, if they are not there yet, and their names."""

    file: Path | None = None
    tenants: Sequence[str] = ()

    def check(self, count: int) -> None:
        if (self.file or self.tenants) and len(set(self.tenants)) != count:
            raise InputError(f"this audit needs {count} different queues, each named by --tenant")
        for tenant in self.tenants:
            if not re.fullmatch(r"[a-z0-9][-.a-z0-9]{0,252}", tenant):
                raise InputError(f"'{tenant[:60]}' cannot name a queue; check --tenant")
        if self.file:
            read_manifests(self.file)


@dataclass(frozen=True)
class Bench:
    session: Session
    plan: RunPlan
    run: Run
    lab: Lab
    scheduler: Scheduler
    folder: Path

    def tenants(self, queues: Queues, names: list[str], made: list[Obj]) -> dict[str, QueueLimits]:
        """Set up the user's queues, or else those in `made`, and read back their limits."""
        if queues.file or not queues.tenants:
            self.lab.apply(queues.file.resolve() if queues.file else self._file(made))
        found: dict[str, QueueLimits | None] = {}

        def known(cluster: Snapshot) -> bool:
            for tenant in queues.tenants or names:
                found[tenant] = self.scheduler.queue_limits(cluster, tenant, self.lab.namespace)
            return all(found.values())

        if not self.until(known, timeouts.SETTLE):
            missing = next(tenant for tenant, limits in found.items() if not limits)
            raise InputError(f"there is no queue {missing}; make it in the --queues file")
        return {tenant: limits for tenant, limits in found.items() if limits}

    def submit(self, *jobs: Obj, copies: int = 1) -> Group:
        return self.lab.submit(self._file(jobs), copies)

    def until(self, predicate: Callable[[Snapshot], object], timeout: float) -> bool:
        """Wait, and return whether it became true in time. A dead controller raises."""

        def read(cluster: Snapshot) -> Reading:
            return Reading(bool(predicate(cluster)), None, is_steady=False)

        return self.run.watcher.until(read, timeout, hold=0, settle=None) is None

    def show(self, title: str) -> None:
        """Put the lab as it is now in the HTML report."""
        self.run.recorder.show(title)

    def saved_if_bad(self, finding: Finding) -> Finding:
        """Save the lab as it is now if the finding is bad, and name the folder in it."""
        if not finding.bad:
            return finding
        reason, features = f"{finding.check}: {finding.evidence}", self.session.target.features
        saved = failures.save(
            self.plan.spec, features, self.plan.name, reason, self.run.components, self.run.journal
        )
        unsaved = "" if saved.folder else f" (nothing was saved: {saved.problem})"
        return replace(finding, evidence=finding.evidence + unsaved, saved=saved.folder)

    def free(self) -> list[int]:
        """The free GPUs of each node that has any."""
        return [
            size for size in self.run.watcher.snapshot().derive(placement.free_gpus) if size > 0
        ]

    def _file(self, objects: Sequence[Obj]) -> Path:
        path = self.folder / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path


@contextmanager
def open_bench(
    spec: LabSpec,
    title: str,
    name: str,
    emit: Listener,
    approve: Approve,
    *,
    sharing: bool,
    outage: bool = False,
) -> Iterator[Bench]:
    """`name` is the scheduler's. `sharing` turns on whatever its weights need."""
    audited = scheduler(name)
    if not audited.can_audit:
        raise InputError(f"{name} has no queues to audit")
    with open_session(spec, emit, approve) as session, tempfile.TemporaryDirectory() as scratch:
        # The user's own values, and a scheduler that is the cluster's own, are audited as they are.
        as_it_is = name in spec.choices.values or session.target.adopted(audited)
        values = audited.fair_sharing_values if sharing and not as_it_is else {}
        folder, features = Path(scratch), session.target.features
        plan = session.plan(title, folder, Needs([name], {name: values} if values else {}))
        actions = [f"Create a namespace, {name} queues and GPU jobs, and remove them afterwards"]
        if sharing:
            actions.append(
                f"Briefly add a workload that cannot run, named {SENTINEL}, to any queue in which "
                "a workload waits, and have the scheduler recount that queue"
            )
        if outage:
            actions.append(f"Stop each of {name}'s controllers in turn, for every tenant")
        plan = replace(plan, actions=actions, images=(IMAGE,) if CONTAINERS in features else ())
        try:
            with session.start_run(plan) as run:
                lab = Lab(run, Steps(features, lambda _: None), folder)
                yield Bench(session, plan, run, lab, audited, folder)
        except GpulabError as error:
            error.args = (plan.saver.named_in(str(error)),)
            raise
