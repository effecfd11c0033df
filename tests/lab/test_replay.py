"""Replays on real schedulers, of traces whose outcome can be worked out by hand."""

import json
import random
import signal

import pytest

from driver import REPOSITORY, Driver, read_until
from gpulab.components.kai.api import QUEUE as KAI_QUEUE
from gpulab.components.kueue.api import CLUSTER_QUEUE, RESOURCE_FLAVOR
from gpulab.components.tenancy import manifest
from gpulab.components.volcano.api import QUEUE as VOLCANO_QUEUE
from gpulab.hardware.shape import GPU

pytestmark = pytest.mark.thorough
SLOW = pytest.mark.slow
ALL = ["kueue", "kai", "volcano"]
FIRST_IN_CI = ["kueue", pytest.param("kai", marks=SLOW), pytest.param("volcano", marks=SLOW)]
HEADER = "name,submit,duration,gpus,pods,priority,queue\n"

#: On one node of 8 GPUs. A row is name, submit, duration, GPUs, pods, and then its start.
BY_HAND = [
    # First in, first out, though all arrive in one second and their names sort otherwise.
    ("fifo-d", 0, 100, 8, 1, 0),
    ("fifo-c", 0, 100, 8, 1, 100),
    ("fifo-b", 0, 100, 8, 1, 200),
    ("fifo-a", 0, 100, 8, 1, 300),
    # A small job passes one that does not fit, and holds it up.
    ("half", 1000, 100, 4, 1, 1000),
    ("whole", 1010, 100, 8, 1, 1220),
    ("backfill", 1020, 200, 2, 1, 1020),
    # A gang takes nothing until all of it fits, and gives back everything at once.
    ("most", 2000, 100, 5, 1, 2000),
    ("gang", 2010, 100, 2, 4, 2100),
    ("beside", 2020, 50, 3, 1, 2020),
    ("after-gang", 2110, 10, 8, 1, 2200),
    ("last", 2120, 10, 2, 1, 2210),
    # Jobs that end at one instant end together, and before an arrival.
    ("left", 3000, 100, 4, 1, 3000),
    ("right", 3000, 100, 4, 1, 3000),
    ("large", 3010, 100, 8, 1, 3100),
    ("small", 3020, 100, 4, 1, 3200),
    ("instant", 3300, 0, 8, 1, 3300),
    ("too-large", 3300, 100, 16, 1, None),
]

#: A victim is the last to have started of those with the lowest priority, and it starts over.
PREEMPTION = """\
first,0,500,4,1,1,team
second,0,500,4,1,1,team
urgent,100,200,4,1,9,team
"""
#: On a full cluster, `enqueue` would stop a job before it could preempt.
VOLCANO_PREEMPTS = """\
custom:
  scheduler_config_override: {actions: "allocate, preempt, backfill"}
"""
#: Nothing says which of two jobs may evict the other, so each may.
VOLCANO_LOOPS = """\
custom:
  scheduler_config_override:
    actions: enqueue, allocate, preempt
    tiers:
      - plugins: [{name: gang, enablePreemptable: false}, {name: conformance}, {name: predicates}]
"""


