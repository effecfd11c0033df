import re

from driver import REPOSITORY


def test_the_copy_has_every_example_that_the_docs_use(gpulab, tmp_path):
    assert "examples/flavor-untainted\n" in gpulab("examples").stdout
    pages = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]
    text = "\n".join(page.read_text() for page in pages)
    used = set(re.findall(r"(?:(?<=\.\./)|(?<![\w/-]))examples/[\w./-]*\w", text))
    assert used and [path for path in used if not (tmp_path / path).exists()] == []


def test_a_folder_that_exists_is_left_as_it_is(gpulab, write):
    mine = write("examples/flavor-untainted/scenario.py", "my edits")
    done = gpulab("examples")
    assert (done.returncode, mine.read_text()) == (2, "my edits")
    assert "this exists already" in done.stderr


def test_a_folder_that_cannot_be_made(gpulab, write):
    write("file", "")
    done = gpulab("examples", "file/examples")
    assert done.returncode == 2 and "cannot copy the examples here" in done.stderr
