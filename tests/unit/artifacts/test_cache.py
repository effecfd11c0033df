import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from gpulab.artifacts.cache import Entry
from gpulab.support.errors import LabError

KILLED_WHILE_FILLING = """
import os, signal
from gpulab.artifacts.cache import Entry

def fill(folder):
    (folder / "half").write_text("written")
    os.kill(os.getpid(), signal.SIGKILL)

Entry("tool", "1.0.0", "recipe", fill).ensure()
"""
DAMAGE = {
    "truncated program": lambda path: (path / "bin" / "tool").write_text("wh"),
    "missing program": lambda path: (path / "bin" / "tool").unlink(),
    "missing manifest": lambda path: (path / ".manifest.json").unlink(),
    "truncated manifest": lambda path: (path / ".manifest.json").write_text('{"bin/to'),
    "manifest of another form": lambda path: (path / ".manifest.json").write_text("[]"),
    "missing folder": shutil.rmtree,
}


@pytest.fixture
def fills():
    return []


@pytest.fixture
def entry(fills):
    def fill(folder):
        fills.append(folder)
        (folder / "bin").mkdir()
        (folder / "bin" / "tool").write_text("whole")

    return Entry("tool", "1.0.0", "recipe", fill)


def test_an_entry_is_made_once_however_many_ask(entry, fills):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(Entry.ensure, [entry] * 8))
    assert paths == {entry.path}
    assert len(fills) == 1
    assert entry.program("tool").read_text() == "whole"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_remade(entry, fills, damage):
    DAMAGE[damage](entry.ensure())
    assert not entry.is_complete()
    entry.ensure()
    assert len(fills) == 2
    assert entry.program("tool").read_text() == "whole"


def test_what_a_killed_maker_left_is_neither_used_nor_waited_for(entry):
    subprocess.run([sys.executable, "-c", KILLED_WHILE_FILLING], timeout=60)
    assert list(entry.path.parent.rglob("half"))
    assert not entry.is_complete()
    entry.ensure()
    assert entry.is_complete()
    assert not list(entry.path.parent.rglob("half"))


@pytest.mark.parametrize("error", [LabError, KeyboardInterrupt])
def test_a_failed_fill_leaves_nothing_and_is_tried_again(entry, error):
    def fail(folder):
        (folder / "half").write_text("written")
        raise error

    with pytest.raises(error):
        replace(entry, fill=fail).ensure()
    assert not list(entry.path.parent.rglob("half"))
    entry.ensure()
    assert entry.is_complete()


@pytest.mark.parametrize("change", [{"version": "1.0.1"}, {"recipe": "other"}])
def test_another_version_or_recipe_is_another_entry(entry, change):
    entry.ensure()
    assert not replace(entry, **change).is_complete()


def test_an_entry_that_is_a_copy_of_another_is_whole(entry):
    copy = replace(
        entry, name="copy", fill=partial(shutil.copytree, entry.ensure(), dirs_exist_ok=True)
    )
    (entry.path / "more").write_text("than the other's manifest lists")
    copy.ensure()
    assert copy.is_complete()
