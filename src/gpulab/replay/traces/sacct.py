"""Slurm's accounting, in the columns of `sacct --parsable2`."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from math import ceil

from gpulab.documents.table import Table, TableRow, within
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import MAX_COUNT, MAX_MEMORY, NEVER_RAN, UNEVEN, Notes, TraceFormat
from gpulab.replay.traces.times import MAX_SECONDS, TraceClock, slurm_elapsed

_COMMAND = (
    "TZ=UTC sacct -a -X -D --parsable2 "
    "-o JobID,Account,Submit,Eligible,Start,Elapsed,State,AllocTRES"
)
#: In each of these, the first column that has a value is used.
_IDS = ("jobid", "jobidraw")
_ELAPSED = ("elapsedraw", "elapsed")
_RESOURCES = ("alloctres", "reqtres")
_OLD_GPUS = ("allocgres", "reqgres")
_NODES = ("nnodes", "allocnodes", "reqnodes")
_CPUS = ("ncpus", "alloccpus", "reqcpus")
_QUEUES = ("queue", "account", "partition")
_COLUMNS = (
    *_IDS,
    *_ELAPSED,
    *_RESOURCES,
    *_OLD_GPUS,
    *_NODES,
    *_CPUS,
    *_QUEUES,
    "name",
    "reqmem",
    "restarts",
    "submit",
    "eligible",
    "start",
    "end",
    "state",
    "cluster",
)
#: sacct prints these as they are, with any bars that they hold.
_FREE_TEXT = (
    "jobname",
    "constraints",
    "comment",
    "admincomment",
    "systemcomment",
    "extra",
    "submitline",
)

_MIG_TYPE = re.compile(r"gres/gpu:.*\dg\.\d+gb")
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)([kmgtp]?)")
#: Such as `gpu`, `gpu:2` or `gpu:v100:2(IDX:0-1)`. Some versions print 7696487 for `gpu`.
_OLD_GPU = re.compile(r"\b(?:gpu|7696487)(?::[^:,(]+)??(?:[:=](\d{1,6}))?(?=[,(]|$)")

_STEPS = "Job steps, left out since each is a part of its job"
_REPEATED = "Rows that a later row repeats, left out"
_REQUEUED = "Requeued jobs whose earlier runs are missing, which sacct prints with -D"
_NO_END = "Jobs that had not ended, left out since there is no Elapsed column"
_UNFINISHED = "Jobs that had not ended, given the time that they had run for"
_SLICES = "Jobs with MIG slices, each replayed as a whole GPU"
_SHARES = "Jobs with a share of a GPU, rounded up to a whole one for each pod"
_TYPED = "Jobs with a GPU type, which may run on any GPU here since Slurm's types are a site's own"
_PARTS = "Parts of heterogeneous jobs, each replayed as a job of its own"


@dataclass(frozen=True)
class _Tres:
    """The trackable resources of a whole job."""

    nodes: int
    cores: Decimal
    memory: Decimal
    gpus: Decimal
    has_gpu_type: bool
    has_gpu_share: bool
    has_mig_slice: bool


def _rows(table: Table, notes: Notes) -> list[TableRow]:
    has = set(table.columns)
    needs = {
        "JobID": has & {*_IDS},
        "Submit": "submit" in has,
        "Elapsed": has & {*_ELAPSED} or {"start", "end"} <= has,
        "AllocTRES": has & {*_RESOURCES, *_OLD_GPUS},
    }
    if missing := [column for column, found in needs.items() if not found]:
        fix = f"export with `{_COMMAND}`, or if it is not from Slurm, use --column OURS=THEIRS"
        raise table.error(f"the header has no {' and no '.join(missing)}; {fix}")
    if "priority" in has:
        notes.add("Priority was not read, since Slurm works it out from a job's age and its share")
    jobs: dict[tuple[str, str, str, str], TableRow] = {}
    for row in table.rows(_COLUMNS, free_text=_FREE_TEXT):
        # A spreadsheet may have written the step 70.1 with a decimal comma.
        if re.match(r"[\d_+]+,\d{1,2}$|.*\.", job_id := row.read(_first_filled(row, _IDS), str)):
            notes.add(_STEPS, row.line)
            continue
        # Exports of two periods both have the jobs that ran across the boundary.
        if earlier := jobs.pop(key := (row["cluster"], job_id, row["submit"], row["start"]), None):
            notes.add(_REPEATED, earlier.line)
        jobs[key] = row
    runs = Counter(key[:2] for key in jobs)
    for key, row in jobs.items():
        if row["restarts"] not in ("", "0") and runs[key[:2]] == 1:
            notes.add(_REQUEUED, row.line)
    return list(jobs.values())


def _first_filled(row: TableRow, columns: tuple[str, ...]) -> str:
    """The first of these columns with a value, or else the first that the table has."""
    present = [column for column in columns if column in row.cells]
    return next(filter(row.__getitem__, present), present[0] if present else columns[0])


def _job(row: TableRow, clock: TraceClock, notes: Notes) -> TraceJob | None:
    name = row[_first_filled(row, _IDS)]
    if "[" in name or not _has_started(row, clock):
        notes.add(NEVER_RAN, row.line)
        return None
    if (elapsed := _elapsed(row, clock)) is None:
        notes.add(_NO_END, row.line)
        return None
    if not elapsed and not _had_resources(row):
        notes.add(NEVER_RAN, row.line)
        return None
    tres = row.read(_first_filled(row, _RESOURCES), _tres, _tres(""))
    pods = tres.nodes or max(row.read(_first_filled(row, _NODES), _count, 1), 1)
    cores = tres.cores or Decimal(
        row.read(_first_filled(row, _CPUS), partial(_count, nodes=pods), 0)
    )
    memory = tres.memory or row.read("reqmem", partial(_memory, pods, cores), Decimal(0))
    gpus = tres.gpus or _old_gpus(row, pods)
    is_share = tres.has_gpu_share and not gpus
    is_unfinished = (
        row["state"].lower() in ("running", "suspended") or row["end"].lower() == "unknown"
    )
    remarks = {
        _UNFINISHED: is_unfinished,
        UNEVEN: gpus % pods,
        _SHARES: is_share,
        _TYPED: tres.has_gpu_type,
        _SLICES: tres.has_mig_slice,
        _PARTS: "+" in name,
    }
    for remark in filter(remarks.get, remarks):
        notes.add(remark, row.line)
    return TraceJob(
        name=row["name"] or name,
        submit=0,
        duration=elapsed,
        gpus=1 if is_share else ceil(gpus / pods),
        pods=pods,
        queue=row[_first_filled(row, _QUEUES)] or None,
        cpu=Decimal(ceil(1000 * cores / pods)) / 1000,
        memory=ceil(memory / pods),
        line=row.line,
        still_runs=row["state"].lower() == "running",
    )


def _has_started(row: TableRow, clock: TraceClock) -> bool:
    has_no_start = "start" in row.cells and clock.time(row, "start") is None
    return row["state"].lower() != "pending" and not has_no_start


def _had_resources(row: TableRow) -> bool:
    """Some versions give a job that ended as it waited a start, the same as its end."""
    if "alloctres" in row.cells:
        return bool(row["alloctres"])
    return row["state"].lower() in ("completed", "failed", "running")


def _elapsed(row: TableRow, clock: TraceClock) -> float | None:
    """How long the job ran, or None if the row does not tell."""
    column = _first_filled(row, _ELAPSED)
    if column == "elapsed":
        return row.read(column, partial(slurm_elapsed, table=row.table))
    if column in row.cells:
        return float(row.count(column, 0, MAX_SECONDS))
    return clock.run_time(row)


def _tres(text: str) -> _Tres:
    """`billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`."""
    pairs = [part.strip().partition("=") for part in text.lower().split(",") if part]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("is not a list such as cpu=8,mem=64G,node=1,gres/gpu=2")
    found = {name: amount for name, _, amount in pairs}
    typed = [_amount(amount) for name, amount in found.items() if name.startswith("gres/gpu:")]
    nodes = _amount(found.get("node", "0"))
    # Memory with no unit is in MiB.
    memory = _amount(re.sub(r"(?<=\d)$", "m", found.get("mem", "0")))
    gpus = _amount(found["gres/gpu"]) if "gres/gpu" in found else sum(typed, Decimal(0))
    return _Tres(
        nodes=int(within(nodes, 0, MAX_COUNT)),
        cores=within(_amount(found.get("cpu", "0")), 0, MAX_COUNT * max(int(nodes), 1)),
        memory=within(memory, 0, MAX_MEMORY * max(int(nodes), 1)),
        gpus=within(gpus, 0, MAX_COUNT),
        has_gpu_type=bool(typed),
        has_gpu_share=any(name.startswith(("gres/shard", "gres/mps")) for name in found),
        has_mig_slice=any(map(_MIG_TYPE.match, found)),
    )


def _amount(text: str) -> Decimal:
    """Slurm's units are powers of 1024, for counts too."""
    if not (found := _AMOUNT.fullmatch(text)):
        raise ValueError(f"has {text[:20]!r} where an amount such as 8 or 64G belongs")
    return Decimal(found[1]) * Decimal(1024) ** " kmgtp".index(found[2] or " ")


