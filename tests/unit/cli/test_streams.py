"""Commands with streams that are closed, or that cannot show every character."""

import os
import sys

import pytest

ODD = "\x1b[2J\x07\r\x9b\u202e [/red] é 日本"
ESCAPED = r"\x1b[2J\x07\r\x9b\u202e [/red] é 日本"
SCENARIO = """\
from gpulab import scenario

__doc__ = {summary!r}
{code}

@scenario()
def run(lab):
    pass
"""
ASK = """
from gpulab.cli.options import _approve
from gpulab.report.terminal import Tutor
from gpulab.runner.results import Question

Tutor().event(Question("Which?"))
print("approved:", _approve(["A change"], yes=False))
"""
FOLLOW = r"""
from types import SimpleNamespace as Row
from gpulab.observe.picture import Picture
from gpulab.report import terminal

empty = Picture((), (), ())
spec = Row(name="a", target="local")
terminal.Terminal().follow([Row(spec=spec, kubernetes="\x1b[2J", components=[], picture=empty)])
"""


@pytest.fixture
def scenario(write):
    """Write a scenario whose `code` runs when it is listed."""

    def scenario(code="", summary="A test."):
        return str(write("mine/scenario.py", SCENARIO.format(code=code, summary=summary)).parent)

    return scenario


def test_no_control_character_gets_through_by_any_route(gpulab, scenario):
    code = f"import sys; print({ODD!r}); print({ODD!r}, file=sys.stderr)"
    done = gpulab("list", scenario(code, "\x1b]0;title [bold]"))
    assert done.stdout == f"{ESCAPED}\nmine  \\x1b]0;title [bold]\n"
    assert done.stderr == f"{ESCAPED}\n"


def test_errors_are_escaped(gpulab):
    assert gpulab("run", ODD).stderr == f"error: {ESCAPED}: no such scenario folder\n"
    assert r"--\x1b[2J[/red]" in gpulab("run", "--\x1b[2J[/red]").stderr


def test_a_followed_lab_keeps_its_colours_and_no_others(gpulab, scenario, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = gpulab("list", scenario(FOLLOW)).stdout
    assert "\x1b[1mlab a\x1b[0m on local: Kubernetes \\x1b[2J" in shown


def test_help_keeps_its_colours(gpulab, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = gpulab("--help").stdout
    assert "\x1b[1m" in shown and r"\x1b" not in shown


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", rb"\xe9 \u65e5"), ("latin-1", b"\xe9 \\u65e5")]
)
def test_what_a_terminal_lacks_is_escaped(gpulab, scenario, monkeypatch, encoding, shown):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    done = gpulab("list", scenario("print('é 日')", "é 日"), text=False)
    assert (done.returncode, done.stdout) == (0, b"%s\nmine  %s\n" % (shown, shown))


@pytest.mark.parametrize("redirect", ["<&-", "0>/dev/null", "</dev/null", "<latin-1"])
def test_with_no_answer_a_step_goes_on_and_a_plan_is_refused(gpulab, scenario, write, redirect):
    write("latin-1", b"\xe9\n\xe9\n")
    done = gpulab("list", scenario(ASK), redirect=redirect)
    assert done.returncode == 0, done.stderr
    assert "approved: False" in done.stdout


def test_a_step_and_a_plan_each_take_one_line(gpulab, scenario):
    assert "approved: True" in gpulab("list", scenario(ASK), input="\nyes\r\n").stdout


@pytest.mark.parametrize("command", ["list", "migrate"])
def test_a_closed_input_matters_only_where_it_is_read(gpulab, write, command):
    write("a.yaml", "a: 1\n")
    assert gpulab("fractions", command, "a.yaml", redirect="<&-").returncode == 0
    done = gpulab("fractions", command, "-", redirect="<&-")
    assert (done.returncode, done.stderr) == (2, "error: <stdin>: cannot read it: it is closed\n")


def test_a_closed_output_drops_the_text_and_keeps_the_exit_code(gpulab):
    assert gpulab("fractions", "migrate", "-", redirect=">&-", input="a: 1\n").returncode == 0
    done = gpulab("run", "nothing", redirect="2>&-")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("command", ["list", "list --json", "--help"])
def test_a_reader_that_has_ended_is_no_finding(gpulab, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = gpulab(*command.split(), stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named_once(gpulab):
    done = gpulab("list", "--json", redirect=">/dev/full")
    assert (done.returncode, done.stderr) == (3, "error: [Errno 28] No space left on device\n")
