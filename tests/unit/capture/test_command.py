"""`gpulab capture --dump`, as a user runs it."""

import json
import re
import subprocess
import sys

import pytest


@pytest.fixture
def capture(recorded, write, tmp_path):
    write("dump.json", json.dumps(recorded("kueue-preemption")))
    command = [sys.executable, "-m", "gpulab", "capture", "out", "--dump", "dump.json"]
    return lambda *more: subprocess.run(
        [*command, *more], cwd=tmp_path, capture_output=True, text=True, check=False
    )


def test_it_says_what_it_saved_and_how_to_get_the_rest(capture):
    done = capture()
    assert done.returncode == 0
    assert "  workloads   2 pending, 4 running\n" in done.stdout
    assert "server lacks a kind, run it again without that kind" in done.stdout


def test_an_inventory_is_refused_and_not_ignored(capture, tmp_path):
    done = capture("--inventory=kind")
    assert (done.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "--dump reads no cluster" in done.stderr


@pytest.mark.parametrize(
    "text", ["a\n::error::b", "a\n \t::add-mask::b", "a\r::error file=x::b", "a ##[error]b"]
)
def test_no_text_of_the_input_is_a_workflow_command(text, capture, recorded, write):
    node = recorded("kueue-preemption")[0]
    write("odd.json", json.dumps(node | {"metadata": {"name": text}, "spec": {"taints": 1}}))
    refused = capture("--dump", "odd.json")
    write(f"bundle/{text}.json", "[1]")
    noted = capture("--dump", "bundle")
    assert (refused.returncode, noted.returncode) == (2, 0)
    for output in (refused.stderr, noted.stdout):
        assert text[-7:] in output
        assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)
