"""A capture's folder: what is written is what is read, and nothing else is lost."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from gpulab.capture.folder import read_capture, write_capture
from gpulab.capture.images import image_digest
from gpulab.kube.objects import NODE
from gpulab.support.errors import InputError

#: As the first version wrote it. Never edit it.
SAMPLE = Path(__file__).parents[1] / "stored" / "capture-v1"
EXAMPLE = Path(__file__).parents[3] / "examples" / "capture"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "capture")


def test_a_version_1_capture_opens_whole(tmp_path):
    capture = read_capture(SAMPLE)
    rows = [(each.key, each.state, each.order, len(each.pods)) for each in capture.workloads]
    assert rows == [
        ("production/embed", "running", None, 1),
        ("production/rerank", "pending", 1, 0),
        ("research/finetune", "running", None, 1),
        ("research/pretrain", "running", None, 2),
        ("research/sweep", "pending", 1, 0),
    ]
    assert [(each.name, each.version) for each in capture.schedulers] == [("kueue", "v0.19.2")]
    assert (len(capture.all(NODE)), len(capture.other_pods)) == (5, 1)
    write_capture(capture, tmp_path / "again")
    assert read_capture(tmp_path / "again") == capture


def test_version_1_is_taken_to_lack_what_it_does_not_rule_out(folder):
    index = folder / "capture.yaml"
    listed = "[{what: workloads (2), why: they have finished}, {what: a, why: b}]"
    index.write_text(index.read_text().replace("left_out: []", f"left_out: {listed}"))
    capture = read_capture(folder)
    assert [each.bears_on_scheduling for each in capture.left_out] == [False, True]
    assert capture.dropped_labels is None


def test_a_version_2_capture_opens_whole(tmp_path):
    capture = read_capture(SAMPLE.with_name("capture-v2"))
    assert capture.time == "2026-12-25T13:55:56Z"
    assert capture.dropped_labels == ("gpulab.dev/managed", "gpulab.dev/run")
    assert {each.bears_on_scheduling for each in capture.left_out} == {True, False}
    ((pod, *_),) = (workload.pods for workload in capture.workloads)
    assert pod["spec"]["containers"][0]["image"] == image_digest("example.com/train:1")
    write_capture(capture, tmp_path / "again")
    assert read_capture(tmp_path / "again") == capture


def test_the_example_is_as_gpulab_writes_it(tmp_path):
    write_capture(read_capture(EXAMPLE), tmp_path / "again")
    assert contents(tmp_path / "again") == contents(EXAMPLE)


def test_what_is_written_is_read(any_recording, captured, tmp_path):
    write_capture(capture := captured(any_recording), tmp_path / "out")
    assert read_capture(tmp_path / "out") == capture


def test_text_that_looks_like_something_else_stays_text(tmp_path):
    capture = read_capture(SAMPLE)
    values = (
        "1e3",
        "012",
        "true",
        "no",
        "y",
        "null",
        "",
        "~",
        "12:30",
        "2026-01-01",
        "a: b",
        "é\n",
    )
    labels = capture.all(NODE)[0]["metadata"]["labels"] = {value: value for value in values}
    write_capture(capture, tmp_path / "out")
    assert read_capture(tmp_path / "out") == capture
    plainly = next(yaml.safe_load_all((tmp_path / "out/cluster/node.yaml").read_text()))
    assert plainly["metadata"]["labels"] == labels


@pytest.mark.parametrize("namespace", ["../../outside", "/outside", "..", "A", "a\nb", "a" * 300])
def test_no_name_becomes_an_unsafe_path(namespace, recorded, captured, tmp_path):
    objects = recorded("kueue-partial-admission")
    for obj in objects:
        if "namespace" in obj["metadata"]:
            obj["metadata"]["namespace"] = namespace
    write_capture(captured(objects), out := tmp_path / "a" / "b" / "out")
    assert all(path.startswith("b/out/") for path in contents(tmp_path / "a"))
    assert [workload.namespace for workload in read_capture(out).workloads] == [namespace]


def test_a_new_capture_replaces_the_old_and_leaves_other_files(folder, write):
    write("capture/.git/HEAD", "ref")
    write("capture/README.md", "mine")
    capture = replace(read_capture(folder), workloads=())
    write_capture(capture, folder)
    assert read_capture(folder) == capture
    others = {path for path in contents(folder) if not path.startswith("cluster/")}
    assert others == {".git/HEAD", "README.md", "capture.yaml"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "mine"}, "has files and is not a capture"),
        ({"capture.yaml": "camera: front"}, "Nothing was written"),
        ({"capture.yaml": "", "cluster/a.yaml": "mine"}, "Nothing was written"),
        ({"capture.yaml": "version: 3"}, "upgrade gpulab"),
        ({"capture.yaml": "files: {}", "workloads/a.yaml": "mine"}, "would be lost"),
        ({"": "mine"}, "a file is in the way"),
    ],
)
def test_what_is_not_a_capture_is_never_overwritten(files, message, write, tmp_path):
    for file, text in files.items():
        write(f"out/{file}", text)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        write_capture(read_capture(SAMPLE), tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", range(1, 6))
def test_an_interrupted_write_leaves_the_old_capture(failing, folder, monkeypatch):
    rename, calls = Path.rename, []

    def interrupted(source, destination):
        calls.append(source)
        if len(calls) == failing:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_capture(replace(read_capture(folder), workloads=()), folder)
    assert contents(folder) == contents(SAMPLE)


def test_a_failed_first_write_leaves_no_folder(tmp_path):
    with pytest.raises(TypeError):
        write_capture(replace(read_capture(SAMPLE), time=object()), tmp_path / "out")
    assert not (tmp_path / "out").exists()


WORKLOADS, NODES = "workloads/research.yaml", "cluster/node.yaml"
QUEUES = "cluster/clusterqueue.kueue.x-k8s.io.yaml"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("capture.yaml", "version: 1", "version: 3", "upgrade gpulab"),
        ("capture.yaml", "schedulers:", "scheduler:", "did you mean 'schedulers'"),
        ("capture.yaml", "name: kueue", "name: kueu", "unknown scheduler 'kueu'"),
        ("capture.yaml", "anonymized: false", "anonymized: maybe", "anonymized: .*boolean"),
        ("capture.yaml", "time: '", "time: 'at ", "time must be"),
        ("capture.yaml", "resources: {}", "resources: []", "resources must be a mapping"),
        ("capture.yaml", NODES, "cluster/../../a.yaml", "expected a capture file's name"),
        ("capture.yaml", f"  {NODES}: 5\n", "", "does not list this file"),
        (NODES, "---", "---\nkind: Node\n---", "6 documents, and capture.yaml says 5"),
        (NODES, "kind: Node", "kind: Secret", r"node\.yaml:1: .*no Secret"),
        (NODES, "  name: control-plane\n", "", r"node\.yaml:1: .*metadata\.name"),
        (NODES, "  name: node-2\n", "  name: node-1\n", "Node node-1 is there twice"),
        (NODES, "kind: Node", "<<<<<<< HEAD", r"node\.yaml:\d+: broken YAML"),
        (NODES, "host: 'true'", "host: true", "gpulab.dev/host must be text"),
        (NODES, "  taints:", "  taint:", "spec.taint is not a field that a capture has"),
        (WORKLOADS, "state: running", "state: runing", r"research\.yaml:1: state: "),
        (WORKLOADS, "size: 1", "sise: 1", "did you mean 'size'"),
        (WORKLOADS, "created: '", "created: 'on ", "created must be a time"),
        (WORKLOADS, "  name: finetune\nowners", "  name: other\nowners", "lacks its root"),
        (WORKLOADS, "    uid: ", "    # uid: ", "metadata.uid"),
        ("capture.yaml", "Z'", "'", r"capture\.yaml:3: time must be"),
        ("capture.yaml", "resources:", "resource:", r":5: in kueue, configuration\.resource is"),
        ("capture.yaml", "flags: {}", "flags: {v: '2'}", r":5: in kueue, flags\.v is not a field"),
        (NODES, "  name: node-2\n", "  name: node-1\n", r"node\.yaml:\d+: Node node-1 is there"),
        (NODES, "memory: 2Ti", "memory: 2TB", r"node\.yaml:\d+: .*memory must be a quantity"),
        (QUEUES, "nominalQuota: '", "nominalQuota: 'x", r"yaml:1: .*nominalQuota must be a quant"),
        (WORKLOADS, "parallelism: 1", "parallelism: '1'", "spec.parallelism must be a number"),
        (WORKLOADS, "Z'", "'", r"research\.yaml:1: created must be a time"),
        (WORKLOADS, "    namespace: research\n", "", "finetune needs metadata.namespace"),
    ],
)
def test_an_edit_that_breaks_it_is_named(file, old, new, message, folder):
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_capture(folder)


@pytest.mark.parametrize(
    ("file", "message"), [("capture.yaml", "not a capture"), (NODES, "node.yaml: cannot read it")]
)
def test_a_missing_file_is_named(file, message, folder):
    (folder / file).unlink()
    with pytest.raises(InputError, match=message):
        read_capture(folder)


def test_a_checkout_with_crlf_is_the_same_capture(folder):
    for file, content in contents(folder).items():
        (folder / file).write_bytes(content.replace(b"\n", b"\r\n"))
    assert read_capture(folder) == read_capture(SAMPLE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sweep", "the workload research/sweep is there twice"),
        ("again", "Job.batch research/again has the same metadata.uid as Job.batch research/sweep"),
    ],
)
def test_a_copied_workload_needs_a_name_and_uids_of_its_own(name, message, folder):
    text, index = (folder / WORKLOADS).read_text(), folder / "capture.yaml"
    copy = text.rpartition("---\n")[2].replace("sweep", name)
    (folder / WORKLOADS).write_text(f"{text}---\n{copy}")
    index.write_text(index.read_text().replace(f"{WORKLOADS}: 3", f"{WORKLOADS}: 4"))
    line = text.count("\n") + 2
    with pytest.raises(InputError, match=f"{WORKLOADS}:{line}: {message}"):
        read_capture(folder)


def test_a_key_that_an_edit_left_empty_is_absent(folder):
    text = (folder / WORKLOADS).read_text()
    (folder / WORKLOADS).write_text(text.replace("  spec:\n", "  spec:\n    managedBy:\n", 1))
    assert read_capture(folder) == read_capture(SAMPLE)


def test_an_added_file_is_never_skipped_unless_it_is_hidden(folder, write):
    write("capture/cluster/._node.yaml", b"\0\5\x16\7")  # as tar on macOS adds
    assert read_capture(folder) == read_capture(SAMPLE)
    write("capture/cluster/more.yml", "kind: Node")
    with pytest.raises(InputError, match=r"more\.yml: capture\.yaml does not list this file"):
        read_capture(folder)


@pytest.mark.parametrize("moved", range(6))
def test_nothing_of_a_killed_capture_survives_the_next(moved, folder):
    staging = folder / ".capture-k1lled00"
    shutil.copytree(SAMPLE, staging / "new")
    leaving = [(folder / each, staging / each) for each in ("capture.yaml", "cluster", "workloads")]
    coming = [(staging / "new" / each, folder / each) for each in ("cluster", "workloads")]
    for source, destination in [*leaving, *coming][:moved]:
        source.rename(destination)
    write_capture(replace(read_capture(SAMPLE), workloads=(), objects=(), other_pods=()), folder)
    assert [path.name for path in folder.iterdir()] == ["capture.yaml"]


def test_a_users_folder_with_a_staging_folders_name_stays(folder, write):
    notes = write("capture/.capture-notes/monday.txt", "mine")
    write_capture(read_capture(SAMPLE), folder)
    assert notes.exists()
