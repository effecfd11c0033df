"""The loop behind every verdict: waiting for a state to be reached and to hold."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from gpulab import timeouts
from gpulab.observe.snapshot import Snapshot

_TICK = 0.25
#: The share of the time that evaluating may take. The rest is left to the controllers.
_DUTY_CYCLE = 0.1


@dataclass(frozen=True)
class Reading:
    holds: bool
    #: Differs whenever something that matters has changed.
    state: object
    at_rest: bool
    #: Waiting longer would not bring the expected state, so the timeout need not pass.
    final: bool = False


@dataclass(frozen=True)
class Miss:
    """How a wait ended without the expected state."""

    #: How long the last state had lasted.
    lasted: float
    at_rest: bool
    #: The longest that the expected state ever held, if it was reached at all.
    best_hold: float | None


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Watched(Protocol):
    """A lab, as a wait sees it. Each method raises `LabError` if the lab has broken."""

    def look(self) -> Snapshot:
        """Return the lab as the watches have it."""

    def await_change(self, seconds: float) -> None:
        """Return once something has changed since the last look, or after this long."""

    def probe(self) -> None:
        """Try the controllers."""

    def confirm(self) -> None:
        """Try the controllers, and bring the watches up to this moment."""


def until(
    source: Watched,
    read: Callable[[Snapshot], Reading],
    timeout: float,
    hold: float,
    settle: float | None = None,
    *,
    confirm: bool = False,
    clock: Clock = time,
) -> Miss | None:
    """Wait for `read` to hold without a break for `hold` seconds.

    A miss always rests on a reading made just after `source.confirm`; with `confirm`, so does a
    pass. With `settle`, a miss is at rest if its state was at rest and unchanged for that long.
    """
    started = changed = probed = clock.monotonic()
    reached: float | None = None
    best_hold: float | None = None
    last: Reading | None = None
    confirmed = False
    while True:
        now = clock.monotonic()
        reading = read(source.look())
        if reading != last:
            last, changed = reading, now
        waited, lasted = now - started, now - changed
        settled = settle is not None and reading.at_rest and lasted >= settle
        if reading.holds:
            reached = now if reached is None else reached
            best_hold = max(best_hold or 0, now - reached)
            over = now - reached >= hold
        else:
            reached = None
            # A state that came just before the timeout still gets its time to settle.
            over = (settled and reading.final) or waited >= timeout + (
                settle if settle and not settled else 0
            )

        if over and reading.holds and (confirmed or not confirm):
            return None
        if over and confirmed:
            return Miss(lasted, settled, best_hold)
        if confirmed := over:
            source.confirm()
            continue
        # Time counts toward a verdict only while the controllers are there to change it.
        if (reading.holds or settle is not None) and now - probed >= timeouts.RECHECK:
            source.probe()
            probed = clock.monotonic()
            continue
        clock.sleep(min(1.0, (clock.monotonic() - now) * (1 / _DUTY_CYCLE - 1)))
        due = _TICK if reached is None else reached + hold - clock.monotonic()
        source.await_change(min(_TICK, due))
