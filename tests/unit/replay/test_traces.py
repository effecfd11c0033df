"""Reading traces: each format, the ways in which people save one, and windows."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from gpulab.replay import traces
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces import read_trace
from gpulab.support.errors import InputError

GI = 2**30
OWN = """\
name,submit,duration,gpus,pods,queue,priority,cpu,memory,product
late,160,30,1,,,,,,
train,100,1h30m,8,2,research,5,500m,16Gi,T4|NVIDIA A10
prep,100,0,0,1,data,-1,4,2G,
"""
OPENB = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
t-0,4000,1024,2,1000,,LS,Running,0,500,20
t-1,1500,2048,1,250,T4|A10|T4,BE,Failed,86400,86500,86400
t-2,1000,1024,1,1000,,BE,Pending,86500,86600,
t-3,1000,512,0,0,,Burstable,Succeeded,172799,172900,172800
t-4,1000,512,1,1000,,Guaranteed,Succeeded,172800,172900,172800
"""
SACCT = """\
JobID|JobName|Account|Submit|Start|End|Elapsed|State|AllocTRES|ReqTRES
70|"a|b|vision|2026-03-14T09:00:00|2026-03-14T09:10:00|2026-03-15T11:10:00|1-02:00:00|COMPLETED|billing=64,cpu=64,gres/gpu:a100=16,gres/gpu=16,gres/gpumem=9G,mem=1T,node=2|cpu=1
70.batch|batch|vision|2026-03-14T09:10:00|2026-03-14T09:10:00|2026-03-15T11:10:00|1-02:00:00|COMPLETED|cpu=32,gres/gpu=8,node=1|
71_1|sweep|speech|2026-03-14T09:00:30|2026-03-14T09:01:00|2026-03-14T09:06:07|05:07|FAILED|cpu=4,gres/gpu=1,mem=512,node=1|cpu=4
71_[2-9%2]|sweep|speech|2026-03-14T09:00:30|Unknown|Unknown|00:00:00|PENDING||cpu=4,gres/gpu=1
72|gone|speech|2026-03-14T09:02:00|2026-03-14T09:03:00|2026-03-14T09:03:00|00:00:00|CANCELLED by 5|\
|cpu=4,gres/gpu=1
73|serve|speech|2026-03-14T10:00:00|2026-03-14T10:00:00|Unknown|02:00:00|RUNNING|cpu=3,gres/gpu=3,mem=1.50G,node=2|cpu=3
"""


@pytest.fixture
def read(tmp_path):
    def read(content, format=None, start=None, end=None, columns=(), queues=()):
        path = tmp_path / "jobs.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(path, format, start, end, columns, queues)

    return read


def submitted_at(*times):
    rows = (f'j{index},"{time}",1,1\n' for index, time in enumerate(times))
    return "name,submit,duration,gpus\n" + "".join(rows)


def test_gpulabs_own_format_is_sorted_by_arrival_and_counted_from_the_first(read):
    trace = read(OWN)
    products = ("T4", "NVIDIA-A10")
    assert trace.jobs == (
        TraceJob("train", 0, 5400, 8, 2, "research", 5, Decimal("0.5"), 16 * GI, products, line=3),
        TraceJob("prep", 0, 0, 0, 1, "data", -1, Decimal(4), 2 * 10**9, line=4),
        TraceJob("late", 60, 30, 1, line=2),
    )
    assert trace.notes == ()


def test_openb_tasks_run_from_scheduling_to_deletion_on_whole_gpus(read):
    trace = read(OPENB)
    assert trace.jobs[:2] == (
        TraceJob("t-0", 0, 480, 2, priority=3, cpu=Decimal(4), memory=GI, line=2, start=20),
        TraceJob("t-1", 86400, 100, 1, 1, None, 0, Decimal("1.5"), 2 * GI, ("T4", "A10"), 3, 86400),
    )
    assert [(job.gpus, job.priority) for job in trace.jobs[2:]] == [(0, 1), (1, 2)]
    assert trace.notes == (
        "Tasks with a share of a GPU, rounded up to a whole one: 1, on line 3.",
        "Tasks that were never scheduled, left out since they have no duration: 1, on line 4.",
    )


