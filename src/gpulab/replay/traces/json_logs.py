"""Traces in JSON, turned into tables: the output of `sacct --json`, and the Philly job log."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from gpulab.documents import Obj, dig
from gpulab.documents.table import Table
from gpulab.replay.traces.times import is_blank
from gpulab.support.errors import InputError

_NEITHER = "this JSON is neither from `sacct --json` nor Philly's cluster_job_log; save it as CSV"
#: Slurm writes this number, or the next, for one that is not set.
_SLURM_NO_VALUE = 2**32 - 2


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text))


def json_table(text: str, path: Path) -> Table:
    try:
        found = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"broken JSON: {error.msg}", path, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("this JSON is nested too deeply, or has too long a number", path) from None
    if (jobs := dig(found, "jobs", default=found)) == []:
        raise InputError("the trace has no jobs.", path)
    if not isinstance(jobs, list):
        raise InputError(_NEITHER, path)
    is_philly = dig(jobs[0], "attempts") is not None
    key, cells = ("submitted_time", _philly_cells) if is_philly else ("submission", _sacct_cells)
    if not (lines := list(_lines_of(key, text))):
        raise InputError(_NEITHER, path)
    if len(lines) != len(jobs):
        raise InputError(f"it has {len(jobs):,} jobs, and '{key}' {len(lines):,} times", path)
    records = []
    for line, job in zip(lines, jobs, strict=True):
        try:
            row = cells(job)
        except KeyError as error:
            raise InputError(f"this job has no {error}", path, line) from None
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"this job has a value of a wrong kind: {error}", path, line) from None
        records.append((line, ["" if cell is None else str(cell) for cell in row.values()]))
    return Table(path, ",", 1, tuple(row), [], False, records=records)


def _lines_of(key: str, text: str) -> Iterator[int]:
    """The lines that have a key. A job is known by the line with its time of submission."""
    line, at = 1, 0
    for found in re.finditer(rf'"{key}"\s*:', text):
        line, at = line + text.count("\n", at, found.start()), found.start()
        yield line


def _sacct_cells(job: Obj) -> Obj:
    """A job in the columns of `sacct --parsable2`."""
    name = job["job_id"]
    for group, key, mark in (("array", "task_id", "_"), ("het", "job_offset", "+")):
        whole, part = dig(job, group, "job_id"), _slurm_number(dig(job, group, key))
        if whole and part is not None:
            name = f"{whole}{mark}{part}"
    times, state = job["time"], dig(job, "state", "current")
    return {
        "JobID": name,
        "JobName": job.get("name"),
        "Cluster": job.get("cluster"),
        "Account": job.get("account"),
        "Partition": job.get("partition"),
        "QOS": job.get("qos"),
        "User": job.get("user"),
        "Submit": _slurm_number(times["submission"]),
        "Eligible": _slurm_number(times.get("eligible")),
        "Start": _slurm_number(times["start"]),
        "End": _slurm_number(times.get("end")),
        "ElapsedRaw": _slurm_number(times["elapsed"]),
        # It is a list from Slurm 23.11 on.
        "State": next(iter(state), None) if isinstance(state, list) else state,
        "Restarts": job.get("restart_cnt"),
        "AllocTRES": _tres_text(job["tres"].get("allocated")),
        "ReqTRES": _tres_text(job["tres"].get("requested")),
    }


def _slurm_number(value: Any) -> Any:
    """From Slurm 23.02 on, a number may be `{"set": true, "infinite": false, "number": 5}`."""
    if isinstance(value, dict):
        value = value["number"] if value["set"] and not value.get("infinite") else None
    return None if value in (_SLURM_NO_VALUE, _SLURM_NO_VALUE + 1) else value


def _tres_text(resources: list[Obj] | None) -> str:
    return ",".join(
        f"{'/'.join(filter(None, (found['type'], found.get('name'))))}={found['count']}"
        for found in resources or ()
    )


def _philly_cells(job: Obj) -> Obj:
    """A job that runs as long as its finished attempts did together, on the last one's GPUs."""
    attempts = [found for found in job["attempts"] if not is_blank(str(found["start_time"]))]
    lengths: list[float] = []
    nodes: list[Obj] = []
    for attempt in attempts:
        if not is_blank(str(attempt["end_time"])):
            start, end = (datetime.fromisoformat(attempt[k]) for k in ("start_time", "end_time"))
            if start <= end:  # the log is in local time, which went back an hour in November
                lengths.append((end - start).total_seconds())
                nodes = attempt["detail"] or nodes
    return {
        "name": job["jobid"],
        "submit": job["submitted_time"],
        "start": attempts[0]["start_time"] if attempts else None,
        "duration": sum(lengths) if lengths else None,
        "total_gpus": sum(len(node["gpus"]) for node in nodes),
        "pods": len(nodes),
        "queue": job.get("vc"),
        "user": job.get("user"),
    }
