"""A mirror of conda-forge."""

import hashlib
import io
import json
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gpulab.artifacts import conda
from gpulab.spec.lab import default_pins
from gpulab.support.errors import InputError, LabError

TOOL = conda.Package("tool", "tool")


def package(about):
    paths = {"paths": [{"_path": "bin/tool", "path_type": "hardlink"}], "paths_version": 1}
    files = {"info/index.json": about, "info/paths.json": paths, "bin/tool": "a program"}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, content in files.items():
            data, info = json.dumps(content).encode(), tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def mirror(tmp_path, write, monkeypatch):
    about = {"name": "tool", "version": "1.0.0", "build": "0", "build_number": 0, "depends": []}
    about["subdir"] = conda.subdir()
    content, file = package(about), "tool-1.0.0-0.tar.bz2"
    listed = {file: about | {"sha256": hashlib.sha256(content).hexdigest()}}
    write(f"served/forge/{conda.subdir()}/{file}", content)
    for subdir, packages in ((conda.subdir(), listed), ("noarch", {})):
        write(f"served/forge/{subdir}/repodata.json", json.dumps({"packages": packages}))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}/forge"
        monkeypatch.setenv("GPULAB_CONDA_MIRROR", f"http://me:secret@{address}/")
        monkeypatch.setenv("GPULAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "rattler"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield address
        server.shutdown()


def test_a_package_is_found_and_fetched_there(mirror, capsys):
    program = TOOL.at("1.0.0").ensure_program("tool")
    assert json.loads(program.read_text()) == "a program"
    assert f"from http://{mirror}\n" in capsys.readouterr().err
    files = (file for file in program.parents[1].rglob("*") if file.is_file())
    assert not [file for file in files if b"secret" in file.read_bytes()]


def test_a_locked_package_is_asked_for_there_too_and_no_password_is_shown(mirror, monkeypatch):
    monkeypatch.setattr(conda, "subdir", lambda: "linux-64")
    with pytest.raises(LabError, match=f"cannot fetch crane .* from http://{mirror}: ") as raised:
        conda.CRANE.at(default_pins()["crane"]).ensure()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("given", ["mirror.lan/conda-forge", "http://me:secret@mirror.lan/forge"])
def test_an_address_that_is_incomplete_or_unsafe_is_refused(mirror, monkeypatch, given):
    monkeypatch.setenv("GPULAB_CONDA_MIRROR", given)
    with pytest.raises(InputError, match="GPULAB_CONDA_MIRROR: ") as raised:
        TOOL.at("1.0.0").ensure()
    assert "secret" not in str(raised.value)