def test_a_slurm_job_has_a_pod_for_each_node(read):
    trace = read(SACCT)
    assert trace.jobs == (
        TraceJob("70", 0, 93600, 8, 2, "vision", 0, Decimal(32), 512 * GI, line=2, start=600),
        TraceJob("71_1", 30, 307, 1, 1, "speech", 0, Decimal(4), GI // 2, line=4, start=60),
        TraceJob(
            "73",
            3600,
            7200,
            2,
            2,
            "speech",
            0,
            Decimal("1.5"),
            3 * GI // 4,
            line=7,
            start=3600,
            still_runs=True,
        ),
    )
    assert [(note.split(",")[0], note.split(": ")[1]) for note in trace.notes] == [
        ("Job steps", "1, on line 3."),
        ("Jobs with a GPU type", "1, on line 2."),
        ("Jobs that never ran", "2, the first on line 5."),
        ("Jobs that had not ended", "1, on line 7."),
        ("Jobs whose GPUs do not divide among their nodes", "1, on line 7."),
    ]


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            "JobIDRaw|Submit|ElapsedRaw|ReqTRES",
            "1|1773478800|90|gres/gpu:a=1,gres/gpu:b=2",
            (90, 3, 1),
        ),
        ("JobID|Submit|Start|End|AllocTRES", "1|1773478800|1773478810|1773478815|cpu=1", (5, 0, 1)),
        (
            "JobID|Submit|Start|End|ReqTRES",
            "1|2026-03-14|2026-03-14T23:59:00|2026-03-15T00:01:00|",
            (120, 0, 1),
        ),
        ("JobID|Submit|Elapsed|NNodes|ReqGRES", "1|0|00:01:00|2|gpu:v100:4", (60, 4, 2)),
        ("JobID|Submit|Elapsed|NNodes|AllocGRES", "1|0|00:01:00|2|gpu:4", (60, 2, 2)),
        ("JobID|Submit|Elapsed|AllocGRES", "1|0|00:01:00|gpu:v100:2(IDX:0-1)", (60, 2, 1)),
        ("JobID|Submit|Elapsed|AllocGRES", "1|0|00:01:00|7696487:2", (60, 2, 1)),
        ("JobID|Submit|Elapsed|ReqGRES", "1|0|00:01:00|gpu", (60, 1, 1)),
        ("JobID|Submit|Elapsed|ReqGRES", "1|0|00:01:00|gpu:k80,gpu_mem:9,gpu:2080:3", (60, 4, 1)),
        ("JobID|Submit|Elapsed|AllocTRES|Constraints", "1|0|00:09|gres/gpu=1|a100|h100", (9, 1, 1)),
        (
            "JobID|Submit|Start|End|AllocTRES",
            "1|31/03/2026 09:00|13/04/2026 09:00|14/04/2026 09:00|gres/gpu=1",
            (86400, 1, 1),
        ),
        ("JobID|Submit|Elapsed|AllocTRES", "1|0|00:00:00|gres/shard=2,node=1", (0, 1, 1)),
        ("JobID|Submit|Elapsed|AllocTRES|", "1|0|30:00:00|gres/gpu=2K,node=1K|", (108000, 2, 1024)),
        ('"JobID"|"Submit"|"Elapsed"|"AllocTRES"', '"1"|"0"|"00:09"|"cpu=1"', (9, 0, 1)),
        ("JobID,Submit,Elapsed,AllocTRES", '1,0,0:01:00,"gres/gpu=2,node=2"', (60, 1, 2)),
    ],
)
def test_other_columns_of_sacct(read, header, row, expected):
    (job,) = read(f"{header}\n{row}\n").jobs
    assert (job.duration, job.gpus, job.pods) == expected


def test_two_exports_joined_have_each_job_once_as_it_ended(read):
    later = SACCT.replace("Unknown|02:00:00|RUNNING", "2026-03-14T13:00:00|03:00:00|COMPLETED")
    jobs = read(SACCT + later).jobs
    assert [(job.name, job.duration) for job in jobs] == [
        ("70", 93600),
        ("71_1", 307),
        ("73", 10800),
    ]


