import json
import subprocess
import sys

import pytest

from gpulab.artifacts.helm import Release, difference

# The pyinfra command patches the standard library with gevent before it runs a deploy.
SCRIPT = """
import json, os, sys
if sys.argv[1] == "patched":
    import pyinfra_cli
from pathlib import Path
from gpulab.artifacts.helm import environment
from gpulab.support.processes import run
env = environment(Path("/lab/kubeconfig"), os.environ)
print(json.dumps(run(["/usr/bin/env"], env).decode().splitlines()))
"""


@pytest.mark.parametrize("mode", ["plain", "patched"])
def test_the_users_cluster_settings_do_not_reach_helm(monkeypatch, mode):
    monkeypatch.setenv("KUBECONFIG", "/theirs")
    monkeypatch.setenv("HELM_KUBECONTEXT", "production")
    env = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, mode]))
    assert "KUBECONFIG=/lab/kubeconfig" in env
    assert "HELM_KUBECONTEXT=production" not in env


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (None, "it is not installed"),
        (Release("1.0.0", "abc", "failed"), "its release is failed"),
        (Release("1.0.0", None), "its last install was interrupted, or was not made by gpulab"),
        (Release("0.9.0", "abc"), "it is at 0.9.0"),
        (Release("1.0.0", "def"), "its chart or its values changed"),
        (Release("1.0.0", "abc"), None),
    ],
)
def test_why_a_release_needs_an_upgrade(found, reason):
    assert difference(found, Release("1.0.0", "abc")) == reason


def test_any_version_will_do_if_none_is_wanted():
    assert difference(Release("0.9.0", "abc"), Release(None, "abc")) is None
