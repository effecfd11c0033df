import pytest

from driver import write_scenario
from gpulab.scenario import arguments, loader
from gpulab.scenario.clock import next_stop
from gpulab.support.errors import InputError


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("5m", 300), ("1h30m", 5400), ("1.5h", 5400), ("2d", 172800)]
)
def test_durations(text, seconds):
    assert arguments.duration("it", text) == seconds


@pytest.mark.parametrize("given", [3600, "3600", "", "0s", "-1h", "1w", "30m1h", "5ms", None])
def test_what_is_no_duration_is_refused(given):
    with pytest.raises(InputError, match="must be a duration"):
        arguments.duration("it", given)


def stops(until, **options):
    found = [0]
    while found[-1] < until:
        found.append(next_stop(found[-1] + 0.1, **options))  # a step takes some real time too
    return found


def test_steps_end_on_round_times_and_a_year_takes_few():
    year = stops(365 * 86400)
    assert {30, 300, 1800, 3600, 5400, 4 * 3600, 86400, 7 * 86400} <= set(year)
    assert len(year) < 150


def test_no_step_is_longer_than_asked():
    assert stops(3600, longest=60)[6:] == list(range(60, 3601, 60))


@pytest.mark.parametrize(
    ("line", "needs_clock"),
    [
        ('lab.advance("1h")', True),
        ('lab.advance("5s", or_wait=True)', False),
        ("progress.advance(1)", False),
    ],
)
def test_the_loader_sees_whether_a_scenario_needs_the_clock(tmp_path, line, needs_clock):
    assert loader.load(write_scenario(tmp_path, line)).definition.needs.clock is needs_clock
