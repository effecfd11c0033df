"""What `gpulab capture` keeps of one scheduler."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capturing:
    pass
