"""The trace that `gpulab history` writes. Rows are only ever added, or replaced by their ends."""

import csv
import hmac
import io
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import sha256
from math import ceil
from pathlib import Path

from filelock import FileLock

from gpulab.capture.fixed_words import is_fixed_word
from gpulab.documents.stored import read_stored, write_stored
from gpulab.replay.history.jobs import Outcome, PastRun
from gpulab.replay.traces.native import GAP, HISTORY_COLUMNS, TEXT_MARK
from gpulab.support.errors import InputError
from gpulab.support.paths import home
from gpulab.support.text import one_line

_HEADER = ",".join(HISTORY_COLUMNS) + "\n"
_KEY_VERSION = 1
#: What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[^a-z]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]?\d",
    re.IGNORECASE,
)


class HistoryFile:
    """`source` is a letter, which starts each row's `uid`. Two sources name one job differently."""

    def __init__(self, path: Path, source: str, anonymize: bool) -> None:
        self.path, self._source = path, source
        self._key = _anonymizing_key() if anonymize else None
        #: When an earlier command last knew the file to be complete.
        self.complete_until: float | None = None
        if path.exists() and path.stat().st_size:
            self._check_existing()
            self.complete_until = path.stat().st_mtime

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0)
        try:
            lock.acquire()
        except TimeoutError:
            raise InputError("another `gpulab history` is writing this file", self.path) from None
        try:
            yield
        finally:
            Path(lock.lock_file).unlink()
            lock.release()

    def _check_existing(self) -> None:
        if not self.path.is_file() or next(self._lines(), None) != _HEADER:
            raise InputError("`gpulab history` did not write this; name another file", self.path)
        rows = (row for row in csv.DictReader(self._lines()) if row["uid"])
        if (row := next(rows, None)) is None:
            return
        if not row["uid"].startswith(self._source):
            problem = "a cluster and Prometheus cannot share a file, as jobs would come twice"
            raise InputError(f"{problem}; name another", self.path)
        if (was_anonymized := row["name"] == f"job-{row['uid']}") != bool(self._key):
            made = "with" if was_anonymized else "without"
            raise InputError(f"this was made {made} --anonymize; do the same again", self.path)

    def _lines(self) -> Iterator[str]:
        """Without a last line that a kill or a full disk has cut short."""
        if self.path.exists():
            with self.path.open(encoding="utf-8", errors="replace") as file:
                yield from (line for line in file if line.endswith("\n") or not _is_cut(line))

    def merge(self, runs: Collection[PastRun], *, with_running: bool = True) -> set[str]:
        """Add the jobs that the file lacks, or has only as running. Returns the UIDs of those."""
        new = {self._uid(run): run for run in runs}
        staged = self.path.with_name(f".{self.path.name}.part")
        try:
            with staged.open("w", encoding="utf-8") as file:
                file.write(_HEADER)
                for line in (line for line in self._lines() if line != _HEADER):
                    *_, state, key = ["", *line.rstrip("\n").rsplit(",", 2)]
                    if state != Outcome.RUNNING or key not in new:
                        new.pop(key, None)
                        file.write(line.rstrip("\n") + "\n")
                added = [r for r in new.values() if with_running or r.outcome != Outcome.RUNNING]
                file.write(self._rows(added))
                file.flush()
                os.fsync(file.fileno())
            if self.path.exists():
                shutil.copymode(self.path, staged)
            staged.replace(self.path)
        finally:
            staged.unlink(missing_ok=True)
        return {run.uid for run in added}

    def append(self, runs: Iterable[PastRun], gaps: Iterable[tuple[float, float]] = ()) -> None:
        lines = (f"{GAP} {_time(since)} to {_time(until)}\n" for since, until in gaps)
        if text := "".join(lines) + self._rows(runs):
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text if file.tell() else _HEADER + text)  # it may have been moved away

    def note_complete(self, until: float) -> None:
        """The file's time of change tells the next recording where its gap begins."""
        with suppress(FileNotFoundError):
            os.utime(self.path, (until, until))

    def _uid(self, run: PastRun) -> str:
        return self._source + sha256(run.uid.encode()).hexdigest()[:20]

    def _rows(self, runs: Iterable[PastRun]) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, HISTORY_COLUMNS, lineterminator="\n")
        writer.writerows(map(self._row, sorted(runs, key=lambda run: (run.submit, run.name))))
        return text.getvalue()

    def _row(self, run: PastRun) -> dict[str, object]:
        key, product = self._uid(run), run.product or ""
        has_ended = run.outcome not in (Outcome.RUNNING, Outcome.LOST)
        return {
            "name": f"job-{key}" if self._key else _as_text(run.name),
            "namespace": self._name("namespace", run.namespace),
            "submit": _time(run.submit),
            "start": _time(run.start),
            "end": _time(run.end) if has_ended else "",
            "duration": int(run.end) - int(run.start),
            "gpus": f"{run.gpus:.2f}".rstrip("0").rstrip("."),
            "pods": run.pods,
            "queue": self._name("queue", run.queue or ""),
            "priority": run.priority,
            "cpu": f"{ceil(run.cpu * 1000)}m" if run.cpu % 1 else int(run.cpu),
            "memory": f"{ceil(run.memory / 2**20)}Mi" if run.memory else "",
            "product": _as_text(product) if is_fixed_word(product) else self._name("gpu", product),
            "state": run.outcome,
            "uid": key,
        }

    def _name(self, what: str, name: str) -> str:
        if not (self._key and name):
            return _as_text(name)
        return f"{what}-{hmac.new(self._key, f'{what} {name}'.encode(), sha256).hexdigest()[:8]}"


def _is_cut(line: str) -> bool:
    """An editor may have saved a whole last row with no line end."""
    return not re.search(r",[a-z][0-9a-f]{20}$", line)


def _as_text(name: str) -> str:
    return TEXT_MARK * bool(_NOT_TEXT.match(name)) + one_line(name)


def _time(moment: float) -> str:
    return f"{datetime.fromtimestamp(int(moment), UTC):%Y-%m-%dT%H:%M:%SZ}"


def _anonymizing_key() -> bytes:
    """Kept, so that a queue has the same made-up name when a recording goes on."""
    if not (path := home() / "history-key.json").exists():
        write_stored(path, _KEY_VERSION, {"key": secrets.token_hex(32)})
    return read_stored(path, _KEY_VERSION, lambda body: bytes.fromhex(body["key"]), "delete it")
