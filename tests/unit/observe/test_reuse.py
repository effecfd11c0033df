"""What a snapshot keeps from the one before must be what it would compute afresh."""

import copy
import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from gpulab.components import CATALOG
from gpulab.kube.objects import JOB, NODE, POD, Kind, name, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Observer

RECORDINGS = sorted(path.stem for path in Path(__file__).with_name("recorded").glob("*.json"))


def by_kind(objects):
    kinds = {}
    for obj in objects:
        kinds.setdefault(Kind.of(obj), []).append(obj)
    return kinds


def another_version(obj, recorded, choose):
    """The object as it was recorded, with no conditions, being deleted, or in another's state."""
    obj = copy.deepcopy(obj)
    match choose.randrange(4):
        case 0:
            obj.get("status", {}).pop("conditions", None)
        case 1:
            obj["metadata"]["deletionTimestamp"] = obj["metadata"]["creationTimestamp"]
        case 2 if "status" in obj and Kind.of(obj) != POD:
            alike = [o for o in recorded if Kind.of(o) == Kind.of(obj) and "status" in o]
            obj["status"] = choose.choice(alike)["status"]
    return obj


@pytest.mark.parametrize("recording", RECORDINGS)
def test_after_any_changes_every_judgment_is_that_of_a_fresh_snapshot(recorded, recording):
    objects, choose = recorded(recording).objects, random.Random(recording)
    kinds = list(by_kind(objects).values())
    present = {uid(obj): obj for obj in objects}
    cluster, outcomes = Snapshot.of(objects), set()
    for _ in range(300):
        obj, luck = choose.choice(choose.choice(kinds)), choose.random()
        if luck < 0.2:
            present.pop(uid(obj), None)
        elif luck < 0.23:
            present = dict(choose.sample(list(present.items()), len(present)))
        else:
            present[uid(obj)] = another_version(obj, objects, choose)
        cluster = cluster.updated(by_kind(present.values()))
        if choose.random() < 0.8:  # some moments are never judged
            fresh = CATALOG.workloads(Snapshot.of(present.values()))
            assert CATALOG.workloads(cluster) == fresh
            outcomes.add(tuple((workload.state, workload.refusal) for workload in fresh))
    assert len(outcomes) > 5


def test_a_change_to_one_running_job_has_only_that_one_judged_again(preemption):
    judged = []
    first, *others = CATALOG.observers

    class Counting(Observer):
        def verdict(self, gang, snapshot):
            judged.append(gang.name)
            return first.verdict(gang, snapshot)

    catalog = replace(CATALOG, observers=[Counting(), *others])
    cluster = preemption.snapshot()
    running = [workload for workload in catalog.workloads(cluster) if workload.pods]
    chosen, *untouched = (workload.name for workload in running if workload.root.kind == JOB)
    (job,) = (job for job in cluster.all(JOB) if name(job) == chosen)
    judged.clear()
    objects = [obj | {"status": {}} if obj is job else obj for obj in preemption.objects]
    catalog.workloads(cluster.updated(by_kind(objects)))
    assert chosen in judged and untouched and not set(untouched) & set(judged)


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda snapshot: snapshot.all(NODE), id="at once"),
        pytest.param(lambda snapshot: snapshot.derive(Snapshot.all, NODE), id="through another"),
    ],
)
@pytest.mark.parametrize("later", [False, True])
def test_a_derived_value_follows_what_it_reads_even_later(preemption, read, later):
    def nodes(snapshot):
        if later:
            return lambda: read(snapshot)
        return read(snapshot).copy

    def counter(snapshot):
        return snapshot.derive(nodes)

    before = preemption.snapshot()
    before.derive(counter)
    preemption.remove("Node")
    assert before.updated(by_kind(preemption.objects)).derive(counter)() == []
    assert before.derive(counter)()


def test_a_derived_value_follows_the_order_of_what_it_reads(preemption):
    one = preemption.all("Workload")[0]
    other = one | {"metadata": one["metadata"] | {"name": "other", "uid": "other"}}
    owner = {"metadata": one["metadata"]["ownerReferences"][0]}

    def owned(snapshot):
        return snapshot.owned_by(owner, Kind.of(one))

    before = Snapshot.of([one, other])
    assert before.derive(owned) == [one, other]
    assert before.updated(by_kind([other, one])).derive(owned) == [other, one]


def test_a_derived_value_follows_what_made_another_raise(preemption):
    def first_node(snapshot):
        return snapshot.all(NODE)[0]

    def first_node_if_any(snapshot):
        with suppress(IndexError):
            return snapshot.derive(first_node)

    before = Snapshot({})
    assert before.derive(first_node_if_any) is None
    assert before.updated(by_kind(preemption.objects)).derive(first_node_if_any)


def test_nothing_is_kept_of_workloads_that_are_gone(preemption):
    cluster = preemption.snapshot()
    CATALOG.workloads(cluster)
    kept = cluster.updated({})._derived.values()
    assert not any(derived.value for derived in kept)
