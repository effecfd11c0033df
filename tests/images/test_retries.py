"""A pull gets over a bad login and over faults that pass, and names those that do not."""

import base64
import json
from dataclasses import replace

import pytest

from gpulab.artifacts.oci import Image, check_pullable
from gpulab.artifacts.registry import Crane, PullError
from gpulab.components.registry import COMPONENTS
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import charts
from gpulab.support import timeouts
from rig.archives import layer
from standins import upstream
from standins.registry import Fault

APP = Image("registry.invalid/team/app", "v1", "app")
PASSWORD = base64.b64encode(b"me:secret").decode()


@pytest.fixture
def pull(registry, publish, cache, tmp_path, monkeypatch):
    publish(str(APP), layer({"second": "layer"}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setattr(timeouts, "PULL_PAUSES", (0, 0))
    monkeypatch.setenv("GPULAB_CACHE", str(cache))
    return lambda: (APP.entry(registry.address).ensure() / "bin" / "app").read_text()


@pytest.fixture
def log_in(registry, tmp_path, monkeypatch):
    def log_in(how):
        configs = {
            "a missing program": json.dumps({"credsStore": "desktop.exe"}),
            "a program that fails": json.dumps({"credHelpers": {registry.host: "expired"}}),
            "a password": json.dumps({"auths": {registry.host: {"auth": PASSWORD}}}),
            "a damaged file": "{",
        }
        (folder := tmp_path / "docker").mkdir()
        (folder / "config.json").write_text(configs[how])
        (helper := folder / "docker-credential-expired").write_text("#!/bin/sh\nexit 1\n")
        helper.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")

    return log_in


@pytest.mark.parametrize(
    "how", ["a missing program", "a program that fails", "a password", "a damaged file"]
)
def test_a_bad_login_stops_no_public_image_or_chart(registry, request, log_in, how):
    upstream.publish(registry, "kueue")  # from the usual cache
    pull = request.getfixturevalue("pull")
    log_in(how)
    assert pull() == "a program"
    lab = replace(describe(LabOptions()), registry=registry.address)
    assert (charts.published(lab, COMPONENTS["kueue"]).ensure() / "Chart.yaml").exists()


def test_a_good_login_is_used(registry, pull, log_in):
    registry.login = f"Basic {PASSWORD}"
    log_in("a password")
    assert pull() == "a program"


def test_a_broken_login_is_named_only_where_one_is_needed(registry, pull, log_in):
    log_in("a missing program")
    registry.fail(str(APP), Fault.NOT_FOUND)
    with pytest.raises(PullError, match=r"does not have it \(404\)"):
        pull()
    registry.login = f"Basic {PASSWORD}"
    with pytest.raises(PullError, match=r"(?s)Docker login is broken.*docker-credential-desktop"):
        pull()


def test_a_registry_that_takes_a_second_an_answer_is_waited_for(registry, pull):
    registry.delay = 1.1
    check_pullable(APP, Crane(registry.address))
    registry.delay = 0
    registry.requests.clear()
    assert pull() == "a program"
    assert not [each for each in registry.requests if "/manifests/" in each.path]


def test_one_that_is_slower_than_the_limit_is_named(registry, pull, monkeypatch, capsys):
    registry.delay = 0.3
    monkeypatch.setattr(timeouts, "REGISTRY", 0.8)
    with pytest.raises(PullError, match="the registry is too slow"):
        pull()
    assert capsys.readouterr().err.count("too slow; trying again") == 2


def test_a_rate_limit_that_outlasts_cranes_own_tries_is_waited_out(registry, pull, capsys):
    registry.fail(str(APP), Fault.RATE_LIMITED, times=3)
    assert pull() == "a program"
    assert "rate limit is reached (429); trying again" in capsys.readouterr().err


def test_only_a_dropped_layer_is_fetched_again(registry, pull, capsys):
    registry.fail(str(APP), Fault.DROPPED, times=1)
    assert pull() == "a program"
    assert "the connection was dropped; trying again" in capsys.readouterr().err
    _, manifest = registry.manifest(str(APP), upstream.ARCHITECTURE)
    assert sorted(registry.downloads(each["digest"]) for each in manifest["layers"]) == [1, 2]


def test_a_layer_that_is_always_dropped_gets_three_tries(registry, pull):
    registry.fail(str(APP), Fault.DROPPED)
    with pytest.raises(PullError, match="the connection was dropped"):
        pull()
    _, manifest = registry.manifest(str(APP), upstream.ARCHITECTURE)
    assert registry.downloads(manifest["layers"][0]["digest"]) == 3
