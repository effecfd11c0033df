"""Judging what `why` said of a workload against what the controllers then did."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from predicts.clusters import Gang

TURN, NEVER, HELD = "waiting-its-turn", "never", "held"
MOST_UNKNOWN = 0.1
_SHOWN = ("state", "reason", "outlook", "message", "note", "fix", "command", "holders")


class Fate(StrEnum):
    STARTED = "started once others had ended"
    STARTED_ALONE = "started only when it was submitted again, alone"
    STUCK = "did not start, even alone"


def is_about(gang, key):
    """Whether `NAMESPACE/NAME` is the gang, or one of its pods."""
    return f"{key}-".startswith(f"{gang.namespace}/{gang.name}-")


def key_of(row):
    return f"{row['namespace']}/{row['name']}"


def rows_about(gang, rows):
    return tuple(row for row in rows if is_about(gang, key_of(row)))


@dataclass(frozen=True)
class Answer:
    gang: Gang
    #: What `why --json` said. A gang has several rows if its pods count as workloads.
    rows: tuple
    fate: Fate

    @property
    def outlook(self):
        """None if it is unknown, or there is no verdict."""
        outlooks = (row.get("outlook") for row in self.rows)
        return next((outlook for outlook in outlooks if outlook in (TURN, NEVER, HELD)), None)

    @property
    def faults(self):
        return sorted({fault for row in self.rows for fault in self._faults_of(row)})

    def _faults_of(self, row):
        started = self.fate is not Fate.STUCK
        if row.get("outlook") == TURN and not started:
            yield "false turn"
        if row.get("outlook") == HELD and started:
            yield "false held"
        # Alone, a workload is behind no head.
        excused = row.get("reason") == "behind-head" and self.fate is Fate.STARTED_ALONE
        if row.get("outlook") == NEVER and started and not excused:
            yield "false never"
        for holder in row.get("holders") or ():
            # The old pod of a rollout is a workload of its own.
            if holder == key_of(row) or (is_about(self.gang, holder) and not self.gang.previous):
                yield "its own holder"

    @property
    def doubt(self):
        """What was said in place of an outlook, with the workload's name taken out."""
        if not self.rows:
            return "not listed"
        row = self.rows[0]
        said = row.get("note") or row.get("fix") or row.get("message") or ""
        said = said.replace(row["name"], "NAME").replace(self.gang.name, "NAME")
        return f"{row.get('reason') or 'no verdict'}: {said[:110]}"

    def lines(self):
        title = ", ".join(self.faults) or "unknown"
        yield from _described(title, self.gang, self.rows, self.fate)


@dataclass(frozen=True)
class CommandRun:
    gang: Gang
    row: dict
    #: What went wrong, if anything did.
    failure: str | None

    def lines(self):
        yield from _described("failed command", self.gang, [self.row], self.failure)


def _described(title, gang, rows, happened):
    size = f"{gang.form}, {gang.pods} x {gang.gpus} GPUs, queue {gang.team}"
    yield f"  {title.upper()}: {gang.namespace}/{gang.name} ({size})"
    yield f"    rules     {', '.join(gang.rules) or 'none'}"
    said = (f"    {key:9} {row[key]}" for row in rows for key in _SHOWN if row.get(key))
    yield from dict.fromkeys(said)
    yield f"    happened  {happened}"


@dataclass(frozen=True)
class Tally:
    """The answers and commands of any number of seeds."""

    answers: tuple = ()
    commands: tuple = ()

    def __add__(self, other):
        return Tally(self.answers + other.answers, self.commands + other.commands)

    @property
    def false(self):
        return [answer for answer in self.answers if answer.faults]

    @property
    def unknown(self):
        return [answer for answer in self.answers if answer.outlook is None]

    @property
    def failed_commands(self):
        return [run for run in self.commands if run.failure]

    @property
    def unknown_share(self):
        return len(self.unknown) / max(len(self.answers), 1)

    @property
    def passes(self):
        is_sound = not self.false and not self.failed_commands
        return bool(self.answers) and is_sound and self.unknown_share < MOST_UNKNOWN

    def details(self):
        """The lines that describe each false answer and each failed command."""
        return [line for each in (*self.false, *self.failed_commands) for line in each.lines()]

    def doubts(self):
        counts = Counter(answer.doubt for answer in self.unknown)
        return [f"  {count:3} {doubt}" for doubt, count in counts.most_common()]

    def __str__(self):
        outlooks = Counter(answer.outlook for answer in self.answers)
        faults = Counter(fault for answer in self.answers for fault in answer.faults)
        started = sum(answer.fate is not Fate.STUCK for answer in self.answers)
        return (
            f"{len(self.answers)} workloads, {started} started; "
            f"{outlooks[TURN]} turn, {outlooks[NEVER]} never, {outlooks[HELD]} held, "
            f"{outlooks[None]} unknown or no verdict ({self.unknown_share:.1%}); "
            f"false: {faults['false turn']} turn, {faults['false never']} never, "
            f"{faults['false held']} held, {faults['its own holder']} own holder; "
            f"{len(self.commands)} commands, {len(self.failed_commands)} failed"
        )
