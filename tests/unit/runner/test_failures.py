"""The bounds of a saved failure, and what is saved where no API server answers."""

import json
from pathlib import Path

import pytest
import yaml

from gpulab.labs.options import LabOptions, describe
from gpulab.runner import failures
from gpulab.runner.failures import files
from gpulab.runner.failures.collect import FailureData

MIB = 2**20
SAMPLE = Path(__file__).parents[1] / "stored" / "failure-v1.json"


def save(name="my test", **options):
    return failures.save(describe(LabOptions(**options)), (), name, "it broke")


def index_of(folder):
    return json.loads(Path(folder, "index.json").read_text())


def test_a_lab_that_is_down_still_yields_its_logs_in_an_index_like_the_sample(write):
    write("home/labs/local/logs/etcd.log", "no space left\n")
    write("home/labs/local/pki/ca.key", "never copied")
    saved = save()
    assert str(saved) == f"  look      {saved.folder}"
    assert Path(saved.folder, "logs", "etcd.log").read_text() == "no space left\n"
    assert index_of(saved.folder) | {"time": ""} == json.loads(SAMPLE.read_text()) | {"time": ""}
    assert len(list(Path(saved.folder).rglob("*.*"))) == 2


def test_a_log_keeps_its_last_whole_lines_and_no_secret(write):
    values = write("values.yaml", "imagePullToken: from-the-values")
    lines = "".join(f"line {number}\n" for number in range(200_000))
    write("home/labs/local/logs/kueue.log", f"{lines}using from-the-values\npassword=hunter2\n")
    folder = save(values=[f"kueue={values}"]).folder
    text = Path(folder, "logs", "kueue.log").read_text()
    assert text.startswith("line 1") and MIB / 2 - 20 < len(text) <= MIB / 2
    assert text.endswith("line 199999\nusing (hidden)\npassword=(hidden)\n")
    assert index_of(folder)["files"] == [
        {"path": "logs/kueue.log", "bytes": len(text), "cut": True}
    ]


def test_a_file_of_objects_is_cut_between_two():
    maps = [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"n": f"{n}" * 600_000}} for n in range(5)
    ]
    (file,) = files.render(FailureData(objects=maps), [])
    assert file.cut and list(yaml.load_all(file.content, yaml.CSafeLoader)) == maps[:3]


def test_what_does_not_fit_the_folder_is_named():
    many = [files.File(f"{n}.log", bytes(2 * MIB)) for n in range(9)]
    folder = files.write_folder("big", {}, many, [])
    assert sum(path.stat().st_size for path in folder.glob("*.log")) == 16 * MIB
    assert index_of(folder)["missing"] == ["8.log: it would take the folder past 16 MiB"]


def test_the_newest_fifty_are_kept_and_so_is_one_that_was_renamed(home):
    old = [home / "failures" / f"20200101T0000{n:02}.000Z-old-abcd" for n in range(52)]
    for folder in (*old, mine := home / "failures" / "0-mine"):
        folder.mkdir(parents=True)
    new = Path(save().folder)
    assert set((home / "failures").iterdir()) == {*old[3:], new, mine}


@pytest.mark.parametrize("name", ["../../up", "test_x[a/b]", "ü" * 300])
def test_any_name_gives_a_folder_that_is_later_removed(home, name, monkeypatch):
    first = Path(save(name).folder)
    assert first.parent == home / "failures" and index_of(first)["run"] == name
    monkeypatch.setattr(files, "MOST_FOLDERS", 1)
    assert [Path(save().folder)] == list(first.parent.iterdir())


def test_a_folder_that_cannot_be_made_raises_nothing(write):
    write("home/failures", "a file is in the way")
    saved = save()
    assert saved.folder is None and "nothing was saved: [Errno 17] File exists" in str(saved)
