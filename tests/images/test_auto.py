"""The default source: what is cached, else the published images, else a build."""

import json
import os
import socket
import time
from collections import Counter
from dataclasses import replace

import pytest

from gpulab.artifacts import conda
from gpulab.components.registry import COMPONENTS
from gpulab.labs.options import LabOptions, describe
from gpulab.support import timeouts
from gpulab.targets.local import programs
from standins import caches, upstream
from standins.registry import Fault
from standins.upstream import ETCD_IMAGE, KWOK_IMAGE, PINS

FALLBACK = "Using a build of "
NAMES = ("etcd", "kwok", "kueue", "kai")
IMAGES = [image for name in NAMES for image in upstream.images(name).values()]


@pytest.fixture(params=["unreachable", "silent", "lacking"])
def useless(request, registry):
    """The address of a registry that has no image to give."""
    with socket.socket() as closed:  # it keeps the port from any listener
        closed.bind(("127.0.0.1", 0))
        registry.silent = request.param == "silent"
        yield {
            "unreachable": f"127.0.0.1:{closed.getsockname()[1]}",
            "silent": f"https://{registry.host}",  # it never ends the handshake
            "lacking": registry.address,
        }[request.param]


def fallbacks(output):
    return [line for line in output.splitlines() if FALLBACK in line]


def test_a_build_is_chosen_after_one_wait_and_once(useless, new_lab, registry, monkeypatch, capsys):
    for variable, value in new_lab("auto", address=useless).env.items():
        monkeypatch.setenv(variable, value)
    lab = replace(describe(LabOptions("local")), components=("kueue", "kai"))
    started = time.monotonic()
    programs.choose_sources(lab)
    assert time.monotonic() - started < 2 * timeouts.CONNECT  # no second wait follows the first
    (line,) = fallbacks(capsys.readouterr().err)
    assert f"{FALLBACK}etcd, kwok, kueue, kai in place of images" in line

    asked = list(registry.requests)
    programs.choose_sources(lab)
    chosen = {entry.name for entry in programs.entries(lab)}
    assert chosen >= set(NAMES) and not [name for name in chosen if name.endswith("-image")]
    assert (registry.requests, capsys.readouterr().err) == (asked, "")


def test_a_command_says_so_in_one_line_and_starts_the_build(useless, new_lab, registry, cache):
    caches.link(cache, conda.GO.at(PINS["go"]))
    output = new_lab(address=useless)("up", "kueue", "kai", code=3)
    assert len(fallbacks(output)) == 1
    assert "Building etcd" in output and "GOPROXY=off" in output
    asked = Counter(each.path for each in registry.requests if "/manifests/" in each.path)
    assert set(asked.values()) <= {1} and len(asked) <= len(IMAGES)
    # crane tries both TLS and plain HTTP.
    assert sum(each.method == "unanswered" for each in registry.requests) <= 2 * len(IMAGES)


def test_a_run_of_several_scenarios_waits_for_a_silent_registry_once(new_lab, registry, cache):
    caches.link(cache, conda.GO.at(PINS["go"]))
    registry.silent = True
    new_lab(address=f"https://{registry.host}")(
        "run", "kueue-preemption", "kai-reclaim", "volcano-gang", code=3
    )
    first = [ETCD_IMAGE, KWOK_IMAGE, *upstream.images("kueue")]
    assert 0 < len(registry.requests) <= 2 * len(first)


@pytest.mark.parametrize("lacking", ["image", "chart"])
def test_only_what_the_registry_lacks_is_built(new_lab, registry, lacking):
    upstream.publish(registry, "etcd", "kwok", "kueue")
    references = {
        "image": upstream.images("kueue")["kueue"],
        "chart": COMPONENTS["kueue"].chart.reference,
    }
    registry.fail(references[lacking], Fault.NOT_FOUND)
    output = new_lab()("up", "kueue", "--dry")
    (line,) = fallbacks(output)
    assert f"{FALLBACK}kueue in place" in line and "(404)" in line
    assert f"Put etcd-image {PINS['etcd']}" in output and f"Put kueue {PINS['kueue']}" in output


def test_a_proxy_that_allows_only_the_registrys_own_name_means_a_build(new_lab, registry, publish):
    for image in (ETCD_IMAGE, KWOK_IMAGE):
        publish(image)
        registry.fail(image, Fault.STORAGE_BLOCKED)
    (line,) = fallbacks(new_lab()("up", "kueue", "--dry"))
    assert f"{FALLBACK}etcd, kwok" in line and "blocked by the proxy" in line


def test_a_pull_that_fails_after_the_registry_has_answered_means_a_build(
    new_lab, registry, publish, cache
):
    caches.link(cache, conda.GO.at(PINS["go"]))
    publish(ETCD_IMAGE)
    registry.fail(ETCD_IMAGE, Fault.CORRUPT)
    output = new_lab()("up", "kueue", code=3)
    assert f"{FALLBACK}etcd in place of images" in output and "Building etcd" in output


def test_a_build_that_stood_in_for_images_is_used_for_a_day(new_lab, registry, publish, cache):
    lab, pulling = new_lab(), f"Put etcd-image {PINS['etcd']}"

    def a_day_passes():
        for mark in cache.glob("tools/*.fallback"):
            then = mark.stat().st_mtime - 86401
            os.utime(mark, (then, then))

    assert len(fallbacks(lab("up", "kueue", "--dry"))) == 1
    caches.link(cache, *map(upstream.built, ("etcd", "kwok", "kueue")))
    a_day_passes()
    assert len(fallbacks(lab("up", "kueue", "--dry"))) == 1  # which starts another day

    publish(ETCD_IMAGE)
    registry.requests.clear()
    assert pulling not in lab("up", "kueue", "--dry") and registry.requests == []
    a_day_passes()
    assert pulling in lab("up", "kueue", "--dry")


def test_the_variable_wins_over_the_inventory(new_lab, registry, tmp_path):
    data = {"target": "local", "components": [], "source": "images", "registry": registry.address}
    (inventory := tmp_path / "mine.py").write_text(f'lab = [("@local", {data})]')
    by_inventory = new_lab(address="")
    assert "Put etcd-image" in by_inventory("up", "--dry", "-i", inventory)
    assert f"Put etcd {PINS['etcd']}" in new_lab("build")("up", "--dry", "-i", inventory)
    assert registry.requests == []
    assert f"cannot pull {registry.host}/" in by_inventory("up", "-i", inventory, code=3)


def test_cached_builds_are_used_and_no_registry_is_asked(new_lab, registry, cache, tmp_path):
    upstream.publish(registry, "etcd", "kwok", "kueue")
    caches.link(cache, *map(upstream.built, ("etcd", "kwok", "kueue")))
    output = new_lab()("run", "kueue-partial-admission", "--json", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["sources"] == dict.fromkeys(["etcd", "kwok", "kueue"], "build")
    assert (report["images"], registry.requests, fallbacks(output)) == ({}, [], [])


def test_builds_keep_the_names_that_earlier_caches_hold_them_under(monkeypatch):
    monkeypatch.setattr(conda, "subdir", lambda: "linux-64")
    modules = {
        "etcd-v3.6.18-a5666a1339dc": programs.ETCD,
        "kwok-v0.8.0-5388b090b60b": programs.KWOK,
        "kueue-v0.19.2-745dc0a65345": COMPONENTS["kueue"].module,
    }
    for name, module in modules.items():
        assert module.at(name.split("-")[1], "1.26.3").path.name == name
