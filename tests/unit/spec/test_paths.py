from pathlib import Path

import pytest

from gpulab.support import paths
from gpulab.support.errors import InputError


def test_a_tilde_is_a_home_folder_or_else_part_of_a_name(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert paths.user_path("~/a.yaml", Path("base")) == tmp_path / "a.yaml"
    assert paths.user_path("~draft.yaml", Path("base")) == Path("base/~draft.yaml")


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ("~no-such-user/a", "there is no home folder for ~no-such-user"),
        ("x" * 300, "File name too long"),
        ("loop/a", "Too many levels of symbolic links"),
        ("a\0b", "null"),
    ],
    ids=["tilde", "long", "loop", "null"],
)
def test_a_path_that_cannot_be_looked_up_is_bad_input(tmp_path, given, why):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=why):
        paths.user_path(given, tmp_path)


@pytest.mark.parametrize("below", ["", "labs/here"])
def test_a_file_in_the_place_of_a_folder_is_named(write, monkeypatch, below):
    monkeypatch.setenv("GPULAB_HOME", str(write("file", "") / below))
    with pytest.raises(InputError, match=r"GPULAB_HOME must name a folder, but .*file is a file"):
        paths.home()
