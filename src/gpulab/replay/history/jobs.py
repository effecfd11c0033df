"""Putting sightings together into jobs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from itertools import accumulate
from math import ceil, inf

from gpulab.replay.history.sightings import Owner, Part, PodSize, Sighting

#: Longer than any real chain of owners, so that a circle of them ends.
_MOST_OWNERS = 10


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    DELETED = "deleted"
    RUNNING = "running"
    #: It went while no one watched, so it ran at least as long as its row says.
    LOST = "lost"


class LeftOut(StrEnum):
    NOT_STARTED = "have not started"
    PODS_GONE = "ended with no sign of a start, or their pods are gone"
    CLAIMS = "have DRA devices, which a trace cannot ask for"
    NO_QUEUE = "are pods with GPUs that no queue has"


@dataclass(frozen=True, slots=True)
class PastRun:
    """A row of the trace. Times are in seconds since 1970, and amounts for each pod."""

    uid: str
    name: str
    namespace: str
    submit: float
    start: float
    #: Or, if it had not ended, when it was last seen.
    end: float
    outcome: Outcome
    pods: int
    gpus: float
    cpu: Decimal
    memory: Decimal
    queue: str | None
    priority: int | None
    product: str | None


@dataclass(frozen=True, slots=True)
class FoundJob:
    uid: str
    run: PastRun | LeftOut
    #: The sightings that a later look will need.
    needs: Sequence[Sighting] = ()


def jobs_among(sightings: Mapping[str, Sighting], now: float) -> Iterator[FoundJob]:
    """`sightings` are by UID. A job is what its scheduler's record belongs to."""
    parts = defaultdict[Owner, list[Sighting]](list)
    admitted: dict[str, Owner] = {}
    groups: dict[tuple[str, str | None], Sighting] = {}
    for each in sightings.values():
        if each.part is Part.ADMISSION and each.owners:
            # The owners of a group of bare pods are its pods.
            root = each.owners[0] if len(each.owners) == 1 else Owner(each.uid, each.name)
            admitted |= dict.fromkeys((owner.uid for owner in each.owners), root)
            parts[root].append(each)
        elif each.part is Part.GROUP:
            groups[each.namespace, each.name] = each
    for pod in (each for each in sightings.values() if each.part is Part.POD):
        chain, group = _chain(pod, sightings), groups.get((pod.namespace, pod.group))
        top = next((admitted[link.uid] for link in chain if link.uid in admitted), None)
        if top is None and pod.group is None:
            if pod.sizes[0][0].gpus:
                yield FoundJob(pod.uid, LeftOut.NO_QUEUE)
            continue
        top = top or _root(pod, chain, group, sightings)
        parts[top] += filter(None, (pod, group, *(sightings.get(link.uid) for link in chain[1:])))
    for root, found in parts.items():
        yield _job(root, sightings.get(root.uid), list({s.uid: s for s in found}.values()), now)


def _chain(pod: Sighting, sightings: Mapping[str, Sighting]) -> list[Owner]:
    """The pod, and each owner above it. The last may be of a kind that was not read."""
    chain, link = [Owner(pod.uid, pod.name)], pod if pod.owners else None
    while link and link.owners and len(chain) < _MOST_OWNERS:
        chain.append(link.owners[0])
        link = sightings.get(link.owners[0].uid)
    return chain


def _root(
    pod: Sighting, chain: list[Owner], group: Sighting | None, sightings: Mapping[str, Sighting]
) -> Owner:
    """This must not change when the PodGroup goes, as some do at the end of their job."""
    above = (sightings.get(link.uid) for link in chain)
    if any(owner and owner.part is Part.SERVICE for owner in above):
        return chain[0]
    if len(chain) == 1:
        return chain[0] if pod.uid in str(pod.group) else Owner("", f"{pod.namespace}/{pod.group}")
    return group.owners[0] if group and group.owners and group.owners[0] in chain else chain[-1]


