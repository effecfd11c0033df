"""Waiting for idle. Each count is read once, the moment that the wait returns."""

import json
from collections import Counter
from contextlib import contextmanager

import pytest

from driver import job
from gpulab.components import CATALOG
from gpulab.components.idle import SENTINEL
from gpulab.components.registry import scheduler
from gpulab.kube.objects import POD, Ref, name
from gpulab.labs.options import LabOptions, describe
from gpulab.runner.idle import wait_for_idle
from gpulab.runner.needs import Needs
from gpulab.runner.session import open_session
from gpulab.scenario.api import Lab
from gpulab.scenario.steps import Steps
from gpulab.support.errors import LabError

pytestmark = pytest.mark.thorough
SLOW = pytest.mark.slow


class Bench:
    def __init__(self, run, lab, folder):
        self.run, self.lab, self._folder = run, lab, folder

    def file(self, *objects):
        path = self._folder / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path

    def idle(self, **options):
        return wait_for_idle(self.run.watcher, self.run.components, **options)

    def states(self):
        idle = self.idle()
        assert (idle.loop, idle.undecided) == ((), ())
        return Counter(str(found.state) for found in CATALOG.user_workloads(idle.snapshot))


@pytest.fixture
def bench(gpulab, other, monkeypatch, tmp_path):
    @contextmanager
    def opened(component, **needs):
        monkeypatch.setenv("GPULAB_HOME", str(gpulab.home))
        spec = describe(LabOptions(name=(gpulab if component == "kueue" else other).name))
        with open_session(spec, lambda _: None) as session:
            plan = session.plan("idle", tmp_path, Needs([component], **needs))
            with session.start_run(plan) as run:
                steps = Steps(session.target.features, lambda _: None)
                yield Bench(run, Lab(run, steps, tmp_path), tmp_path)

    return opened


@pytest.mark.parametrize(
    "component", ["kueue", pytest.param("kai", marks=SLOW), pytest.param("volcano", marks=SLOW)]
)
def test_a_refusal_from_before_a_change_is_not_taken_for_idle(bench, component):
    audited = scheduler(component)
    with bench(component) as it:
        it.lab.apply(it.file(*audited.capped_queues(["team"], 8)))
        it.lab.submit(it.file(audited.audit_job("train", "team", 4)), copies=4)
        assert it.states() == {"running": 2, "pending": 2}

        it.lab.apply(it.file(*audited.capped_queues(["team"], 12)))
        assert it.states() == {"running": 3, "pending": 1}

        kinds = filter(it.run.kube.serves, CATALOG.watched)
        left = [obj for kind in kinds if kind.name != "Event" for obj in it.run.kube.items(kind)]
        lasting = [name(obj) for obj in left if "deletionTimestamp" not in obj["metadata"]]
        assert not [found for found in lasting if found.startswith(SENTINEL)]


def test_kube_scheduler_is_waited_for(bench):
    with bench("kueue") as it:
        spec = job("plain")["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": spec}
        nodes = it.run.spec.shape.nodes
        it.lab.submit(it.file(pod), copies=nodes + 2)
        assert it.states() == {"running": nodes, "pending": 2}

        placed = (
            pod for pod in it.run.kube.items(POD, it.lab.namespace) if pod["spec"].get("nodeName")
        )
        it.run.kube.delete(Ref.of(next(placed)), grace=0)
        assert it.states() == {"running": nodes, "pending": 1}


def test_a_workload_that_no_scheduler_takes_is_named(bench):
    with bench("kueue") as it:
        it.lab.submit(it.file(job("nobody", schedulerName="absent")))
        key = f"{it.lab.namespace}/nobody"
        with pytest.raises(LabError, match=f"not idle after 3 s: {key} is neither placed nor"):
            it.idle(timeout=3)
        assert it.idle(undecided=[key]).undecided == (key,)


@SLOW
def test_a_preemption_loop_ends_the_wait(bench):
    # Nothing says which of two jobs may evict the other, so each may.
    plugins = [{"name": "gang", "enablePreemptable": False}, {"name": "conformance"}]
    train = scheduler("volcano").audit_job("train", "default", 8)
    pod = train["spec"]["tasks"][0]["template"]
    # A pod that has lost its nominated node preempts again only if a predicate fails there.
    plugins.append({"name": "predicates"})
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 8080, "hostPort": 8080}]
    # Volcano can stay in Restarting if pods end at once.
    pod["metadata"] = {"annotations": {"gpulab.dev/ignores-sigterm": "true"}}
    loops = {"actions": "allocate, preempt", "tiers": [{"plugins": plugins}]}
    custom = {"scheduler_config_override": loops, "scheduler_schedule_period": "200ms"}
    with bench("volcano", values={"volcano": {"custom": custom}}, shape="single") as it:
        it.lab.submit(it.file(train), copies=2)
        assert it.idle().loop == tuple(f"{it.lab.namespace}/train-{n}" for n in (1, 2))
