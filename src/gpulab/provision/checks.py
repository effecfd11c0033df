"""One finding of `doctor`, `fractions check` or `fractions verify`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    subject: str
    found: str
    #: What to do about it; None when all is well.
    fix: str | None = None
    #: The host that it is about, where that is not this machine.
    where: str | None = None
    #: False where this cluster cannot show it. Such a check has not passed, so it has a `fix`.
    checked: bool = True

    @property
    def failed(self) -> bool:
        return self.checked and bool(self.fix)
