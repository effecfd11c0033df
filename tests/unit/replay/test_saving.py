"""Finished runs are printed and saved, however the command ends."""

import json
import resource
import signal

import pytest
from typer.testing import CliRunner

from gpulab.cli.commands import app
from gpulab.replay import series
from gpulab.support.errors import LabError
from replays import history, replayed

FIRST = replayed(history("first", 0, 1, (0, 1)))


@pytest.fixture
def command(tmp_path, monkeypatch):
    def run(replay, *options):
        monkeypatch.setattr(series, "replay", lambda _request, _progress, keep: replay(keep))
        return CliRunner().invoke(app, ["replay", "t.csv", *options])

    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("name,submit,duration,gpus\nj,0,1,1\n")
    return run


def saved_jobs(folder):
    return [job["name"] for job in json.loads((folder / "out.json").read_text())["runs"][0]["jobs"]]


@pytest.mark.parametrize("ending", [LabError("it died"), KeyboardInterrupt()])
def test_a_run_is_saved_at_once_and_printed_after_an_error(command, tmp_path, ending):
    def replay(keep):
        keep(FIRST)
        assert saved_jobs(tmp_path) == ["first"]
        raise ending

    result = command(replay, "--json", "out.json", "--markdown", "out.md")
    assert result.exception is ending or result.exit_code == 130
    assert "Makespan" in result.stdout and "Makespan" in (tmp_path / "out.md").read_text()


def test_a_full_disk_costs_neither_the_table_nor_the_other_files(command, tmp_path):
    result = command(lambda keep: keep(FIRST) or FIRST, "--json", "/dev/full", "--html", "out")
    assert "not saved in /dev/full" in str(result.exception) and result.exception.exit_code == 3
    assert "Makespan" in result.stdout and "Makespan" in (tmp_path / "out").read_text()


def test_a_write_that_fails_halfway_keeps_the_earlier_runs(command, tmp_path):
    large = replayed(*(history(f"j{n}", 0, 0, (0, 1)) for n in range(500)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN

    def replay(keep):
        keep(FIRST)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
        keep(large)
        return large

    try:
        result = command(replay, "--json", "out.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "not saved in out.json" in str(result.exception)
    assert saved_jobs(tmp_path) == ["first"]
    assert not list(tmp_path.glob(".*.part"))
