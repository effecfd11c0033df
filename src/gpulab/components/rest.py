"""How to tell that nothing is left to decide for one scheduler."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Resting:
    pass