def on_header(change):
    return lambda text: change(text[: text.index("\n")]) + text[text.index("\n") :]


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "upper case": on_header(str.upper),
    "title": lambda text: f"Jobs of March, by name\n\n{text}",
    "empty rows": lambda text: text.replace("\n", "\n\n  \n"),
    "comment": lambda text: f"{text}# exported on Monday\n",
    "comment with separators": lambda text: f"{text}# old, 5|6; later\n",
    "header again": lambda text: text + text[: text.index("\n")].upper(),
    "no last line end": str.rstrip,
}
SEPARATED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "empty columns": lambda text: text.replace("\n", ",,\n") + ",,,,\n",
    "quotes": lambda text: "".join(
        '"' + row.replace(",", '","') + '"\n' for row in text.splitlines()
    ),
}


@pytest.mark.parametrize(
    ("text", "how"),
    [
        pytest.param(text, how, id=f"{format}, {name}")
        for format, text in {"gpulab": OWN, "openb": OPENB, "sacct": SACCT}.items()
        for name, how in (SAVED if format == "sacct" else SAVED | SEPARATED).items()
    ],
)
def test_a_file_gives_the_same_jobs_however_it_was_saved(read, text, how):
    saved, clean = ([replace(job, line=0) for job in read(t).jobs] for t in (how(text), text))
    assert saved == clean