def _count(text: str, nodes: int = 1) -> int:
    return int(within(_amount(text.lower()), 0, MAX_COUNT * nodes))


def _memory(nodes: int, cores: Decimal, text: str) -> Decimal:
    """A job's bytes by ReqMem: `64G` in all, `64Gn` for each node or `4Gc` for each CPU."""
    text = text.lower().removesuffix("?")  # sacct's mark where it does not know which
    if text.endswith("c") and not cores:
        raise ValueError("is for each CPU; export NCPUS too")
    times = {"n": Decimal(nodes), "c": cores}.get(text[-1:], Decimal(1))
    size = _amount(re.sub(r"(?<=\d)$", "m", text.rstrip("nc")))
    return within(size * times, 0, MAX_MEMORY * nodes)


def _old_gpus(row: TableRow, nodes: int) -> Decimal:
    """Before Slurm 20.11, GPUs could be in columns of their own. A request is for each node."""
    column = _first_filled(row, _OLD_GPUS)
    count = sum(int(found or 1) for found in _OLD_GPU.findall(row[column].lower()))
    return Decimal(count * nodes if column == "reqgres" else count)


FORMAT = TraceFormat(
    columns=(*_COLUMNS, "jobname", "exitcode"),
    marks=frozenset(_IDS),
    hint=f"Slurm's comes from `{_COMMAND}`",
    submit="submit",
    start="start",
    rows=_rows,
    job=_job,
)
