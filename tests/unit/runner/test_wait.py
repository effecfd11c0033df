"""The loop behind every verdict, on a clock of its own."""

import pytest

from gpulab.runner.watcher import Miss, Reading, Watcher
from gpulab.support import timeouts
from gpulab.support.errors import LabError

YES = Reading(True, "expected", is_steady=True)
NO = Reading(False, "other", is_steady=True)
ELSE = Reading(False, "yet another", is_steady=True)
MOVING = Reading(False, "other", is_steady=False)
FINAL = Reading(False, "other", is_steady=True, final=True)


class Timeline:
    """A clock, and a lab that gives each reading from its time on. The clock starts anywhere."""

    _skipped = 0

    def __init__(self, readings, *, stale_after=None, hangs_at=None, cost=0, start=0):
        self.readings, self.stale_after, self.hangs_at = readings, stale_after, hangs_at
        self.now, self.cost, self.start = 0, cost, start
        self.looks, self.probes, self.confirms = [], [], []

    def monotonic(self):
        return self.start + self.now

    def sleep(self, seconds):
        self.now += max(seconds, 0)

    await_change = _await_change_or_skip = sleep

    def look(self):
        assert self.now < 1000 and len(self.looks) < 10_000, "the wait never ends"
        self.looks.append(self.now)
        seen = self.now if self.stale_after is None else min(self.now, self.stale_after)
        self.now += self.cost
        return self.readings[max(since for since in self.readings if since <= seen)]

    def probe(self):
        self.probes.append(self.now)
        if self.hangs_at is not None and self.now >= self.hangs_at:
            raise LabError("it hangs")

    def confirm(self):
        self.confirms.append(self.now)
        self.stale_after = None
        self.probe()

    def wait(self, timeout=30, hold=1, settle=None, **options):
        return Watcher.until(
            self, lambda reading: reading, timeout, hold, settle, clock=self, **options
        )


@pytest.mark.parametrize("start", [0, 5000])
@pytest.mark.parametrize(
    ("readings", "hold", "ends"),
    [
        ({0: YES}, 0, 0),
        ({0: YES}, 1, 1),
        ({0: YES}, 0.125, 0.125),
        ({0: NO, 5: YES}, 3, 8),
        ({0: YES, 2: NO, 4: YES}, 3, 7),
        ({0: NO, 30: YES}, 10, 40),
    ],
)
def test_a_state_passes_as_soon_as_it_has_held_without_a_break(readings, hold, ends, start):
    lab = Timeline(readings, start=start)
    assert lab.wait(hold=hold) is None
    assert lab.now == ends


@pytest.mark.parametrize("start", [0, 5000])
@pytest.mark.parametrize(
    ("readings", "ends", "miss"),
    [
        ({0: NO}, 30, Miss(30, False, None)),
        ({0: NO, 20: ELSE}, 30, Miss(10, False, None)),
        ({0: NO, 30.25: YES}, 30, Miss(30, False, None)),
        ({0: FINAL}, 30, Miss(30, False, None)),
        ({0: NO, 1: YES, 3: NO, 5: YES, 6: NO}, 30, Miss(24, False, 1.75)),
        ({0: NO, 1: YES, 1.25: NO}, 30, Miss(28.75, False, 0)),
        ({0: NO, 29: YES, 33: NO}, 33, Miss(0, False, 3.75)),
    ],
)
def test_a_miss_comes_at_the_timeout_and_says_what_was_seen(readings, ends, miss, start):
    lab = Timeline(readings, start=start)
    assert lab.wait(hold=5) == miss
    assert lab.now == ends


def test_a_timeout_of_zero_looks_once_and_confirms():
    lab = Timeline({0: NO, 0.25: YES})
    assert lab.wait(timeout=0) == Miss(0, False, None)
    assert lab.confirms == [0]


@pytest.mark.parametrize(
    ("readings", "ends", "is_steady"),
    [
        ({0: NO}, 30, True),
        ({0: FINAL}, 2, True),
        ({0: MOVING, 5: FINAL}, 7, True),
        ({0: FINAL, 1: ELSE, 1.5: FINAL}, 3.5, True),
        ({0: MOVING, 29: NO}, 31, True),
        ({0: MOVING}, 32, False),
        ({0: Reading(False, "other", is_steady=False, final=True)}, 32, False),
        ({second: (NO, ELSE)[second % 2] for second in range(99)}, 32, False),
    ],
)
def test_only_a_final_state_that_has_settled_ends_a_wait_early(readings, ends, is_steady):
    lab = Timeline(readings)
    assert lab.wait(settle=2).is_steady is is_steady
    assert lab.now == ends


def test_a_slow_feature_is_not_taken_for_an_absent_one():
    assert Timeline({0: NO, 29: YES}).wait(settle=2) is None


def test_a_settle_that_is_longer_than_the_timeout_is_waited_for():
    lab = Timeline({0: MOVING, 1: NO})
    assert lab.wait(timeout=5, settle=35) == Miss(35, True, None)


@pytest.mark.parametrize("hold", [0, 10])
def test_a_pass_is_read_again_once_the_watches_are_current(hold):
    lab = Timeline({-1: YES, 0: NO}, stale_after=-1)
    assert lab.wait(hold=hold, confirm=True) is not None
    assert lab.confirms == [hold, 30]


def test_a_miss_is_read_again_too():
    assert Timeline({0: NO, 5: YES}, stale_after=1).wait() is None


@pytest.mark.parametrize(("options", "confirms"), [({}, []), ({"confirm": True}, [1])])
def test_a_pass_is_confirmed_once_and_only_if_asked(options, confirms):
    lab = Timeline({0: YES})
    assert lab.wait(**options) is None
    assert lab.confirms == confirms


@pytest.mark.parametrize("reading", [YES, NO])
def test_no_verdict_comes_from_a_lab_that_hangs(reading):
    with pytest.raises(LabError):
        Timeline({0: reading}, hangs_at=0).wait(hold=0, confirm=True)


@pytest.mark.parametrize(("reading", "settle"), [(YES, None), (NO, 2)])
def test_controllers_are_probed_while_time_counts_toward_a_verdict(reading, settle):
    lab = Timeline({0: reading}, hangs_at=5)
    with pytest.raises(LabError):
        lab.wait(hold=600, settle=settle)
    assert lab.probes == [timeouts.RECHECK * n for n in (1, 2, 3)]


def test_they_are_left_alone_while_a_state_is_awaited():
    lab = Timeline({0: NO})
    lab.wait()
    assert lab.probes == [30]


@pytest.mark.parametrize(("cost", "period"), [(0, 0.25), (0.0625, 0.875), (2, 3.25)])
def test_evaluating_leaves_most_of_the_time_to_the_controllers(cost, period):
    lab = Timeline({0: NO}, cost=cost)
    lab.wait()
    assert lab.looks[:3] == [0, period, 2 * period]


def test_a_quick_wait_ends_at_its_timeout_and_confirms_nothing():
    lab = Timeline({0: NO})
    assert lab.wait(timeout=0.125, hold=0, quick=True) == Miss(0.125, False, None)
    assert (lab.now, lab.confirms, lab.probes) == (0.125, [], [])


def test_a_quick_wait_does_not_pause_after_a_costly_reading():
    lab = Timeline({0: NO, 1: YES}, cost=1)
    assert lab.wait(hold=0, quick=True) is None
    assert lab.looks == [0, 1.25]
