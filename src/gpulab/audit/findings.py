"""What an audit found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    check: str
    #: How the verdict follows from what was observed.
    rule: str
    #: What was observed, in the scheduler's own words where it gave any.
    evidence: str
    verdict: str
    #: What it is about, where a check is made of several things: a controller, a tenant, a file.
    subject: str | None = None
    #: The finding makes the audit exit 1.
    bad: bool = False
    #: Figures for a program to read.
    data: Mapping[str, object] = field(default_factory=dict)
    #: The folder that holds the lab as it was when this went wrong.
    saved: str | None = None


@dataclass(frozen=True)
class Audit:
    audit: str
    scheduler: str
    versions: Mapping[str, str]
    findings: Sequence[Finding]
    #: Lines to print above the findings.
    summary: Sequence[str] = ()

    @property
    def exit_code(self) -> int:
        return int(any(finding.bad for finding in self.findings))
