import json
import subprocess
import sys

import pytest

# The pyinfra command patches the standard library with gevent before it runs a deploy.
SCRIPT = """
import json, sys
if sys.argv[1] == "patched":
    import pyinfra_cli
from pathlib import Path
from gpulab.artifacts.helm import _BlockingCommand, _complete
command = _BlockingCommand(Path("/usr/bin/env"), Path("/lab/kubeconfig"), history=2)
print(json.dumps(_complete(command.run([])).decode().splitlines()))
"""


@pytest.mark.parametrize("mode", ["plain", "patched"])
def test_the_users_cluster_settings_do_not_reach_helm(monkeypatch, mode):
    monkeypatch.setenv("KUBECONFIG", "/theirs")
    monkeypatch.setenv("HELM_KUBECONTEXT", "production")
    env = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, mode]))
    assert "KUBECONFIG=/lab/kubeconfig" in env
    assert "HELM_KUBECONTEXT=production" not in env
