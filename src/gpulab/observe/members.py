"""What a gang scheduler needs of a PodGroup's pods before it starts any."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.kube.objects import ended, name, owners
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, Figure, merge_patch
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Gang
from gpulab.support.text import counted


@dataclass(frozen=True)
class Members:
    """A PodGroup's pods that have not ended."""

    minimum: int
    placed: list[Obj]
    #: The pods with no node, those that were refused first.
    waiting: list[Obj]

    @property
    def count(self) -> int:
        return len(self.placed) + len(self.waiting)

    @property
    def needed(self) -> list[Obj]:
        """The pods that must be placed next, together."""
        return self.waiting[: max(1, self.minimum - len(self.placed))]

    @property
    def staying(self) -> list[Obj]:
        """The placed pods that cannot make way for `needed`, since the minimum includes them."""
        return self.placed if len(self.placed) < self.minimum else []


def members(group: Obj, pods: Iterable[Obj]) -> Members:
    every = list(pods)
    alive = [pod for pod in every if not ended(pod)]
    done = sum(pod["status"]["phase"] == "Succeeded" for pod in every if ended(pod))
    waiting = (pod for pod in alive if "nodeName" not in pod["spec"])
    return Members(
        minimum=group["spec"].get("minMember", 1) - done,
        placed=[pod for pod in alive if "nodeName" in pod["spec"]],
        waiting=sorted(waiting, key=lambda pod: (not placement.was_refused(pod), name(pod))),
    )


def incomplete(group: Obj, found: Members, gang: Gang) -> Explanation | None:
    """Explain a PodGroup with fewer pods than its minimum, if no controller will make more."""
    more_to_come = owners(group) and sum(not ended(pod) for pod in gang.pods) < gang.size
    if found.count >= found.minimum or more_to_come:
        return None
    missing = found.minimum - found.count
    text = f"{counted(found.count, 'pod')}, fewer than its minimum of {found.minimum}"
    return Explanation(
        Reason.GANG_INCOMPLETE,
        f"add {counted(missing, 'pod')}, or lower the PodGroup's minimum to {found.count}",
        # A controller would write an owned group's minimum back.
        None if owners(group) else merge_patch(group, minMember=found.count),
        (Figure(f"PodGroup {name(group)}", "pods", missing, found.count, found.minimum, text),),
    )
