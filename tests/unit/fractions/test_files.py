"""Files, folders and streams: what is printed, what is written, and the exit code."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpulab import InputError
from gpulab.fractions.migrate import batch, files, migrate, migrate_text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*paths, form="guide", write=False, check=False, stdin=b""):
        report = migrate(paths, form, write=write, check=check, stdin=io.BytesIO(stdin))
        return report.exit_code, bytes(report.output), "\n".join(report.messages)

    return run


def test_diff_then_check_then_write(run, write, pod):
    path = write("apps/a/pod.YML", pod())
    code, diff, said = run("apps")
    assert code == 0 and diff.startswith(b"--- apps/a/pod.YML\n+++ apps/a/pod.YML\n@@ -4,10 +4,8")
    assert said.endswith("1 file read: 1 limit to migrate, 0 for a person. Apply with --write.")
    code, output, said = run("apps", check=True)
    assert (code, output) == (1, b"") and "apps/a/pod.YML:12: change: Pod 'tagger'" in said
    assert path.read_text() == pod()

    assert run("apps", write=True)[:2] == (0, diff)
    assert path.read_text() == migrate_text(pod()).text
    written = path.stat()
    for option in ({"write": True}, {"check": True}):
        assert run("apps", **option)[:2] == (0, b"")
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert list(path.parent.iterdir()) == [path]


def test_after_a_write_findings_name_the_new_lines(run, write, pod):
    path = write("a.yaml", f"{pod()}---\n{pod(limit='0.1')}")
    assert "a.yaml:26: needs a person" in run("a.yaml")[2]
    code, _, said = run("a.yaml", write=True)
    assert code == 1 and "a.yaml:24: needs a person" in said
    assert "RUNAI" in path.read_text().splitlines()[23]


@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        ("", "utf-8"),
        ("\ufeff", "utf-8"),
        ("\ufeff", "utf-16-le"),
        ("\ufeff", "utf-16-be"),
        ("", "utf-16-le"),
        ("\ufeff", "utf-32-le"),
        ("", "cp1252"),
    ],
)
def test_encodings_stay(run, write, pod, mark, codec):
    def encoded(text):
        return f"{mark}# Café “Zoë”\n{text}".replace("\n", "\r\n").encode(codec)

    path, expected = write("a.yaml", encoded(pod())), encoded(migrate_text(pod()).text)
    assert run("-", stdin=path.read_bytes())[:2] == (0, expected)
    assert run("a.yaml", write=True)[0] == 0
    assert path.read_bytes() == expected


def test_mode_and_links_stay(run, write, pod, tmp_path):
    path = write("real/a.yaml", pod())
    path.chmod(0o440)
    os.utime(path, (0, 0))
    (link := tmp_path / "link.yaml").symlink_to(path)
    (tmp_path / "real/loop").symlink_to(tmp_path / "real")
    (tmp_path / "real/dangling.yaml").symlink_to("nowhere")
    os.mkfifo(tmp_path / "real/pipe.yaml")
    code, _, said = run("link.yaml", "real", "real/a.yaml", write=True)
    assert code == 0 and "1 file read: 1 limit migrated" in said
    assert link.is_symlink() and "RUNAI" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o440 and path.stat().st_mtime > 0


def test_links_out_of_a_folder_are_listed_and_not_written(run, write, pod, tmp_path):
    path = write("theirs/a.yaml", pod())
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/a.yaml").symlink_to(path)
    (tmp_path / "ours/more").symlink_to(path.parent)
    code, _, said = run("ours", write=True)
    assert code == 1 and path.read_text() == pod()
    assert "ours/a.yaml:12: needs a person" in said and "ours/more: warning: not searched" in said


def test_a_hard_link_warns(run, write, pod, tmp_path):
    (tmp_path / "b.yaml").hardlink_to(write("a.yaml", pod()))
    assert (
        "a.yaml: warning: writing this file breaks its hard links" in run("a.yaml", write=True)[2]
    )


def test_other_files_in_a_folder_are_searched_and_never_written(run, write, pod):
    backup = write("app/pod.yaml.orig", pod())
    write("app/Dockerfile", "FROM a\nENV RUNAI_GPU_MEMORY_LIMIT=4G\n")
    write("app/.git/COMMIT_EDITMSG", "Drop RUNAI_GPU_MEMORY_LIMIT\n")
    write("app/chart.yaml", "a: {{ .a }}\n")
    write("app/tsconfig.json", "{ // not JSON\n")
    write("app/logo.png", bytes(range(256)))
    code, _, said = run("app", write=True)
    places = [line.split(": ")[0] for line in said.splitlines()[:-1]]
    assert (code, places) == (1, ["app/Dockerfile:2", "app/pod.yaml.orig:12"])
    assert backup.read_text() == pod()
    assert run("app/pod.yaml.orig", "app/chart.yaml", "app/logo.png", write=True)[0] == 0
    assert "RUNAI" not in backup.read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.yaml", "error: absent.yaml: cannot read it: No such file"),
        ("broken.yaml", "error: broken.yaml:2: broken YAML"),
        ("deep.yaml", "error: deep.yaml:1: it is nested more than 100 levels"),
        ("huge.yaml", "error: huge.yaml: it is larger than the limit of 16 MiB"),
    ],
)
def test_bad_input_anywhere_stops_every_write(run, write, pod, name, message):
    good = write("good.yaml", pod())
    write("broken.yaml", "a: b\n  c: d\n")
    write("deep.yaml", "[" * 101)
    os.truncate(write("huge.yaml", ""), files.MAX_BYTES + 1)
    code, output, said = run("good.yaml", name, write=True)
    assert (code, output) == (2, b"") and message in said and "No file was written" in said
    assert good.read_text() == pod()


def test_a_large_file_that_is_no_manifest_only_warns(run, write):
    os.truncate(write("app/weights.bin", ""), files.MAX_BYTES + 1)
    code, _, said = run("app")
    assert code == 0 and "app/weights.bin: warning: not searched" in said


def test_a_full_disk_leaves_every_file_as_it_was(run, write, pod, monkeypatch):
    paths = [write(f"app/{name}.yaml", pod()) for name in "ab"]
    room = iter([True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match=r"[ab]\.yaml: .* No space left on device; no file was"):
        run("app", write=True)
    assert {p: p.read_text() for p in paths[0].parent.iterdir()} == dict.fromkeys(paths, pod())


def test_an_edit_made_meanwhile_is_not_overwritten(run, write, pod, monkeypatch):
    path = write("app/a.yaml", pod())

    def edit_first(replacements):
        path.write_text("edited")
        files.replace_all(replacements)

    monkeypatch.setattr(batch, "replace_all", edit_first)
    with pytest.raises(InputError, match="this file changed while gpulab ran"):
        run("app", write=True)
    assert [path.read_text() for path in Path("app").iterdir()] == ["edited"]


def test_the_filter_passes_on_what_it_cannot_migrate(run, pod):
    for text, code in [("", 0), (pod(limit="0.1"), 1), ("a: [", 2)]:
        assert run("-", stdin=text.encode())[:2] == (code, text.encode())
    assert run("-", check=True, stdin=pod().encode())[:2] == (1, b"")
    with pytest.raises(InputError, match="<stdin>: it is larger"):
        run("-", stdin=bytes(files.MAX_BYTES + 1))


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["."], {"write": True, "check": True}, "not both"),
        (["-"], {"write": True}, "neither --write nor other paths"),
        (["-", "."], {}, "neither --write nor other paths"),
        ([""], {"write": True}, "a path is empty"),
    ],
)
def test_options_that_conflict(run, paths, options, message):
    with pytest.raises(InputError, match=message):
        run(*paths, **options)


def test_the_command(pod):
    text = pod("gpu-memory: '2000'", "3G") + "---\nRUNAI_GPU_MEMORY_LIMIT: 1\n"
    command = [sys.executable, "-m", "gpulab", "fractions", "migrate", "--form", "kai", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, migrate_text(text, "kai").text)
    assert done.stderr.startswith("<stdin>:15: needs a person: ")
    assert done.stderr.endswith("1 file read: 1 limit migrated, 1 for a person.\n")


def test_a_path_that_cannot_be_looked_up_is_bad_input():
    name = "x" * 300  # like a path in a closed folder, but for root too
    command = [sys.executable, "-m", "gpulab", "fractions", "migrate", name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"error: {name}: cannot read it: File name too long" in done.stderr
