import io
import sys

from rich.text import Text

from gpulab.provision.checks import Check
from gpulab.report.terminal import Terminal
from gpulab.runner import results


def test_a_run_reads_as_plain_text_in_a_pipe(report, capsys):
    terminal = Terminal()
    for event in (
        results.ScenarioStarted("good", "Jobs run.", None),
        results.Provisioning("Start the control plane"),
        results.StepStarted(1, "Two jobs fit"),
        results.Expected("a: 2 running"),
        results.Expected("a: 2 pods Ready", checked=False),
        results.ScenarioFinished(report.results[0]),
        results.ScenarioStarted("wrong", "Jobs run.", "no quota"),
        results.ScenarioFinished(report.results[2]),
    ):
        terminal.event(event)
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "good: Jobs run.",
        "  1. Two jobs fit",
        "     ok  a: 2 running",
        "     not checked  a: 2 pods Ready",
        "PASSED good in 1.5 s",
        "",
        "wrong: control: no quota",
        "FAILED wrong, step 1: Jobs run",
        "  expected  a: 1 running",
        "",
    ]
    assert err == "... Start the control plane\n"


def test_the_summary_repeats_all_that_did_not_pass(report, capsys):
    Terminal().summary(report)
    assert capsys.readouterr().out.splitlines() == [
        "ERROR broken",
        "FAILED wrong",
        "SKIPPED unsuited",
        "1 passed, 2 failed, 1 skipped",
    ]


def test_outside_text_is_neither_wrapped_nor_read_as_markup(capsys):
    text = "[bold]a[/red] :smile:" + " word" * 100
    Terminal().event(results.Note(text))
    assert capsys.readouterr().out == f"{text}\n"


def test_only_gpulabs_own_colours_reach_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    Terminal().print(Text.assemble("a\x1b[2J\x00", ("b\x9b\u202e", "red"), " é"))
    assert capsys.readouterr().out == "a\\x1b[2J\\x00\x1b[31mb\\x9b\\u202e\x1b[0m é\n"


def test_a_plot_is_drawn_in_ascii_where_there_are_no_blocks(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "latin-1"))
    Terminal().event(results.Plotted([(0, {"a": 8}), (1.5, {"a": 4}), (3, {})]))
    assert b"a  |#: |  8 GPUs at most" in out.buffer.getvalue()


def test_a_failed_check_comes_with_its_fix(capsys):
    Terminal().checks([Check("tools", "cached"), Check("memory", "1 GiB", "free some")])
    assert capsys.readouterr().out.splitlines() == [
        "ok    tools   cached",
        "FAIL  memory  1 GiB",
        "              fix: free some",
    ]
