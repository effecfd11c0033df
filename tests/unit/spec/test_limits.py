"""No file makes the reader hang, or fill the memory."""

import os
import threading
from pathlib import Path

import pytest

from gpulab.documents import files, read_document, read_documents, read_nodes
from gpulab.documents.bulk import bulk_documents
from gpulab.fractions.migrate.files import read_file
from gpulab.spec.values import yaml_or_none
from gpulab.support.errors import InputError


def chain(link, count):
    """Anchors of which each holds the one before it, in the place of each @ in `link`."""
    lines = (f"a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}\n" for n in range(count))
    return "a0: &a0 {x: 1}\n" + "".join(lines)


ALIASES, DEPTH = "aliases expand to more than 1,000,000 nodes", "nested more than 100 levels"
OVER = {
    "aliases": (chain("[@, @]", 40), ALIASES),
    "merges": (chain("{<<: [@, @]}", 40), ALIASES),
    "aliases of a long text": (f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 1000}]", ALIASES),
    "aliases in many documents": ("---\n".join([chain("[@, @]", 15)] * 8), ALIASES),
    "brackets": ("a: " + "[" * 200_000, DEPTH),
    "depth through aliases": (chain("[@]", 100), DEPTH),
}


def read_as_capture(path):
    return list(bulk_documents(path.read_text(), path))


@pytest.mark.parametrize("read", [read_documents, read_nodes, read_as_capture])
@pytest.mark.parametrize("case", OVER)
def test_a_file_over_a_limit_is_refused_by_its_name(write, read, case):
    text, limit = OVER[case]
    with pytest.raises(InputError, match=rf"big\.yaml:\d+: it.* {limit}"):
        read(write("big.yaml", text))


def test_the_deepest_file_that_is_allowed_is_read(write):
    def nested(levels):
        return write("deep.yaml", "{a: " * levels + "1" + "}" * levels)

    assert str(read_document(nested(100)).body).count("a") == 100
    with pytest.raises(InputError, match=DEPTH):
        read_document(nested(101))


def test_nodes_are_counted_for_each_document(write, monkeypatch):
    monkeypatch.setattr(files, "MAX_NODES", 5)
    assert len(read_documents(write("a.yaml", "a: [1, 2]\n---\na: [1, 2]\n"))) == 2
    with pytest.raises(InputError, match=r":1: a document has more than .* nodes"):
        read_documents(write("a.yaml", "a: [1, 2, 3]\n"))


@pytest.mark.parametrize("text", [OVER["merges"][0], "[" * 2000, "a: !!int x"], ids=len)
def test_yaml_inside_a_value_has_the_same_limits(text):
    assert yaml_or_none(text) is None


@pytest.mark.parametrize("read", [read_documents, read_file])
class TestFiles:
    def test_a_large_file_is_refused(self, write, read):
        os.truncate(path := write("big.yaml", ""), files.MAX_BYTES + 1)
        with pytest.raises(InputError, match="larger than the limit of 16 MiB"):
            read(path)

    def test_an_endless_device_is_refused(self, read):
        with pytest.raises(InputError, match="/dev/zero: it is larger than the limit"):
            read(Path("/dev/zero"))

    def test_a_pipe_with_no_writer_is_refused(self, tmp_path, read):
        os.mkfifo(pipe := tmp_path / "pipe")
        with pytest.raises(InputError, match="nothing was written to this pipe"):
            read(pipe)


def test_the_null_device_is_an_empty_file():
    assert read_document(Path(os.devnull)).body == {}


def test_a_pipe_is_read_however_slow_its_writer():
    reader, writer = os.pipe()
    threading.Timer(0.1, lambda: (os.write(writer, b"a: 1\n"), os.close(writer))).start()
    assert read_document(Path(f"/dev/fd/{reader}")).body == {"a": 1}
    os.close(reader)