@pytest.mark.parametrize(
    "times",
    [
        ("2026-03-12T23:00:00", "2026-03-13 13:00"),
        ("2026/03/12 23:00:00", "2026/3/13 13:00:00"),
        ("13.03.2026 23:00", "14.03.2026 13:00"),
        ("13/03/2026 23:00", "14/03/2026 13:00"),
        ("12/03/2026 23:00", "13/03/2026 13:00"),
        ("03/12/2026 23:00", "03/13/2026 13:00"),
        ("3/13/26 11:00 PM", "3/14/26 1:00 PM"),
        ("03/03/2026 12:30:15 AM", "3 Mar 2026 2:30:15 PM"),
        ("2026/03/04 09:30:01.5", "2026-03-04T23:30:01.5"),
        ("2026/03/04 09:10 +05:30", "20260304T1740Z"),
        ("12 Mar 2026 23:00", "Friday, March 13, 2026 13:00"),
        ("2026-03-12T23:00:00Z", "2026-03-13T15:00:00+02:00"),
        ("1773356400", "1773406800"),
        ("Thu Mar 12 23:00:00 2026", "Fri Mar 13 13:00:00 2026"),
        ("Thu Mar 12 23:00:00 UTC 2026", "2026-03-13 14:00:00 +0100"),
        ("20260312T230000Z", "20260313T140000+0100"),
        ("20260312230000", "202603131300"),
        ("12 Sept 2026 23:00", "13 September 2026 13:00"),
        ("20260312s", "20310712"),
        ("0:00:00", "14:00:00"),
        ("0.1", "50,400.1"),
    ],
)
def test_spellings_of_two_times_fourteen_hours_apart(read, times):
    assert [job.submit for job in read(submitted_at(*times)).jobs] == [0, 14 * 3600]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (
            ("03/04/2026", "03/05/2026"),
            ":2: submit '03/04/2026' is ambiguous: 2026-04-03 or 2026-03-04",
        ),
        (
            ("13/04/2026", "03/05/2026", "05/14/2026"),
            ":3: .* ambiguous: .* as the day or the month comes first",
        ),
        (("03.04.26 09:30",), ":2: .* is ambiguous: 2026-04-03 or 2026-03-04"),
        (("14 Mar 09:30",), ":2: .* is not a date with a year, a month and a day"),
        (("March 2026",), ":2: .* is not a date with a year, a month and a day"),
        (("2026-03-12", "14"), ":3: .* is not a date"),
        (("2026-03-14 09:30 GMT+2",), ":2: .* may be east or west"),
        (("2026-03-12T23:00Z", "2026-03-13T13:00"), ":3: .* lacks a time zone"),
        (("2026-02-30",), ":2: .* is not a date"),
        (("2026-02-03 25:00",), ":2: .* is not a date"),
        (("5", "2026-03-12"), ":3: .* is a date, and the first row has seconds"),
        (("Ystday 12:14",), ":2: .* write dates as 2026-03-14T09:30:00"),
        (("1773356400000",), ":2: .* milliseconds"),
        (("46093.375", "46095"), ":2: .* a spreadsheet's count of days; write 46093.375s for"),
        (("1,234",), ":2: submit '1,234' is ambiguous"),
        (("7,200",), "is ambiguous; write 7200 or 7.20$"),
        (("46093", "46095"), ":2: .* a spreadsheet's count of days"),
        (("20260312", "20260313"), ":2: submit 20260312 may be seconds, or a date"),
        (("2026031223", "2026031313"), ":2: .* may be seconds, or a date"),
        (("1773356400", "0"), ":3: .* mix a Unix time with an offset"),
        (("1.77336E+09",), ":2: .* was rounded by a spreadsheet"),
        (
            ("2026-03-14 09:30:00 CET",),
            ":2: .* CET has no offset; write dates as 2026-03-14T09:30:00",
        ),
        (("2026-02-30T09:00:00",), ":2: .* is not a date"),
    ],
)
def test_a_time_is_never_guessed(read, times, message):
    with pytest.raises(InputError, match=message):
        read(submitted_at(*times))


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (OWN, "160,30,1", "160,30,two", ":2: gpus 'two' is not a number"),
        (OWN, "160,30,1", "160,30,NaN", ":2: gpus 'NaN' is not a number"),
        (OWN, "160,30,1", "160,30,1e9", ":2: gpus '1e9' is more than 100,000"),
        (OWN, "160,30", "160,-30", ":2: duration '-30' is less than 0"),
        (OWN, "160,30", "160,", ":2: duration is empty"),
        (OWN, "1h30m", "1:30", ":3: duration '1:30' is ambiguous"),
        (OWN, "8,2,", "8,2.5,", ":3: pods '2.5' is not a whole number"),
        (OWN, "16Gi", "16", ":3: memory '16' is 16 bytes; give its unit"),
        (OWN, "16Gi", "16GB", ":3: memory '16GB' is not a Kubernetes quantity"),
        (OWN, "T4|", "T4/", ":3: product .* put | between products"),
        (OWN, "train", "train,big", ":3: this row has 11 cells, but the header has 10"),
        (OWN, "train", '"train', ":3: this row is broken; check its quotes"),
        (OWN, "priority", "priorty", ":1: unknown column 'priorty'; did you mean 'priority'"),
        (OWN, "duration", "length", ":1: the header has no column 'duration'"),
        (OWN, "pods", "GPUs", ":1: the column 'GPUs' appears twice"),
        (OWN, ",", "  ", "separated by spaces"),
        (OWN, OWN, "", "the file is empty"),
        (OWN, OWN, "a,0,1,1\n", "the file has no header"),
        (OWN, OWN, "name,submit,duration,gpus\n", "the trace has no jobs"),
        (OWN, OWN, "sn,cpu_milli,memory_mib,gpu,model\n", "a list of nodes.*--shape"),
        (OWN, "prep,", "Total,", ":4: this row is ambiguous: a job, or a total"),
        (OWN, "late,", "---,---,---,---\nlate,", ":2: submit '---' is not a number"),
        (OPENB, "500,20", "10,20", ":2: deletion_time 10 is before scheduled_time 20"),
        (OPENB, "500,20", "500", ":2: this row has 10 cells, but the header has 11"),
        (OPENB, "LS", "gold", ":2: qos 'gold' is none of"),
        (SACCT, "mem=512", "mem=lots", ":4: AllocTRES .* has 'lots' where an amount"),
        (SACCT, "05:07", "INVALID", ":4: Elapsed 'INVALID' is not a length of time"),
        (
            SACCT,
            "Submit",
            "Eligible",
            ":1: the header has no Submit; export with `TZ=UTC sacct .* -D ",
        ),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(read, text, old, new, message):
    with pytest.raises(InputError, match=message) as caught:
        read(text.replace(old, new))
    assert caught.value.path.name == "jobs.csv"


def test_seconds_that_look_like_a_spreadsheets_dates_are_read_with_their_unit(read):
    assert [job.submit for job in read(submitted_at("46093.5s", "46095")).jobs] == [0, 1.5]


def test_a_format_that_is_given_is_not_detected(read):
    assert read(OPENB, "OpenB").jobs == read(OPENB).jobs
    with pytest.raises(InputError, match=r":1: the header has no column 'submit' and no"):
        read(OPENB, "gpulab")
    with pytest.raises(InputError, match="unknown format 'slurm'"):
        read(SACCT, "slurm")