def _job(root: Owner, owner: Sighting | None, parts: list[Sighting], now: float) -> FoundJob:
    pods = [each for each in parts if each.part is Part.POD]
    records = [each for each in parts if each.part in (Part.ADMISSION, Part.GROUP)]
    record = max(records, key=lambda r: (r.part is Part.ADMISSION, r.created), default=None)
    first = min(
        [*pods, *records], key=lambda each: (each.part is not Part.POD, each.created, each.uid)
    )
    admitted = record.started if record else None
    uid, stint = root.uid or first.uid, _last_stint(pods, admitted)
    closers = [each for each in (owner, record) if each and each.part is not Part.GROUP]
    is_over = all(_end(pod) < inf for pod in pods) and _is_closed(closers, record, pods)
    # While any part is left, the others must stay, or that part would pass for another job.
    is_gone = is_over and all(each.gone is not None for each in parts)
    kept = (each for each in parts if each.part is not Part.POD or each.gone is None)
    needs = () if is_gone else [first, *kept, *stint, *filter(None, [owner])]
    starts = [pod.started for pod in stint if pod.started] or [admitted or 0]
    if not (start := min(filter(None, starts), default=None)):
        return FoundJob(uid, LeftOut.PODS_GONE if is_over else LeftOut.NOT_STARTED, needs)
    # Kubernetes removes ended pods one by one, so a record that has the sizes is the better source.
    sizes = (record and record.sizes) or _at_peak(stint)
    if any(size.has_claims and not size.gpus for size, _ in sizes):
        return FoundJob(uid, LeftOut.CLAIMS, needs)
    outcome, end = _ending(closers, stint, start) if is_over else (Outcome.RUNNING, now)
    described = [*filter(None, [record]), *stint]
    submitted = [owner] if owner and owner.part is Part.JOB else [*pods, *records]
    run = PastRun(
        uid,
        root.name.rpartition("/")[2],
        first.namespace,
        min(start, *(each.created for each in submitted)),
        start,
        max(start, end),
        outcome,
        *_as_like_pods(sizes),
        queue=next((each.queue for each in described if each.queue), None),
        priority=described[0].priority,
        product=next((each.product for each in described[::-1] if _names_product(each)), None),
    )
    return FoundJob(uid, run, needs)


def _names_product(each: Sighting) -> bool:
    return bool(each.product) and any(size.gpus for size, _ in each.sizes)


def _end(each: Sighting) -> float:
    return each.ended or each.gone or inf


def _last_stint(pods: Sequence[Sighting], admitted: float | None) -> list[Sighting]:
    """The placed pods, without those that were evicted and then replaced."""
    placed = [pod for pod in pods if pod.started and pod.started >= (admitted or 0)]
    last_made = max((pod.created for pod in placed), default=0)
    last_placed = max((pod.started or 0 for pod in placed), default=0)

    def was_replaced(pod: Sighting) -> bool:
        return _was_stopped(pod) and pod.created < last_made and _end(pod) <= last_placed

    return [pod for pod in placed if not was_replaced(pod)]


def _is_closed(
    closers: Sequence[Sighting], record: Sighting | None, pods: Sequence[Sighting]
) -> bool:
    """Whether no more pods will come. An owner of an unknown kind does not say."""
    if closers:
        # A scheduler makes its record anew when a job is edited.
        return any(each.ended for each in closers) or _end(closers[0]) < inf
    return not (all(map(_was_stopped, pods)) and record and record.gone is None)


def _ending(
    closers: Sequence[Sighting], stint: Sequence[Sighting], start: float
) -> tuple[Outcome, float]:
    stated = [each for each in closers if each.ended and each.ended >= start]
    if stated := [each for each in stated if each.part is not Part.POD]:
        end = max(each.ended or 0 for each in (*stated, *stint))
        return Outcome.FAILED if any(each.failed for each in stated) else Outcome.COMPLETED, end
    last = stint or closers
    end = max((_end(each) for each in last if _end(each) < inf), default=start)
    if any(each.is_lost and not each.ended for each in last):
        return Outcome.LOST, end
    if not stint or any(map(_was_stopped, stint)):
        return Outcome.DELETED, end
    return Outcome.FAILED if any(pod.failed for pod in stint) else Outcome.COMPLETED, end


def _was_stopped(pod: Sighting) -> bool:
    """Whether it was deleted or evicted before its work was done."""
    return (pod.is_deleted and pod.failed) or (not pod.ended and pod.gone is not None)


def _at_peak(pods: Sequence[Sighting]) -> Sequence[tuple[PodSize, int]]:
    """The pods that ran together, when the most did."""
    ends = ((max(_end(pod), (pod.started or 0) + 0.5), -1) for pod in pods)
    changes = sorted([*((pod.started or 0, 1) for pod in pods), *ends])
    counts = list(accumulate(step for _, step in changes))
    peak = changes[counts.index(max(counts))][0]
    together = (pod for pod in pods if pod.started == peak or (pod.started or 0) < peak < _end(pod))
    return [pod.sizes[0] for pod in together]


def _as_like_pods(sizes: Sequence[tuple[PodSize, int]]) -> tuple[int, float, Decimal, Decimal]:
    """A trace's pods are alike. So they are like the largest, and as many as have all the GPUs."""
    largest = max(size for size, _ in sizes)
    total = sum(size.gpus * count for size, count in sizes)
    count = ceil(round(total / largest.gpus, 6)) if total else sum(count for _, count in sizes)
    return max(count, 1), largest.gpus, largest.cpu, largest.memory
