"""Kubernetes from its images, at a version that conda-forge does not have."""

import json

import pytest

from driver import write_scenario
from gpulab.artifacts import conda, kubernetes
from gpulab.support.errors import LabError
from standins import caches, upstream
from standins.upstream import ARCHITECTURE, PINS

UNPACKAGED = "1.34.99"


@pytest.fixture
def empty_channel(tmp_path):
    return {"GPULAB_CONDA_MIRROR": (tmp_path / "empty").as_uri()}


def test_a_lab_and_its_kubectl_run_from_images_alone(new_lab, registry, tmp_path, empty_channel):
    upstream.publish(registry, "etcd", "kwok")
    upstream.publish_kubernetes(registry, UNPACKAGED)
    lab = new_lab()
    lab.env |= empty_channel
    body = 'lab.check("kubectl", lambda: "node-1" in lab.kubectl("get", "nodes"))'
    scenario, report = write_scenario(tmp_path / "plain", body), tmp_path / "report.json"
    lab("run", scenario, "--pin", f"kubernetes={UNPACKAGED}", "--shape", "single", "--json", report)

    images = upstream.kubernetes_images(UNPACKAGED).values()
    digests = {image: registry.manifest(image, ARCHITECTURE)[0] for image in images}
    assert json.loads(report.read_text())["images"].items() >= digests.items()
    for server in upstream.SERVERS:
        assert f"{server}-image-v{UNPACKAGED}" in lab.process(server).exe()


@pytest.mark.parametrize("source", ["auto", "images"])
def test_conda_forge_serves_what_the_registry_lacks(new_lab, source):
    output = new_lab(source)("up", "kueue", "--dry", "--pin", f"kubernetes={UNPACKAGED}")
    assert "Using conda-forge's kubernetes-server, kubernetes-client in place of images" in output
    assert f"Put kubernetes-server {UNPACKAGED} in the cache" in output


def test_a_build_asks_no_registry_for_it(new_lab, registry):
    output = new_lab("build")("up", "kueue", "--dry", "--pin", f"kubernetes={UNPACKAGED}")
    assert f"Put kubernetes-server {UNPACKAGED}" in output and registry.requests == []


def test_kustomize_has_a_kubectl_where_conda_forge_has_none(
    registry, tmp_path, monkeypatch, empty_channel
):
    upstream.publish_kubernetes(registry, PINS["kubernetes"])
    caches.link(cache := tmp_path / "bare", conda.CRANE.at(PINS["crane"]))
    settings = {"GPULAB_CACHE": str(cache), "GPULAB_REGISTRY": registry.address, **empty_channel}
    for variable, value in settings.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(LabError, match="cannot fetch kubernetes-client"):  # the source is build
        kubernetes.default_kubectl()
    monkeypatch.delenv("GPULAB_SOURCE")
    assert "kubectl-image-" in str(kubernetes.default_kubectl())
