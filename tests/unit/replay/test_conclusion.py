"""What a replay concludes from several runs, and the tables that compare them."""

import re

from gpulab.replay.playback import Tick
from gpulab.report.replay.conclusion import conclusion, findings
from gpulab.report.replay.tables import tables
from gpulab.report.replay.text import how_far, markdown
from replays import history, run, together


def waiting(name, *hours, **more):
    """A run in which each job waits this long, or for good if None."""
    jobs = [
        history(f"j{n}", 0, 1, *([] if wait is None else [(wait, wait + 1)]), queue=f"q{n}")
        for n, wait in enumerate(hours)
    ]
    return run(*jobs, configuration=name, **more)


def said(*runs, **more):
    return conclusion(together(*runs, **more), str)


def rows(key, *runs):
    return {name: cells for name, *cells in tables(together(*runs), str)[key].rows}


def test_a_run_that_starves_jobs_does_not_win_by_ending_sooner():
    starving, serial = waiting("starving", 0, *[None] * 9), waiting("serial", *range(10))
    assert starving.wait.p95 < serial.wait.p95
    assert said(starving, serial)[0] == (
        "s v1 (serial) leaves the fewest jobs waiting for good: 0, against 9 for s v1 (starving)."
    )
    assert rows("overall", starving, serial)["95th percentile wait"] == [">60 min", "9 h"]
    assert rows("differences", starving, serial)["Jobs that wait less"] == ["-", "9"]


def test_a_run_that_is_ruled_out_is_named():
    found = said(waiting("a", 3, 4), waiting("b", 2, 2), waiting("c", 0, None))
    assert found[0].startswith("s v1 (b) has the shortest waits: its 95th percentile is 2 h")
    assert "More jobs are left waiting for good under s v1 (c)." in found


def test_the_winner_comes_with_what_it_costs():
    today, bought = waiting("today", 0, 9), waiting("buy", 3, 4, products={"H100": 16})
    assert said(today, bought)[1] == (
        "Against s v1 (today), it needs 8 more GPUs and "
        "raises a queue's 95th percentile (q0, 0 s to 3 h)."
    )
    assert rows("differences", today, bought)["Queue that gains most"] == ["-", "q1, 9 h to 4 h"]


def test_the_mean_breaks_a_tie_and_equal_runs_are_level():
    assert "end: 2 h, against 3 h for s v1 (a)" in said(waiting("a", 2, 4), waiting("b", 0, 4))[0]
    assert said(waiting("a", 2), waiting("b", 2)) == ["s v1 (a) and s v1 (b) are level on waits."]


def test_no_run_wins_within_the_spread_of_the_repeats():
    def repeated(name, *hours):
        return [waiting(name, wait, repeat=n, random="Dice") for n, wait in enumerate(hours, 1)]

    a, b = repeated("a", 2, 5, 3), repeated("b", 4, 6, 7)
    assert said(*a, *b) == [
        "s v1 (a) and s v1 (b) are level on waits, within the spread of their repeats."
    ]
    assert rows("overall", *a, *b)["Worst wait"] == ["3 h (2 h to 5 h)", "6 h (4 h to 7 h)"]
    assert said(*a, *repeated("b", 6, 6, 7))[0].startswith("s v1 (a) has the shortest waits")


def test_one_random_run_and_a_missing_one_are_named():
    assert said(waiting("a", 2, random="Dice"), unfinished=["s v1 b"])[1:] == [
        "Incomplete: there is no result for s v1 b.",
        "Another run of s v1 (a) may differ; --repeats shows by how much.",
    ]


def test_a_finding_says_how_many_repeats_have_it():
    found = together(waiting("a", None), waiting("a", 1, repeat=2), waiting("a", None, repeat=3))
    assert [finding for finding, _ in findings(found, str)] == [
        "s v1 (a): 1 job never started: too-large (in 2 of 3 repeats)"
    ]


def test_markdown_keeps_every_name_in_a_code_span():
    name = "@x|<b>[l](u)\n#1"
    jobs = [history(name, 0, 1, *own, queue=name, products=(name,)) for own in ([], [(1, 2)])]
    about = dict(configured_by=[name], quotas={name: 4}, random="Dice")
    runs = (run(job, configuration=f"{name}{n}", **about) for n, job in enumerate(jobs))
    text = markdown(together(*runs, unfinished=[name]))
    assert r"`@x\|<b>[l](u) #1`" in text
    assert not re.search(r"@x|<b>|#1", re.sub("`[^`\n]*`", "", text))


def test_the_time_left_counts_arrivals_and_ends():
    tick = Tick(time=7200, jobs=100, ended=10, running=10, waiting=20)
    assert how_far(tick, 60).endswith("10 running, 20 waiting; about 3 min left")
    assert "left" not in how_far(tick, 0)
