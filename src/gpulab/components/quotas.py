"""Where a queue's manifest has the amounts that go with the size of a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware.resources import quantity


@dataclass(frozen=True)
class QuotaField:
    queue: str
    #: The amount is `mapping[key]`, in whatever unit the scheduler has for it.
    mapping: Obj
    key: str
    resource: str
    #: It may be all that the queue can get, unlike a limit on what it lends or borrows.
    bounds_use: bool
    #: The queue or cohort that it shares with its siblings, and which of their amounts it is.
    sort: tuple[str | None, str]
    #: The labels of the nodes that it is a share of.
    nodes: Mapping[str, str] = field(default_factory=dict)

    @property
    def amount(self) -> Decimal:
        return quantity(self.mapping[self.key])
