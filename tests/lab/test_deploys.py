"""gpulab's deploy, operations and facts, in a deploy.py of someone else's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpulab.kube.objects import CONFIG_MAP, Ref

pytestmark = pytest.mark.thorough


@pytest.fixture
def pyinfra(shared, tmp_path):
    def run(deploy, *options, inventory="@local", code=0):
        """Returns what it printed, which ends with its table of results."""
        imports = "from gpulab import operations\nfrom gpulab.deploys import lab\n"
        (tmp_path / "site.py").write_text(imports + deploy)
        command = [Path(sys.executable).with_name("pyinfra"), inventory, "site.py", *options]
        done = subprocess.run(command, cwd=tmp_path, env=shared.env, capture_output=True, text=True)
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
