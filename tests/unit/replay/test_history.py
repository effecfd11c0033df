"""The file that `gpulab history` keeps, and what it sends to Prometheus."""

import json
import shutil
import threading
from dataclasses import replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from gpulab.capture.sources import plural
from gpulab.replay.history.cluster import WATCH_RIGHTS
from gpulab.replay.history.file import HistoryFile
from gpulab.replay.history.jobs import Outcome, PastRun
from gpulab.replay.history.prometheus import TOKEN, prometheus_jobs
from gpulab.replay.history.sightings import KINDS
from gpulab.replay.traces import read_trace
from gpulab.support.errors import InputError, LabError

STORED, START = Path(__file__).parents[1] / "stored", 1_800_000_000
RUN = PastRun(
    *("1", "train", "team", START, START + 60, START + 660, Outcome.COMPLETED),
    *(2, 4, Decimal("1.234"), Decimal(2**30), "research", -5, "NVIDIA-L4"),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.csv"


def test_a_row_reads_back_as_it_was(path):
    HistoryFile(path, "c", anonymize=False).merge([RUN])
    (job,) = (trace := read_trace(path)).jobs
    assert (job.start, job.duration, job.pods, job.gpus, job.priority) == (60, 600, 2, 4, -5)
    assert (job.cpu, job.memory, job.products) == (Decimal("1.234"), 2**30, ("NVIDIA-L4",))
    assert trace.notes == ()


@pytest.mark.parametrize("name", ["=1+1", "@a", "-1", "007", "1e5", "mar-1", "true", "# a", "'a"])
def test_a_name_stays_text_in_a_spreadsheet_and_reads_back(path, name):
    HistoryFile(path, "c", anonymize=False).merge([replace(RUN, name=name)])
    assert path.read_text().splitlines()[1].startswith(f"'{name},")
    assert read_trace(path).jobs[0].name == name


def test_a_running_job_gets_its_end_and_no_other_row_changes(path):
    running = [replace(RUN, uid=uid, name=uid, outcome=Outcome.RUNNING) for uid in ("a", "b")]
    HistoryFile(path, "c", anonymize=False).merge([RUN, *running])
    ended = replace(RUN, uid="a", name="a", end=START + 960)
    added = HistoryFile(path, "c", anonymize=False).merge([replace(RUN, end=START + 61), ended])
    found = {job.name: (job.duration, job.still_runs) for job in read_trace(path).jobs}
    assert (added, found) == ({"a"}, {"train": (600, False), "a": (900, False), "b": (600, True)})


def test_made_up_names_last_from_one_command_to_the_next(path):
    for uid in "12":
        HistoryFile(path, "c", anonymize=True).merge([replace(RUN, uid=uid, product="acme-gpu")])
    assert len({job.queue for job in read_trace(path).jobs}) == 1
    assert not any(word in path.read_text() for word in ("train", "team", "research", "acme"))


@pytest.mark.parametrize(
    ("source", "anonymize", "said"), [("p", False, "cannot share"), ("c", True, "without --anon")]
)
def test_a_file_is_added_to_only_as_it_was_made(path, source, anonymize, said):
    HistoryFile(path, "c", anonymize=False).merge([RUN])
    with pytest.raises(InputError, match=said):
        HistoryFile(path, source, anonymize)


def test_a_recording_whose_file_was_moved_away_starts_a_new_one(path):
    file = HistoryFile(path, "c", anonymize=False)
    file.note_complete(START)
    file.append([RUN])
    assert len(read_trace(path).jobs) == 1


def test_another_file_is_left_alone(write):
    with pytest.raises(InputError, match="did not write this"):
        HistoryFile(write("mine.csv", "name,submit\n"), "c", anonymize=False)


def test_version_1_is_still_added_to_under_the_same_names(path, home):
    home.mkdir()
    shutil.copy(STORED / "history-key-v1.json", home / "history-key.json")
    shutil.copy(STORED / "history-v1.csv", path)
    assert HistoryFile(path, "c", anonymize=True).merge([RUN, replace(RUN, uid="2")]) == {"2"}
    old, new = read_trace(path).jobs
    assert (old.queue, old.duration) == (new.queue, 600)


def test_the_role_grants_a_watch_of_each_kind_that_is_followed_and_no_more():
    rules = yaml.safe_load(WATCH_RIGHTS.read_text())["rules"]
    granted = {
        (f"{resource}.{group}".rstrip("."), *rule["verbs"])
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert granted == {(plural(kind), "watch") for kind in KINDS}


@pytest.fixture
def refusing():
    """A server that refuses every token, and the headers that it was sent."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(401)
            self.end_headers()
            self.wfile.write(json.dumps({"status": "error"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_the_token_is_sent_and_never_shown(refusing, monkeypatch):
    monkeypatch.setenv(TOKEN, "hunter2\n")
    with pytest.raises(LabError, match=f"answered 401; set {TOKEN}") as raised:
        prometheus_jobs(refusing[0], 60)
    assert refusing[1] == ["Bearer hunter2"] and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "said"), [("http://prometheus.invalid", "in the clear"), ("localhost:9090", "address")]
)
def test_an_unsafe_or_partial_address_is_refused(monkeypatch, url, said):
    monkeypatch.setenv(TOKEN, "hunter2")
    with pytest.raises(InputError, match=said):
        prometheus_jobs(url, 60)
