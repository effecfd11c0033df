"""Traces as other clusters write them: mapped columns, Helios, Acme, Philly, and Slurm's forms."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from gpulab.replay.trace import TraceJob
from gpulab.replay.traces import read_trace
from gpulab.support.errors import InputError

GI = 2**30
HELIOS = """\
job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
1,uA,vcOne,16,12,2,COMPLETED,2020-06-19 18:00:00,2020-06-19 18:01:00,2020-06-19 20:01:00,7200,60
2,uB,vcTwo,8,8,1,CANCELLED,2020-06-19 18:02:00,2020-06-19 18:09:00,2020-06-19 18:09:00,0,420
3,uB,vcTwo,0,4,1,FAILED,2020-06-19 18:05:00,2020-06-19 18:05:00,2020-06-19 18:05:00,0,0
"""
KALOS = """\
job_id,user,node_num,gpu_num,cpu_num,state,submit_time,start_time,end_time,duration,queue
a,u1,4,32,480,FAILED,2023-05-17 11:00+08:00,2023-05-17 11:10+08:00,2023-05-17 11:12+08:00,720,600.0
b,u2,1,8,120,CANCELLED,2023-05-17 11:01+08:00,,2023-05-17 11:03+08:00,120,
c,u2,1,8,120,RUNNING,2023-05-17 11:02+08:00,2023-05-17 11:03+08:00,,,60.0
"""
NOON = 1773489600


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, **options):
        path = tmp_path / "jobs.txt"
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return read_trace(path, columns=columns, **options)

    return read


def kinds(trace):
    return [note.split(",")[0].split(":")[0] for note in trace.notes]


@pytest.mark.parametrize(
    "columns", [(), ("name=job_id", "submit=submit_time", "gpus=gpu_num", "pods=node_num")]
)
def test_helios_divides_its_gpus_among_its_nodes(read, columns):
    trace = read(HELIOS, *columns)
    assert trace.jobs == (
        TraceJob("1", 0, 7200, 8, 2, "vcone", cpu=Decimal(6), line=2, start=60),
        TraceJob("3", 300, 0, 0, 1, "vctwo", cpu=Decimal(4), line=4, start=300),
    )
    assert "Jobs that never ran" in kinds(trace)


def test_acme_runs_from_start_to_end_and_its_queue_is_no_name(read):
    trace = read(KALOS)
    assert trace.jobs == (TraceJob("a", 0, 120, 8, 4, cpu=Decimal(120), line=2, start=600),)
    assert trace.origin == datetime(2023, 5, 17, 3, tzinfo=UTC)
    assert kinds(trace)[-2:] == ["Jobs that never ran", "Jobs that had not ended"]
    (job,) = read(KALOS, "queue=user", "cpu=").jobs
    assert (job.queue, job.cpu) == ("u1", 0)


@pytest.mark.parametrize("never", ["", "NaT", "NULL", "0", "1970-01-01 01:00", "0001-01-01"])
def test_ways_to_write_that_a_job_never_started(read, never):
    rows = (f"2026-03-14,{start},2026-03-15,1\n" for start in (never, "2026-03-14"))
    trace = read("submit,start,end,gpus\n" + "".join(rows))
    assert ([job.line for job in trace.jobs], kinds(trace)) == ([3], ["Jobs that never ran"])


def test_totals_with_no_pods_are_split_by_the_node(read):
    trace = read(
        "at,duration,gpus,ram\n0,9,8,1Gi\n1,9,32,8Gi\n2,9,9,\n",
        "submit=at",
        "total_gpus=gpus",
        "total_memory=ram",
    )
    assert [(job.name, job.gpus, job.pods, job.memory) for job in trace.jobs] == [
        ("line-2", 8, 1, GI),
        ("line-3", 8, 4, 2 * GI),
        ("line-4", 5, 2, 0),
    ]
    assert kinds(trace) == [
        "Jobs with no number of pods",
        "Jobs whose GPUs do not divide among their nodes",
    ]


@pytest.mark.parametrize(
    ("column", "title", "text", "expected"),
    [
        ("duration", "Runtime (min)", "1.5", 90),
        ("duration", "wall_hours", "2", 7200),
        ("duration", "wall_hours", "90m", 5400),
        ("duration", "elapsed_ms", "1500", 1.5),
        ("duration", "admin", "2", 2),
        ("memory", "mem_per_pod_GB", "16", 16 * GI),
        ("cpu", "cpu_milli", "500", Decimal("0.5")),
    ],
)
def test_a_title_may_give_the_unit(read, column, title, text, expected):
    (job,) = read(f"submit,duration,gpus,{title}\n0,1,1,{text}\n", f"{column}={title}").jobs
    assert getattr(job, column) == expected


def test_unix_times_in_milliseconds(read):
    text = f"sent_ms,began_ms,ended_ms,gpus\n{NOON}000,{NOON}500,{NOON + 60}500,1\n"
    trace = read(text, "submit=sent_ms", "start=began_ms", "end=ended_ms")
    assert (trace.jobs[0].start, trace.jobs[0].duration) == (0.5, 60)
    assert trace.origin == datetime(2026, 3, 14, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            (),
            ":2: the header has no column 'submit' .* --column OURS=THEIRS, from: id, sent, cards",
        ),
        (("submit",), "--column takes OURS=THEIRS, as in"),
        (("sent=submit",), "takes gpulab's name first.* unknown column 'sent'"),
        (("submit=snet",), ":2: --column submit: unknown column 'snet'; did you mean 'sent'"),
        (("submit=sent", "submit=id"), "gives both 'sent' and 'id' for 'submit'"),
        (("submit=sent", "gpus=cards", "total_gpus=id"), "gives both gpus and total_gpus"),
        (("submit=sent", "gpus=cards", "eligible=id"), "of another format"),
        (("submit=sent", "gpus=id"), ":3: id 'a' is not a number"),
    ],
)
def test_a_bad_mapping_of_columns_is_refused(read, columns, message):
    with pytest.raises(InputError, match=message):
        read("Jobs of March\nid,sent,cards,duration\na,0,1,5\n", *columns)


@pytest.mark.parametrize(
    ("queues", "message"),
    [(["a"], "takes THEIRS=OURS"), (["a="], "takes"), (["a=b", "A=c"], "both")],
)
def test_a_bad_mapping_of_queues_is_refused(read, queues, message):
    with pytest.raises(InputError, match=message):
        read(HELIOS, queues=queues)


def test_accounts_that_become_one_queue_are_named(read):
    trace = read("submit,duration,gpus,queue\n0,1,1,ml_a\n0,1,1,ML-a\n")
    assert {job.queue for job in trace.jobs} == {"ml-a"}
    assert trace.notes == ("Queues that differ only in _, - or a space were joined as 'ml-a'.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("submit,duration,gpus\n0,0.5,1\n1,0.083333333,1\n", ":3: duration .* count of days"),
        ("submit,start,end,duration,gpus\n0,0,7200,120,1\n", "120 s as written, or 7200 s from"),
        ("submit,start,end,duration,gpus\n0,0,90,90000,1\n", "give --column duration= for"),
        ("JobID|Submit|Elapsed|AllocTRES\n1|0|2:00|cpu=1\n", "'2:00' is ambiguous; .* 0:02:00 for"),
        ("submit,start,end,gpus\n2026-03-14,2026-03-14,9999-12-31,1\n", "over thirty years"),
        ("JobID|Submit|Start|End|Elapsed|AllocTRES\n1|0|0|7200|02:00|cpu=1\n", "--column elapsed="),
        ("JobID,Submit,ElapsedRaw,AllocTRES\n1,0,7.200,cpu=1\n", "is not a whole number"),
        ("submit,start,end,gpus\n0,9,5,1\n", ":2: the job ends at 5, before it starts"),
        ("submit,end,gpus\n0,9,1\n", r"no column 'duration' \(or 'start' and 'end'\)"),
        ("submit,duration,gpus\n26-03-14,1,1\n", "its year may be first or last"),
        ("submit,duration,gpus\n26/03/14,1,1\n26/03/15,1,1\n", "its year may be first or last"),
    ],
)
def test_a_time_with_two_readings_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_either_reading_of_a_duration_can_be_chosen(read):
    text = "submit,start,end,duration,gpus\n0,0,7200,120,1\n"
    assert [read(text, left_out).jobs[0].duration for left_out in ("duration=", "end=")] == [
        7200,
        120,
    ]
    trace = read(text + "0,0,60,60,1\n")
    assert [job.duration for job in trace.jobs] == [120, 60]
    assert kinds(trace) == ["Jobs whose duration is not the time from their start to their end"]


@pytest.mark.parametrize(
    ("reqmem", "gib"), [("64Gn", 64), ("2Gc", 20), ("64G", 32), ("1024c", 10), ("0?", 0), ("", 0)]
)
def test_cpus_and_memory_from_before_tres(read, reqmem, gib):
    text = f"JobID|Submit|Elapsed|NNodes|NCPUS|ReqMem|ReqGRES\n1|0|00:09|2|20|{reqmem}|gpu:1\n"
    (job,) = read(text).jobs
    assert (job.cpu, job.memory) == (10, gib * GI)


def test_memory_for_each_cpu_needs_the_cpus(read):
    with pytest.raises(InputError, match="ReqMem '2Gc' is for each CPU; export NCPUS"):
        read("JobID|Submit|Elapsed|ReqMem|ReqGRES\n1|0|00:09|2Gc|gpu:1\n")


def test_a_slurm_job_arrives_when_it_is_eligible(read):
    text = """\