def test_repeated_names_are_told_apart_and_other_columns_are_named(read):
    trace = read("name;submit;duration;gpus;User\na;0;1,5;0,5\na;1;1;1\na#2;2;1;1\na;3;1;1\n")
    assert [job.name for job in trace.jobs] == ["a", "a#3", "a#2", "a#4"]
    assert (trace.jobs[0].duration, trace.jobs[0].gpus) == (1.5, 1)
    assert trace.notes == (
        "Columns that were not read: User.",
        "Jobs with a part of a GPU, rounded up to whole GPUs: 1, on line 2.",
        "Jobs with the name of an earlier job, given a suffix such as #2: 2, the first on line 3.",
    )


@pytest.mark.parametrize(
    ("text", "start", "end", "expected"),
    [
        (OPENB, "1d", "2d", {"t-1": 0, "t-3": 86399}),
        (OPENB, "86400", "+24h", {"t-1": 0, "t-3": 86399}),
        (OPENB, "2d", None, {"t-4": 0}),
        (OWN, "160", None, {"late": 0}),
        (OWN, None, "+60", {"train": 0, "prep": 0}),
        (SACCT, "2026-03-14 09:00:30", "2026-03-15", {"71_1": 0, "73": 3570}),
        (SACCT, "30", "1h", {"71_1": 0}),
        (submitted_at(1773356400, 1773406800), "2026-03-13", None, {"j1": 0}),
        (
            submitted_at("2026-03-12T23:00-05:00", "2026-03-13T01:00-05:00"),
            "2026-03-13",
            None,
            {"j1": 0},
        ),
    ],
)
def test_a_window_has_its_start_and_not_its_end(read, text, start, end, expected):
    assert {job.name: job.submit for job in read(text, None, start, end).jobs} == expected


@pytest.mark.parametrize(
    ("text", "start", "end", "message"),
    [
        (
            OPENB,
            "9d",
            None,
            "in that window; the trace's jobs arrive from second 0 to 172800, on days 0 to 2",
        ),
        (OPENB, "86500", "+1", "no job is left to replay. Tasks that were never scheduled"),
        (OPENB, "2d", "1d", "--end 1d is not after --start 2d"),
        (OPENB, "2026-03-14", None, "--start '2026-03-14' is a date, and this trace has none"),
        (OPENB, None, "soon", "--end 'soon' is not a"),
        (OPENB, "", None, "--start '' is not a"),
        (SACCT, "2027-01-01", None, "arrive from 2026-03-14T09:00:00 to 2026-03-14T10:00:00"),
        (SACCT, "03/04/2026", None, "is ambiguous"),
        (SACCT, "2026-03-14T09:00Z", None, "the trace's dates have none"),
    ],
)
def test_a_bad_window_says_what_the_trace_covers(read, text, start, end, message):
    with pytest.raises(InputError, match=message):
        read(text, None, start, end)


def test_the_limits_on_size(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="longer than the limit of 2,000,000 lines"):
        read(OWN + "a,1,1,1\n" * 2_000_000)
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(InputError, match="larger than the limit of 256 MiB"):
        read_trace(tmp_path / "large.csv")
    monkeypatch.setattr(traces, "MAX_JOBS", 2)
    with pytest.raises(InputError, match="3 jobs are more than the limit of 2; take a window"):
        read(OWN)
    assert len(read(OWN, end="160").jobs) == 2


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [
        ("duration", "1,5h", 5400),
        ("duration", ".5h", 1800),
        ("duration", "1 hour, 30 min", 5400),
        ("memory", "1,5 GiB", 3 * GI // 2),
        ("memory", "16 G", 16 * 10**9),
        ("cpu", "500 m", Decimal("0.5")),
        ("priority", "\N{MINUS SIGN}5", -5),
        ("queue", "Research", "research"),
        ("name", "#12", "#12"),
    ],
)
def test_other_spellings_of_a_cell(read, column, text, expected):
    cells = {"name": "a", "submit": "0", "duration": "1", "gpus": "1", column: text}
    (job,) = read(f"{';'.join(cells)}\n{';'.join(cells.values())}\n").jobs
    assert getattr(job, column) == expected


