"""How a copy of a cluster gets back the workloads of one scheduler."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Restoring:
    pass