def queues(preemption=True, strategy="BestEffortFIFO"):
    flavors = [{"name": "any", "resources": [{"name": GPU, "nominalQuota": 8}]}]
    kueue = {
        "namespaceSelector": {"matchLabels": {"team": "a"}},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
        "queueingStrategy": strategy,
        "preemption": {"withinClusterQueue": "LowerPriority" if preemption else "Never"},
    }
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    kai = {"resources": dict.fromkeys(("gpu", "cpu", "memory"), unbounded)}
    objects = [
        manifest(RESOURCE_FLAVOR, "any", {}),
        manifest(CLUSTER_QUEUE, "team", kueue),
        manifest(KAI_QUEUE, "team", kai),
        manifest(VOLCANO_QUEUE, "team", {"weight": 1}),
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


@pytest.fixture
def replay(tmp_path):
    driver = Driver(tmp_path)

    def run(rows, *options, code=0, **files):
        for stem, text in files.items():
            (tmp_path / f"{stem}.yaml").write_text(text)
        (tmp_path / "trace.csv").write_text(HEADER + rows)
        run.output = driver("replay", "trace.csv", "--json", "out.json", *options, code=code)
        return json.loads((tmp_path / "out.json").read_text())["runs"]

    run.driver = driver
    yield run
    assert list(tmp_path.glob("labs/*/")) == []


def outcomes(run):
    return {job["name"]: (job["start"], job["end"], job["evictions"]) for job in run["jobs"]}


@pytest.mark.parametrize("scheduler", FIRST_IN_CI)
def test_order_backfill_and_gangs(replay, scheduler, tmp_path):
    rows = "".join(",".join(map(str, row[:5])) + ",,\n" for row in BY_HAND)
    options = ("--scheduler", scheduler, "--shape", "single", "--html", "out.html")
    (run,) = replay(rows, *options, code=1)
    assert {job["name"]: job["start"] for job in run["jobs"]} == {r[0]: r[5] for r in BY_HAND}
    assert (run["makespan"], run["evictions"], run["never_started"]) == (3300, 0, 1)
    assert run["jobs"][-1]["reason"] in ("too-large", "quota-too-small")
    assert "1 job never started" in replay.output
    assert "1 job never started" in (tmp_path / "out.html").read_text()


@SLOW
@pytest.mark.parametrize("scheduler", ALL)
def test_preemption(replay, scheduler):
    options = ("--scheduler", scheduler, "--shape", "single", "--values", "volcano=volcano.yaml")
    (run,) = replay(PREEMPTION, *options, "-f", "q.yaml", q=queues(), volcano=VOLCANO_PREEMPTS)
    assert outcomes(run) == {"first": (0, 500, 0), "second": (300, 800, 1), "urgent": (100, 300, 0)}
    assert run["lost_gpu_hours"] == round(4 * 100 / 3600, 4)


@SLOW
def test_kai_protects_a_priority_of_100_and_takes_a_negative_one(replay):
    rows = (
        "kept,0,500,4,1,100,\nlow,0,500,4,1,-5,\nurgent,100,200,4,1,1000,\nnext,110,50,4,1,900,\n"
    )
    (run,) = replay(rows, "--scheduler", "kai", "--shape", "single")
    assert outcomes(run) == {
        "kept": (0, 500, 0),
        "low": (350, 850, 1),
        "urgent": (100, 300, 0),
        "next": (300, 350, 0),
    }


@SLOW
def test_a_preemption_loop_is_reported_and_the_replay_goes_on(replay):
    rows = "one,0,100,8,1,,\nother,10,100,8,1,,\n"
    options = ("--scheduler", "volcano", "--shape", "single", "--values", "volcano=volcano.yaml")
    (run,) = replay(rows, *options, code=1, volcano=VOLCANO_LOOPS)
    assert run["loops"] == [{"time": 10, "jobs": ["one", "other"]}]
    assert outcomes(run) == {"one": (110, 210, 4), "other": (10, 110, 3)}


@SLOW
def test_configurations_stand_side_by_side(replay):
    configurations = ("--config", "on=on.yaml", "--config", "off=off.yaml", "--max-wait", 350)
    options = ("--scheduler", "kueue", "--shape", "single", "--jobs", 2, *configurations)
    on, off = replay(PREEMPTION, *options, code=1, on=queues(), off=queues(preemption=False))
    assert (on["configuration"], on["evictions"], on["over_max_wait"]) == ("on", 1, 0)
    assert (off["configuration"], off["evictions"], off["over_max_wait"]) == ("off", 0, 1)
    assert outcomes(off)["urgent"] == (500, 700, 0)
    assert on["quotas"] == {"team": 8}


@SLOW
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_mistake_in_the_last_configuration_is_found_before_any_run(replay, tmp_path, jobs):
    (tmp_path / "trace.csv").write_text(HEADER + PREEMPTION)
    (tmp_path / "good.yaml").write_text(queues())
    (tmp_path / "bad.yaml").write_text(queues(strategy="StrictFifo"))
    configurations = [f"--config={each}.yaml" for each in ("a=good", "b=good", "c=good", "d=bad")]
    options = ("--scheduler=kueue", "--shape=single", f"--jobs={jobs}", *configurations)
    output = replay.driver("replay", "trace.csv", *options, code=2)
    assert "bad.yaml:1" in output and "StrictFifo" in output
    assert "jobs ended" not in output


@SLOW
def test_runs_have_their_own_nodes_and_repeats(replay):
    pools = [
        dict(name=name.lower(), nodes=1, gpus=n, product=name) for name, n in (("A", 4), ("B", 8))
    ]
    options = ("--scheduler=kueue", "--config=one=single", "--config=two=two.yaml", "--repeats=2")
    runs = replay("big,0,100,8,1,,\nsmall,0,50,4,1,,\n", *options, two=json.dumps({"pools": pools}))
    found = [(run["configuration"], run["repeat"], run["gpus"], run["wait"]["max"]) for run in runs]
    assert found == [("one", 1, 8, 100), ("one", 2, 8, 100), ("two", 1, 12, 0), ("two", 2, 12, 0)]
    assert runs[-1]["products"] == [
        {"name": "A", "gpus": 4, "gpu_use": 0.5},
        {"name": "B", "gpus": 8, "gpu_use": 1},
    ]
    assert [run["random"] for run in runs] == [None] * 4


@SLOW
@pytest.mark.parametrize(
    ("program", "ending"),
    [("vc-scheduler", signal.SIGKILL), ("vc-controller", signal.SIGSTOP)],
)
def test_a_broken_scheduler_ends_its_run_and_no_other(replay, tmp_path, program, ending):
    (tmp_path / "trace.csv").write_text(HEADER + "".join(f"j{n},{n},1,8,1,,\n" for n in range(300)))
    options = ("--scheduler=volcano", "--scheduler=kueue", "--shape=single", "--json=out.json")
    with replay.driver.started("replay", "trace.csv", *options) as process:
        read_until(process, "jobs ended")
        (lab,) = tmp_path.glob("labs/*/")
        (found,) = (p for p in Driver(tmp_path, lab.name).processes() if program in p.name())
        found.send_signal(ending)
        assert "replayed in" not in read_until(process, "no result")
        assert "Makespan" in process.stdout.read()
        assert process.wait() == 3
    saved = json.loads((tmp_path / "out.json").read_text())
    assert [run["scheduler"] for run in saved["runs"]] == ["kueue"]
    assert [title.split()[0] for title in saved["unfinished"]] == ["volcano"]


@SLOW
def test_nothing_passes_the_head_of_a_strict_queue(replay):
    rows = "half,0,100,4,1,,\nwhole,10,100,8,1,,\nsmall,20,10,2,1,,\n"
    options = ("--scheduler", "kueue", "--shape", "single", "-f", "q.yaml")
    (run,) = replay(rows, *options, q=queues(strategy="StrictFIFO"))
    assert [job["start"] for job in run["jobs"]] == [0, 100, 200]


@SLOW
def test_a_captured_queue_takes_back_what_another_borrowed(replay):
    rows = "".join(f"r{n},0,1000,8,1,,research\n" for n in range(4)) + "p,100,200,8,1,,production"
    (run,) = replay(rows, "--from", REPOSITORY / "examples/capture")
    undisturbed = dict.fromkeys(("r0", "r1", "r2"), (0, 1000, 0))
    assert outcomes(run) == {**undisturbed, "r3": (300, 1300, 1), "p": (100, 300, 0)}


@SLOW
@pytest.mark.parametrize("scheduler", ALL)
def test_two_runs_agree(replay, scheduler):
    draw = random.Random(7)
    sizes = [(1, 1), (2, 1), (4, 1), (8, 1), (2, 2), (1, 3)]
    rows = "".join(
        "job-{},{},{},{},{},{},team\n".format(
            n, 10 * (n // 4), 10 * draw.randint(1, 6), *draw.choice(sizes), draw.randint(1, 3)
        )
        for n in range(24)
    )
    options = ("--scheduler", scheduler, "--shape", "single", "--values", "volcano=volcano.yaml")
    files = {"q": queues(), "volcano": VOLCANO_PREEMPTS}
    first, second = (replay(rows, *options, "-f", "q.yaml", **files) for _ in range(2))
    assert first == second
    assert first[0]["evictions"] > 0 and first[0]["wait"]["p50"] > 0


@SLOW
def test_an_interrupt_keeps_finished_runs_and_stops_those_side_by_side(replay, tmp_path):
    (tmp_path / "trace.csv").write_text(HEADER + PREEMPTION)
    options = ("--scheduler=kueue", "--shape=single", "--repeats=9", "--jobs=2", "--json=out.json")
    with replay.driver.started("replay", "trace.csv", *options) as process:
        read_until(process, "#3: start a lab")
        process.send_signal(signal.SIGINT)
        assert "Incomplete: there is no result for" in process.stdout.read()
        assert process.wait() == 130
    saved = json.loads((tmp_path / "out.json").read_text())
    assert saved["runs"] and len(saved["runs"]) + len(saved["unfinished"]) == 9


@SLOW
def test_an_interrupt_leaves_no_lab(replay, tmp_path):
    rows = "".join(f"job-{n},{n},100,8,1,,\n" for n in range(500))
    (tmp_path / "trace.csv").write_text(HEADER + rows)
    with replay.driver.started("replay", "trace.csv", "--scheduler", "kueue") as process:
        read_until(process, "of 500 jobs ended")
        (lab,) = tmp_path.glob("labs/*/")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert Driver(tmp_path, lab.name).processes() == []
