"""One finding of `gpulab doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    subject: str
    found: str
    #: What to do about it; None when all is well.
    fix: str | None = None
    #: The host that it is about, where that is not this machine.
    where: str | None = None