@pytest.mark.parametrize(
    ("separator", "other"), [("\t", "12.400,5"), ("\t", "60"), (",", '"1,5"'), (";", "0.5")]
)
def test_a_point_that_may_group_thousands_is_refused(read, separator, other):
    text = "name submit duration gpus\na 0 7.200 1\nb 60 {} 1\n".replace(" ", separator)
    with pytest.raises(InputError, match=r":2: duration '7\.200' is ambiguous; write 7200 or"):
        read(text.format(other))


@pytest.mark.parametrize(("separator", "other"), [("\t", "0.125"), (",", "60")])
def test_three_decimals_are_read_where_the_point_cannot_group(read, separator, other):
    text = f"name submit duration gpus\na 0 7.200 1\nb 60 {other} 1\n".replace(" ", separator)
    assert read(text).jobs[0].duration == 7.2


@pytest.mark.parametrize("elapsed", ["2:00", "02:00", "0.083333333", "1"])
def test_an_elapsed_time_that_a_spreadsheet_rewrote_is_refused(read, elapsed):
    with pytest.raises(InputError, match=f":2: Elapsed '{elapsed}' is ambiguous"):
        read(f"JobID,Submit,Elapsed,AllocTRES\n1,0,{elapsed},gres/gpu=2\n")


def test_a_bar_that_may_be_in_either_of_two_columns_is_refused(read):
    text = "JobID|Constraints|Account|JobName|Submit|Elapsed|AllocTRES\n1|a|b|c|d|0|00:09|cpu=1\n"
    with pytest.raises(InputError, match=r":2: this row has a '\|' inside Constraints or JobName"):
        read(text)


def test_with_only_requests_a_job_of_no_length_ran_if_its_state_says_so(read):
    states = ("DEADLINE", "CANCELLED by 5", "REVOKED", "FAILED")
    rows = (f"{n}|0|00:00:00|{state}|gres/gpu=1\n" for n, state in enumerate(states))
    trace = read("JobID|Submit|Elapsed|State|ReqTRES\n" + "".join(rows))
    assert [job.name for job in trace.jobs] == ["3"]


def test_the_notes_of_an_export_with_no_elapsed_time_and_no_gpus(read):
    assert read("JobID|Submit|Start|End|AllocTRES\n1|0|5|Unknown|cpu=1\n2|0|5|9|cpu=1\n").notes == (
        "Jobs that had not ended, left out since there is no Elapsed column: 1, on line 2.",
        "No job asks for a GPU.",
    )


def test_two_clusters_may_each_have_a_job_of_one_number(read):
    rows = "".join(f"{job};0;00:00:09;gres/gpu=1\n" for job in ("7;a", "7,1;a", "7;b"))
    trace = read("JobID;Cluster;Submit;Elapsed;AllocTRES\n" + rows)
    assert [job.name for job in trace.jobs] == ["7", "7#2"]


def test_a_real_start_is_counted_from_the_origin(read):
    trace = read(
        "name,submit,duration,gpus,start\n"
        "a,2026-03-14T10:00+01:00,1,1,2026-03-14T09:01Z\n"
        "b,2026-03-14T09:02Z,1,1,\n"
        "c,2026-03-14T09:03Z,1,1,2026-03-14T09:02Z\n"
    )
    assert trace.origin == datetime(2026, 3, 14, 9, tzinfo=UTC)
    assert [job.start for job in trace.jobs] == [60, None, None]
    assert trace.notes == (
        "Jobs that started before they arrived, whose real start was not read: 1, on line 4.",
    )
    assert read(OWN).origin is None


def test_columns_are_read_under_other_names(read):
    text = "Id,Sent At,secs,cards,team,queue\n7,5,60,2,ML_Research,31\n"
    columns = ["name=id", "submit=Sent At", "duration=secs", "gpus=cards"]
    trace = read(text, columns=[*columns, "queue=team"])
    assert trace.jobs == (TraceJob("7", 0, 60, 2, queue="ml-research", line=2),)
    assert trace.notes == ("Columns that were not read: queue.",)
    assert read(text, columns=[*columns, "queue="]).jobs[0].queue is None


def test_a_queue_is_mapped_by_its_name_before_any_pattern(read):
    trace = read(OWN, queues=["*a*=some", "Data=etl", "=other", "dta=etl"])
    assert [job.queue for job in trace.jobs] == ["some", "etl", "other"]
    assert trace.notes == ("--queue 'dta' matches no job.",)
