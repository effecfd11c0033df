"""A row of `gpulab fractions list`: a request for a fraction, and what that request needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class Need(StrEnum):
    NOTHING = "nothing"
    MIGRATE = "migrate"
    COPY = "copy"
    PERSON = "person"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class FractionRow:
    line: int
    needs: Need
    #: What to do, or why nothing has to be done.
    details: Sequence[str]
    #: Annotations, fields and the variable, as the manifest spells them.
    asks: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    #: The dotted path, in its object, of the pod template or other part that asks.
    part: str = ""
