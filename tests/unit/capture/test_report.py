"""A cluster's names and messages in a plan, however long or odd."""

import re

from gpulab.capture.model import NotCopied
from gpulab.observe.workloads import State
from gpulab.plan.difference import WorkloadChange
from gpulab.plan.stand_ins import Fidelity, WorkloadName
from gpulab.plan.verdict import Prediction
from gpulab.report import plan as report


def test_markdown_fits_in_a_comment_with_the_longest_names():
    name = WorkloadName("n" * 63, "w" * 253, "Job.batch")
    changes = [
        WorkloadChange(name, State.RUNNING, State.PENDING, None, True, "reclaim", (name,)),
        WorkloadChange(name, None, State.RUNNING, None, False, tied_with=(name,)),
        WorkloadChange(name, None, State.PENDING, None, False, tied_with=(name,)),
    ]
    text = report.markdown(Prediction({}, Fidelity(0, ()), (), changes * 50, [], {}, ()))
    assert len(text) < 65_536
    shown, more = text.count("\n| `n"), re.findall(r"And (\d+) more", text)
    assert (len(more), shown + sum(map(int, more))) == (3, 150)


def test_control_characters_keep_the_columns_in_line():
    lines = report.copy_lines(None, [NotCopied("a\x1b", "one"), NotCopied("b\nc", "two")])
    assert lines[2:] == ["  a\\x1b  one", "  b c    two"]
