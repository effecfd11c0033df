"""The files of a chart made from a kustomization."""

import io
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gpulab.artifacts.cache import Entry
from gpulab.components.operators import APPWRAPPER, KUBERAY
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import charts
from gpulab.spec.lab import Source
from gpulab.support.errors import LabError


@pytest.fixture
def publish(tmp_path, write, monkeypatch):
    """Serve a release's source archive on loopback."""

    def publish(repository, files):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name in files:
                archive.addfile(tarfile.TarInfo(f"project-1.0.0/{name}"), io.BytesIO())
        write(f"served/{repository}/v1.0.0.tar.gz", buffer.getvalue())

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(charts, "_ARCHIVE", address + "/{repository}/{version}.tar.gz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield publish
        server.shutdown()


@pytest.fixture
def fetch(tmp_path):
    """The files that are fetched, where the Go module holds config/from-module."""

    def from_module(folder):
        (folder / "config").mkdir()
        (folder / "config" / "from-module").touch()

    def fetch(component, source):
        spec, into = replace(describe(LabOptions()), source=source), tmp_path / "fetched" / "into"
        charts._fetch(spec, component.module, Entry("files", "v1.0.0", "", from_module), into)
        return sorted(str(f.relative_to(into)) for f in into.parent.rglob("*") if f.is_file())

    return fetch


@pytest.mark.parametrize(
    ("component", "repository", "inside"),
    [
        (APPWRAPPER, "github.com/project-codeflare/appwrapper", ""),
        (KUBERAY, "github.com/ray-project/kuberay", "ray-operator/"),
    ],
)
def test_only_the_kustomization_is_taken_from_the_archive(
    publish, fetch, component, repository, inside
):
    publish(repository, [f"{inside}config/default/a.yaml", "README.md", "other/config/b.yaml"])
    assert fetch(component, Source.IMAGES) == ["config/default/a.yaml"]


def test_an_archive_cannot_write_outside_its_folder(publish, fetch, tmp_path):
    publish("github.com/project-codeflare/appwrapper", ["config/../../../escaped"])
    with pytest.raises(LabError, match="outside the destination"):
        fetch(APPWRAPPER, Source.IMAGES)
    assert list(tmp_path.rglob("escaped")) == []


def test_a_missing_archive_is_an_error_for_images_and_a_module_for_auto(publish, fetch, capsys):
    with pytest.raises(LabError, match=r"cannot fetch .*v1.0.0.tar.gz: 404 Client Error.*--chart"):
        fetch(APPWRAPPER, Source.IMAGES)
    assert fetch(APPWRAPPER, Source.AUTO) == ["config/from-module"]
    assert "Using the Go module of appwrapper" in capsys.readouterr().err


def test_a_build_asks_for_no_archive(publish, fetch):
    publish("github.com/project-codeflare/appwrapper", ["config/a.yaml"])
    assert fetch(APPWRAPPER, Source.BUILD) == ["config/from-module"]
