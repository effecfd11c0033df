"""The runbook and the outcome of `fractions upgrade`, for a person and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from rich.text import Text

from gpulab.fractions.record import Order, StoppedWorkload
from gpulab.fractions.upgrade.runbook import PlannedStep, UpgradeOutcome
from gpulab.provision.checks import Check
from gpulab.report.as_json import check_row, document
from gpulab.report.terminal import Terminal
from gpulab.support.text import duration


@dataclass(frozen=True)
class UpgradePrinter:
    terminal: Terminal

    def step(self, step: PlannedStep) -> None:
        title = Text(f"{step.number}. {step.title}", "bold")
        self.terminal.print(Text.assemble(title, ": done earlier" if step.done else ""))
        for line in step.lines:
            self.line(line)

    def line(self, text: str) -> None:
        self.terminal.print(text, indent=3)

    def checks(self, checks: Sequence[Check]) -> None:
        self.terminal.checks(_merged(checks))
        failed, unchecked = sum(c.failed for c in checks), sum(not c.checked for c in checks)
        passed = len(checks) - failed - unchecked
        self.terminal.print(f"{passed} passed, {failed} failed, {unchecked} not checked")

    def outcome(self, outcome: UpgradeOutcome) -> None:
        if outcome.problems:
            self.terminal.print(Text("The upgrade cannot go on:", "bold red"))
            self.terminal.print(*outcome.problems, indent=2)
            self.terminal.print("Fix these, then run the same command again.")
        else:
            self.checks(outcome.checks)
            if outcome.unavailable_seconds is not None:
                span = duration(round(outcome.unavailable_seconds))
                self.terminal.print(f"Fractions were unavailable for {span}.")
            if outcome.exit_code:
                self.terminal.print("The same command now only verifies again, and stops nothing.")
        if outcome.problems or outcome.record.workloads:
            self.terminal.print(f"The saved manifests stay in {outcome.folder}")


def _merged(checks: Sequence[Check]) -> list[Check]:
    """The checks, with the nodes that have the same rows under one heading."""
    rows: dict[str | None, list[Check]] = {}
    for check in checks:
        rows.setdefault(check.where, []).append(replace(check, where=None))
    alike: dict[tuple[Check, ...], list[str]] = {}
    for where, found in rows.items():
        alike.setdefault(tuple(found), []).append(where or "")
    return [
        replace(check, where=", ".join([first, *(w.removeprefix("Node ") for w in others)]))
        for found, (first, *others) in alike.items()
        for check in found
    ]


def runbook_json(order: Order, steps: Sequence[PlannedStep]) -> str:
    return document({"order": order, "steps": list(map(asdict, steps))})


def outcome_json(outcome: UpgradeOutcome) -> str:
    return document(
        {
            "order": outcome.record.order,
            "folder": str(outcome.folder),
            "done": outcome.record.done,
            "problems": outcome.problems,
            "unavailable_seconds": outcome.unavailable_seconds,
            "workloads": list(map(_workload, outcome.record.workloads)),
            "checks": list(map(check_row, outcome.checks)),
        }
    )


def _workload(entry: StoppedWorkload) -> dict[str, object]:
    ref = entry.ref
    return {
        "kind": ref.kind.name,
        "namespace": ref.namespace,
        "name": ref.name,
        "folder": entry.folder,
        "form": entry.form,
        "resubmitted": entry.resubmitted,
    }
