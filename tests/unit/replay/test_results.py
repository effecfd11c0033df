"""A replay's figures and reports, from histories that are worked out by hand."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from gpulab.components.kueue import admissions
from gpulab.replay.results import Loop, ProductUse, WaitSpread
from gpulab.replay.setups import demands, matching
from gpulab.replay.trace import Trace, TraceJob
from gpulab.report.replay import plots
from gpulab.report.replay.page import replay_page
from gpulab.report.replay.text import lines, replay_json
from replays import HOUR, history, replayed

MARKUP = "<script>[bold]\x1b[2J"


VICTIM = history("victim", 0, 6, (0, 1, True), (2, 4))
URGENT = history("urgent", 1, 4, (1, 2), queue="b")
LATE = history("late", 3, 8, (4, 5))


def test_figures():
    (run,) = replayed(VICTIM, URGENT, LATE, history("huge", 0, 16)).runs
    assert run.makespan == 5 * HOUR
    assert run.gpu_use == (6 * 2 + 4 + 8) / (8 * 5)  # not the victim's first hour
    assert run.gpu_use_in_window == round((4 + 6) / (8 * 3), 4)
    assert [job.wait / HOUR for job in run.jobs] == [1, 0, 1, 5]
    assert run.wait == WaitSpread(p50=HOUR, p95=5 * HOUR, max=5 * HOUR)
    assert (run.evictions, run.lost_gpu_hours, run.never_started) == (1, 6, 1)
    assert run.idle_gpu_hours == 2 + 4 + 2 + 2  # the huge job waits all the time
    assert [(g.name, g.jobs, g.wait.max) for g in run.wait_by_queue] == [
        ("a", 3, 5 * HOUR),
        ("b", 1, 0),
    ]
    assert [(g.name, g.jobs) for g in run.wait_by_size] == [("2-4", 1), ("5-8", 2), ("9-32", 1)]


def test_a_wait_is_none_of_the_time_that_a_job_ran():
    found = replayed(history("x", 0, 8, (0, 10, True), (10.5, 21)), max_wait=HOUR)
    assert (found.runs[0].wait.max, found.exit_code) == (HOUR / 2, 0)


def test_a_job_that_is_left_waiting_waits_until_the_last_end_or_arrival():
    jobs = history("x", 0, 8, (1, 2, True)), history("y", 6, 16), history("z", 0, 1, (2, 3))
    (run,) = replayed(*jobs, max_wait=4 * HOUR).runs
    assert [job.wait / HOUR for job in run.jobs] == [1 + 4, 0, 2]
    assert (run.never_started, run.over_max_wait) == (1, 1)


def test_use_is_by_the_product_that_a_job_got_and_waits_by_those_that_it_asked_for():
    moved = history("moved", 0, 4, (0, 1, True), (2, 4), products=("a", "b"))
    moved.placements = [Counter(A=4), Counter(A=1, B=3)]
    (run,) = replayed(moved, history("x", 0, 99), products={"B": 6, "A": 4}).runs
    assert run.products == [ProductUse("A", 4, 2 / 16), ProductUse("B", 6, 6 / 24)]
    assert [(g.name, g.wait.max / HOUR) for g in run.wait_by_product] == [("any", 4), ("a|b", 1)]


def test_the_backlog_has_a_job_that_is_left_waiting_until_the_end():
    runs = replayed(history("x", 0, 4, (1, 2)), history("huge", 1, 16)).runs
    assert plots.backlog(runs).series[0].points == "0,150 450,150 450,0 900,0"


def test_a_quota_is_drawn_on_the_scale_of_its_queue():
    jobs = history("x", 0, 8, (0, 1)), history("y", 0, 1, (1, 2), queue="b")
    runs = replayed(*jobs, quotas={"a": 2}).runs
    (drawn,) = plots.use_against_quota(runs[0], runs)
    assert (drawn.series[0].name, drawn.quota) == ("a: quota 2", 150)


def test_percentiles_are_by_nearest_rank():
    (run,) = replayed(*(history(str(n), 0, 0, (n, n + 1)) for n in range(1, 21))).runs
    assert run.wait == WaitSpread(10 * HOUR, 19 * HOUR, 20 * HOUR)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (replayed(LATE, max_wait=HOUR), None),
        (replayed(LATE, max_wait=HOUR - 1), "1 job waited longer than 3599 s"),
        (replayed(history("huge", 0, 16)), "1 job never started: too-large"),
        (replayed(history("x", 0, 8, (0, 1, True))), "never started again after an eviction"),
        (replayed(LATE, loops=[Loop(5.0, ("x", "y"))]), "at 5 s: x, y"),
    ],
)
def test_each_finding_is_shown_and_exits_1(found, said):
    assert found.exit_code == (said is not None)
    for shown in ("\n".join(map(str, lines(found))), replay_page(found)):
        assert (said or "Makespan") in shown
        assert "Not to scale" in shown


def test_the_json_has_the_promised_keys():
    text = replay_json(replayed(VICTIM, history("huge", 0, 16)))
    document = json.loads(text)
    (run,) = document["runs"]
    assert document["schema"] == 1
    assert run.keys() >= {"scheduler", "version", "makespan", "gpu_use", "wait", "jobs"}
    assert run["wait"] == {"p50": 3600, "p95": 14400, "max": 14400}
    victim = {"name": "victim", "submit": 0, "start": 7200, "end": 14400, "evictions": 1}
    assert run["jobs"][0].items() >= victim.items()
    assert (run["jobs"][1]["start"], run["jobs"][1]["end"]) == (None, None)
    assert "7200.0" not in text


def test_the_page_is_whole_and_keeps_names_as_text():
    page = replay_page(replayed(history(MARKUP, 0, 16, queue=MARKUP), LATE))
    assert "&lt;script&gt;" in page
    assert not re.search("<script|\x1b|src=|href=", page)
    assert page.count("<svg") == 3


def test_use_is_stacked_by_queue():
    runs = replayed(history("x", 0, 4, (0, 2)), history("y", 1, 2, (1, 2), queue="b")).runs
    a, b = plots.use_over_time(runs[0], runs).series
    assert a.points == "0,100 900,100 900,200 0,200"
    assert b.points == "0,100 450,100 450,50 900,50 900,100 0,100"


def test_many_queues_share_a_colour():
    runs = replayed(*(history(str(n), 0, n, (0, 1), queue=f"q{n:02}") for n in range(30))).runs
    names = [series.name for series in plots.use_over_time(runs[0], runs).series]
    assert names == [*(f"q{n}" for n in range(23, 30)), "other queues"]


def test_the_queues_with_the_most_gpu_hours_keep_a_colour():
    brief = [history(str(n), 0, 2, (0, 1), queue=f"q{n}") for n in range(11)]
    runs = replayed(*brief, history("x", 0, 1, (0, 50), queue="long")).runs
    assert "long" in [series.name for series in plots.use_over_time(runs[0], runs).series]


def test_the_axis_of_waits_ends_at_the_worst():
    across = plots.waits(replayed(history("x", 0, 1, (2.2, 3))).runs).across
    assert [label for _, label in across] == ["0 s", "60 s", "5 min", "30 min", "2.2 h"]
    assert across[-1][0] == plots.WIDTH


def test_a_page_says_that_no_job_started_in_place_of_empty_plots():
    page = replay_page(replayed(history("huge", 0, 16)))
    assert "No job ran." in page and "<svg" not in page


def test_a_name_stays_on_its_line():
    shown = list(map(str, lines(replayed(history("a\nb", 0, 16, queue="c\td")))))
    assert r"  a\nb  it said a\nb" in shown
    assert any(line.startswith(r"c\td (1 job)") for line in shown)


def test_a_long_limit_on_waits_is_shown_whole():
    found = replayed(history("x", 0, 1, (400, 401)), max_wait=1234567.0)
    assert "waited longer than 1234567 s" in replay_page(found)


def test_a_product_is_matched_by_whole_words():
    products = ["NVIDIA-A100-SXM4-80GB", "NVIDIA-A10", "T4"]
    assert matching(["a100"], products) == ["NVIDIA-A100-SXM4-80GB"]
    assert matching(["A10", "t4", "H100"], products) == ["NVIDIA-A10", "T4"]


def test_priorities_keep_their_values_and_names_sort_by_arrival():
    jobs = [TraceJob(f"j{n}", n, 1, 1, priority=(1000, -5, 50)[n % 3]) for n in range(12)]
    asked = demands(Trace(Path("t"), tuple(jobs)), None, ())
    assert [demand.priority for demand in asked[:3]] == [1000, -5, 50]
    assert [demand.name for demand in asked] == sorted({demand.name for demand in asked})


def test_pods_follow_a_topology_assignment():
    def part(count, values, pods):
        return {"domainCount": count, "valuesPerLevel": [values], "podCounts": pods}

    slices = [
        part(2, {"individual": {"prefix": "node-", "roots": ["1", "2"]}}, {"individual": [2, 1]}),
        part(1, {"universal": "other"}, {"universal": 1}),
    ]
    assigned = {"flavors": {"cpu": "f"}, "topologyAssignment": {"levels": ["h"], "slices": slices}}
    workload = {
        "spec": {"podSets": [{"count": 4, "template": {"spec": {}}}]},
        "status": {"admission": {"podSetAssignments": [assigned]}},
    }
    flavor = {"nodeLabels": {"pool": "a"}, "tolerations": [{"key": "k"}]}
    assert list(admissions.pod_specs(workload, {"f": flavor})) == [
        {"nodeSelector": {"pool": "a", "h": node}, "tolerations": [{"key": "k"}]}
        for node in ("node-1", "node-1", "node-2", "other")
    ]
