"""What one converge is asked to do, beyond the description of its lab."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpulab.spec.lab import Choices, LabSpec

#: Shows a plan that changes what is not gpulab's, or loses a cluster, and says whether to go ahead.
Approve = Callable[[Sequence[str]], bool]


def refuse(_plan: Sequence[str]) -> bool:
    return False


@dataclass(frozen=True)
class ConvergeRequest:
    spec: LabSpec
    approve: Approve = refuse
    #: The images that workloads will use, for a target that can load them ahead of time.
    images: tuple[str, ...] = ()
    #: What to remember for later commands; None leaves `lab.json` as it is.
    remember: Choices | None = None
    #: A cluster that was made with other settings may be replaced, once that is approved.
    may_remake: bool = False