JobID|Partition|Account|Submit|Eligible|Start|Elapsed|AllocTRES
1|short|a|100|700|760|00:09|gres/gpu=1
2|long|a|200|Unknown|200|00:09|gres/gpu=1
3|long|a|300|50|300|00:09|gres/gpu=1
"""
    trace = read(text, "queue=Partition")
    assert [(job.name, job.submit, job.start, job.queue) for job in trace.jobs] == [
        ("2", 0, 0, "long"),
        ("3", 100, 100, "long"),
        ("1", 500, 560, "short"),
    ]
    assert kinds(trace) == ["Jobs that became eligible after their submission"]
    assert read(text, end="700").notes == ()
    assert [job.name for job in read(text, "Eligible=").jobs] == ["1", "2", "3"]


def test_each_run_of_a_requeued_job_counts_and_missing_ones_are_named(read):
    rows = (
        "1|0|5|00:09|0|gres/gpu=1",
        "1|0|50|00:09|1|gres/gpu=1",
        "2|9|9|00:09|2|gres/gpu:1g.5gb=1",
    )
    trace = read("\n".join(["JobID|Submit|Start|Elapsed|Restarts|AllocTRES", *rows]))
    assert [job.name for job in trace.jobs] == ["1", "1#2", "2"]
    assert trace.notes[0].endswith("which sacct prints with -D: 1, on line 4.")
    assert "Jobs with MIG slices" in kinds(trace)


def slurm_job(number, state, eligible, start, elapsed, **more):
    counts = {("cpu", None): 8, ("mem", ""): 4096, ("energy", ""): -2, ("node", ""): 2}
    tres = [
        {"type": kind, "name": name, "count": count}
        for (kind, name), count in (counts | {("gres", "gpu"): 4}).items()
    ]
    times = {"submission": NOON, "eligible": eligible, "start": start, "elapsed": elapsed}
    return {
        "job_id": number,
        "account": "ml_a",
        "state": {"current": state},
        "time": times | {"end": start + elapsed if state == "COMPLETED" else 0},
        "tres": {"allocated": tres if start else [], "requested": tres},
        **more,
    }


def test_sacct_json_of_old_and_new_versions(read):
    unset = {"job_id": 0, "job_offset": {"set": False, "infinite": False, "number": 0}}
    task = {"job_id": 20, "task_id": {"set": True, "infinite": False, "number": 0}}
    jobs = [
        slurm_job(10, "COMPLETED", NOON, NOON + 5, 60, array={"job_id": 0, "task_id": None}),
        slurm_job(21, ["RUNNING"], NOON + 30, NOON + 40, 90, array=task, het=unset),
        slurm_job(30, ["CANCELLED"], 2**32 - 1, 0, 0),
    ]
    trace = read({"meta": {}, "jobs": jobs})
    assert [(job.name, job.submit, job.start, job.duration) for job in trace.jobs] == [
        ("10", 0, 5, 60),
        ("20_0", 30, 40, 90),
    ]
    lines = trace.path.read_text().splitlines()
    for job in trace.jobs:
        assert (job.gpus, job.pods, job.cpu, job.memory, job.queue) == (2, 2, 4, 2 * GI, "ml-a")
        assert '"submission"' in lines[job.line - 1]
    assert trace.jobs[0].line < trace.jobs[1].line
    assert kinds(trace)[:2] == ["Jobs that never ran", "Jobs that had not ended"]


def test_a_philly_job_runs_for_all_its_finished_attempts(read):
    def attempt(start, end, *gpus):
        times = [at and f"2017-10-07 {at}:00" for at in (start, end)]
        nodes = [{"ip": "m", "gpus": [f"gpu{n}" for n in range(count)]} for count in gpus]
        return {"start_time": times[0], "end_time": times[1], "detail": nodes}

    attempts = {
        "twice": [
            attempt(None, None),
            attempt("01:01", "01:03", 8),
            attempt("01:10", "01:15", 4, 4),
        ],
        "never": [],
        "running": [attempt("01:30", None, 1)],
    }
    common = {"vc": "ab12", "user": "u", "submitted_time": "2017-10-07 01:00:00"}
    trace = read([{"jobid": name, "attempts": found, **common} for name, found in attempts.items()])
    (job,) = trace.jobs
    assert job == TraceJob("twice", 0, 420, 4, 2, "ab12", line=job.line, start=60)
    assert kinds(trace)[1:] == ["Jobs that never ran", "Jobs that had not ended"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"jobs": [\n{"job_id": 1,', ":2: broken JSON"),
        ('{"jobs": ' + "[" * 100_000, "nested too deeply"),
        ({"jobs": []}, "the trace has no jobs"),
        ({"items": []}, "this JSON is neither from `sacct --json` nor"),
        ({"jobs": [{"job_id": 1, "submit_time": 5}]}, "this JSON is neither"),
        ({"jobs": [{"job_id": 1, "time": {"submission": 5}}]}, ":6: this job has no 'start'"),
        ({"jobs": [slurm_job(1, "FAILED", 0, NOON, 1), 7]}, "2 jobs, and 'submission' 1 times"),
        ({"jobs": [slurm_job(1, "FAILED", 0, NOON, 1, tres=3)]}, "a value of a wrong kind"),
    ],
    ids=range(8),
)
def test_other_json_is_refused_as_json(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
