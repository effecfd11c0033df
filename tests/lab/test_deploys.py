"""gpulab's deploy, operations and facts, in a deploy.py of someone else's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpulab.artifacts import conda
from gpulab.kube.objects import CONFIG_MAP, Ref
from gpulab.spec.lab import default_pins

pytestmark = pytest.mark.thorough


@pytest.fixture
def pyinfra(shared, tmp_path):
    def run(deploy, *options, inventory="@local", code=0, env=None):
        """Returns what it printed, which ends with its table of results."""
        imports = "from gpulab import operations\nfrom gpulab.deploys import lab\n"
        (tmp_path / "site.py").write_text(imports + deploy)
        command = [Path(sys.executable).with_name("pyinfra"), inventory, "site.py", *options]
        env = shared.env | (env or {})
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    return run


def changed(said):
    """How many operations changed something. In pyinfra's table, a dash is zero."""
    return int(said.partition("Grand total")[2].split()[1].replace("-", "0"))


@pytest.mark.slow
def test_a_release_and_a_manifest_converge(gpulab, space, pyinfra, tmp_path):
    (templates := tmp_path / "my chart/templates").mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: mine, version: 1.0.0}")
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"
    (templates / "map.yaml").write_text(head % "chart" + "data: {{ toJson .Values }}")
    (tmp_path / "map.yaml").write_text(head % "plain" + "data: {a: b}")

    def deploy(word, present=True):
        common = f"namespace={space!r}, lab='local', present={present}"
        said = pyinfra(
            f"operations.helm_release('mine', './my chart', version='1.0.0', "
            f"values={{'word': {word!r}}}, {common})\n"
            f"operations.manifest('map.yaml', {common})",
            "-y",
        )
        found = (gpulab.kube.get(Ref(CONFIG_MAP, name, space)) for name in ("chart", "plain"))
        return changed(said), [each and each["data"] for each in found]

    assert deploy("it's") == (2, [{"word": "it's"}, {"a": "b"}])
    assert deploy("it's")[0] == 0
    gpulab.kube.patch(Ref(CONFIG_MAP, "plain", space), {"data": {"a": "edited"}})
    assert deploy("new") == (2, [{"word": "new"}, {"a": "b"}])
    assert deploy("new", present=False) == (2, [None, None])
    assert deploy("new", present=False)[0] == 0


@pytest.mark.parametrize("lab", ["local", None], ids=["gpulab's helm", "the host's helm"])
def test_an_edit_of_a_local_chart_is_an_upgrade(gpulab, space, pyinfra, tmp_path, lab):
    (templates := tmp_path / "my chart/templates").mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: mine, version: 1.0.0}")
    helm = conda.HELM.at(default_pins()["helm"]).ensure_program("helm")
    hosts_own = {
        "PATH": f"{helm.parent}:{os.environ['PATH']}",
        "KUBECONFIG": str(gpulab.folder / "kubeconfig"),
    }

    def deploy(word):
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "chart"}}
        (templates / "map.yaml").write_text(json.dumps(config_map | {"data": {"word": word}}))
        arguments = f"{space!r}, values={{'weight': 1.0}}, lab={lab!r}"
        operation = f"operations.helm_release('mine', 'my chart', {arguments})"
        said = pyinfra(operation, "-y", env=None if lab else hosts_own)
        return changed(said), gpulab.kube.get(Ref(CONFIG_MAP, "chart", space))["data"]["word"]

    assert deploy("one") == (1, "one")
    assert deploy("one") == (0, "one")
    assert deploy("two") == (1, "two")
    assert deploy("two") == (0, "two")


@pytest.mark.slow
def test_a_lab_from_arguments_alone_is_one_that_gpulab_knows(other, pyinfra, tmp_path):
    (tmp_path / "two.yaml").write_text(
        json.dumps({"blocks": 1, "racks_per_block": 1, "nodes_per_rack": 2, "gpus_per_node": 4})
    )
    (tmp_path / "map.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    deploy = "lab(lab='other', shape='two.yaml')\noperations.manifest('map.yaml', lab='other')"
    pyinfra(deploy, "--dry")
    assert not other.folder.exists()
    pyinfra(deploy, "-y")
    assert other.kube.get(Ref(CONFIG_MAP, "a", "default"))
    assert len(other.status()["nodes"]) == 2
    assert "No changes" in other("up")
    assert changed(pyinfra(deploy, "-y")) == 0


def test_a_misspelt_argument_is_refused(pyinfra):
    said = pyinfra("lab(lab='other', size='small')", "-y", code=2)
    assert "unknown argument of lab() 'size'" in said and "Traceback" not in said
