"""What a gang scheduler needs of a PodGroup's pods before it starts any."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gpulab.documents import Obj
from gpulab.kube.objects import annotations_of, ended, labels, name, owners
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, Figure, merge_patch
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Gang
from gpulab.support.text import counted, some


@dataclass(frozen=True)
class Members:
    """A PodGroup's pods that have not ended."""

    minimum: int
    placed: list[Obj]
    #: The pods with no node, those that were refused first.
    waiting: list[Obj]
    #: The label that divides the pods into parts, and each part's own minimum.
    part_label: str
    part_minimums: Mapping[str, int]

    @property
    def count(self) -> int:
        return len(self.placed) + len(self.waiting)

    @property
    def needed(self) -> list[Obj]:
        """The pods that must be placed next, together."""
        lacking = Counter(self.part_minimums)
        lacking.subtract(labels(pod).get(self.part_label, "") for pod in self.placed)
        first, others = list[Obj](), list[Obj]()
        for pod in self.waiting:
            part = labels(pod).get(self.part_label, "")
            (first if lacking[part] > 0 else others).append(pod)
            lacking[part] -= 1
        return [*first, *others][: max(1, len(first), self.minimum - len(self.placed))]


def members(
    group: Obj, pods: Iterable[Obj], part_label: str, part_minimums: Mapping[str, int]
) -> Members:
    every = list(pods)
    alive = [pod for pod in every if not ended(pod)]
    done = sum(pod["status"]["phase"] == "Succeeded" for pod in every if ended(pod))
    waiting = (pod for pod in alive if "nodeName" not in pod["spec"])
    return Members(
        minimum=group["spec"].get("minMember", 1) - done,
        placed=[pod for pod in alive if "nodeName" in pod["spec"]],
        waiting=sorted(waiting, key=lambda pod: (not placement.was_refused(pod), name(pod))),
        part_label=part_label,
        part_minimums=part_minimums,
    )


def incomplete(group: Obj, group_key: str, found: Members, gang: Gang) -> Explanation | None:
    """Explain a PodGroup with fewer pods than its minimum, if no controller will make more."""
    alive = [pod for pod in gang.pods if not ended(pod)]
    # A pod that names no group yet may be about to join this one.
    ungrouped = any(group_key not in annotations_of(pod) for pod in alive)
    if found.count >= found.minimum or (owners(group) and (len(alive) < gang.size or ungrouped)):
        return None
    # A controller would write an owned group's minimum back.
    command = None if owners(group) else merge_patch(group, minMember=found.count)
    return replace(too_few(f"PodGroup {name(group)}", found.count, found.minimum), command=command)


def too_few(group: str, count: int, minimum: int) -> Explanation:
    missing = minimum - count
    text = f"{counted(count, 'pod')}, fewer than its minimum of {minimum}"
    fix = f"add {counted(missing, 'pod')}, or lower the minimum of {group} to {count}"
    numbers = Figure(group, "pods", missing, count, minimum, text)
    return Explanation(Reason.GANG_INCOMPLETE, fix, numbers=(numbers,))


def parent_queue(queue: str, children: Iterable[str]) -> Explanation:
    fix = f"name the queue {some(children, 'or')}: Queue {queue} has children, so it runs nothing"
    return Explanation(Reason.PARENT_QUEUE, fix)
