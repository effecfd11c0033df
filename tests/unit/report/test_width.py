"""`status` fits a terminal, and a pipe gets each row on one line."""

import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from gpulab.hardware.fake_node import Taint
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import ComponentStatus, Hidden, Overview, View
from gpulab.observe.picture import DeviceRow, NodeRow, ShareRow, WorkloadRow
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Cause, Flavor, Queue
from gpulab.observe.workloads import State
from gpulab.report.terminal import Terminal, hidden_lines

LONG = "gke-production-a3-highgpu-5f2c9d1e-" * 7
MESSAGE = "kueue: couldn't assign flavors\tto 日本語 \x1b[2J\npod set main, " * 8


def crowded(name, nodes, workloads):
    """Every part of the status at once, with each name made from `name`."""
    rows = [
        WorkloadRow(
            f"{name}{n}", name, "Job.batch", name, State.RUNNING, 1, 1, 8, None, None, False
        )
        for n in range(workloads)
    ]
    refused = {"because": Cause.QUOTA, "reason": Reason.QUOTA_IN_USE, "message": MESSAGE}
    rows.append(replace(rows[0], namespace="other", state=State.PENDING, **refused))
    holder = rows[0].key
    node_rows = [
        NodeRow(
            f"{name}{n}",
            f"block-{name}",
            f"rack-{name}{n // 4}",
            gpus=72 if n == 9 else 8,
            holders=(holder,) * 3,
            closed=None if n % 7 else "is cordoned",
            shared=((ShareRow(holder, 0.25, None),) * 3,),
            devices=(DeviceRow(f"example.com/{name}", 56, (holder,)),),
            pool=f"{name}{n // 8 % 3}",
            product="NVIDIA-H100-80GB-HBM3",
            cordoned=not n % 7,
            taints=(Taint(key=f"{name[:60]}x", effect="NoSchedule"),),
        )
        for n in range(nodes)
    ]
    queue = Queue("kueue", name, 8, 24, flavors=(Flavor(name, 8, 24, 16, 8),))
    lacking = (Hidden("some workloads", (f"list deployments.apps in namespace {name}",) * 5),)
    view = View(tuple(node_rows), (queue,), tuple(rows), name, lacking)
    components = [ComponentStatus(f"component-{n}", "v0.19.2", None) for n in range(8)]
    components.append(ComponentStatus("kueue", "v0.19.2", MESSAGE))
    return Overview(describe(LabOptions()), "v1.34.3", components, view)


def status(overview, capsys):
    terminal = Terminal()
    terminal.overview(overview)
    terminal.print(*hidden_lines(overview.picture, width=terminal.width))
    return capsys.readouterr().out


def widest(text):
    return max(map(cell_len, text.splitlines()))


def characters(text):
    return sorted("".join(text.split()))


@pytest.mark.parametrize("width", [60, 80, 120])
@pytest.mark.parametrize("name_length", [4, 36, len(LONG)])
@pytest.mark.parametrize(("nodes", "workloads"), [(24, 5), (64, 61), (1000, 500)])
def test_no_line_is_wider_than_the_terminal_and_nothing_is_cut(
    terminal_of_width, capsys, width, name_length, nodes, workloads
):
    overview = crowded(LONG[:name_length], nodes, workloads)
    piped = status(overview, capsys)
    terminal_of_width(width)
    fitted = status(overview, capsys)
    assert widest(fitted) <= width < widest(piped)
    assert characters(fitted) == characters(piped)


def test_a_pipe_is_not_wrapped_whatever_the_terminals_width(capsys, monkeypatch):
    overview = crowded("node", 24, 5)
    unset = status(overview, capsys)
    monkeypatch.setenv("COLUMNS", "60")
    assert status(overview, capsys) == unset


def test_a_watched_status_is_wrapped_and_not_cropped(terminal_of_width, capsys, monkeypatch):
    overview = crowded("node", 24, 5)
    terminal_of_width(60)
    Terminal().overview(overview)
    once = capsys.readouterr().out
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("LINES", "500")
    Terminal().follow([overview])
    watched = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", capsys.readouterr().out)
    last_frame = watched.rpartition("\r")[2]
    assert list(map(str.rstrip, last_frame.splitlines())) == once.splitlines()
