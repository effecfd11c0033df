import json

import pytest

from driver import job
from gpulab.documents import read_documents
from gpulab.labs.options import LabOptions, describe
from gpulab.runner import tolerations
from gpulab.support.errors import InputError
from gpulab.targets import target_for

GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


@pytest.fixture
def lab(tmp_path):
    def with_settings(**settings):
        (inventory := tmp_path / "mine.py").write_text(
            f"lab = [('@local', { ({'target': 'local'} | settings) })]"
        )
        return target_for(describe(LabOptions(str(inventory)))).spec

    return with_settings


def node(name, *taints):
    conditions = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": {"nvidia.com/gpu": "8"}, "conditions": conditions}
    return {"metadata": {"name": name}, "spec": {"taints": list(taints)}, "status": status}


def test_each_pod_keeps_its_own_tolerations_and_gets_the_inventorys(lab, tmp_path):
    own = {"key": "spot", "operator": "Exists"}
    (file := tmp_path / "job.json").write_text(json.dumps(job("a", tolerations=[own])))
    spec = lab(tolerations=[{"key": "nvidia.com/gpu"}, {"key": "team", "value": "a"}])
    (document,) = tolerations.added(read_documents(file), spec)
    assert document.body["spec"]["template"]["spec"]["tolerations"] == [
        own,
        {"key": "nvidia.com/gpu", "operator": "Exists"},
        {"key": "team", "operator": "Equal", "value": "a"},
    ]


@pytest.mark.parametrize(
    ("named", "tolerated"),
    [
        ({"key": "nvidia.com/gpu"}, True),
        (GPU_TAINT, True),
        ({"operator": "Exists"}, True),
        ({"key": "nvidia.com/gpu", "value": "other"}, False),
        ({"key": "nvidia.com/gpu", "effect": "NoExecute"}, False),
        ({"key": "team"}, False),
    ],
)
def test_a_toleration_matches_as_in_kubernetes(lab, named, tolerated):
    found = tolerations.untolerated(node("a", GPU_TAINT), lab(tolerations=[named]))
    assert found == ([] if tolerated else [GPU_TAINT])


def test_gpus_behind_a_taint_are_named_with_the_setting_that_reaches_them(lab, capsys):
    nodes = [node("a"), node("b", GPU_TAINT)]
    tolerations.check_nodes(nodes, lab(), 8)
    tolerations.check_nodes(nodes, lab(tolerations=[GPU_TAINT]), 16)
    assert capsys.readouterr().err == ""
    tolerations.check_nodes(nodes, lab(), 16)
    said = capsys.readouterr().err
    assert "such as b" in said and '"tolerations": [{"key": "nvidia.com/gpu"}]' in said


@pytest.mark.parametrize("given", ["gpu", ["gpu"], [{}], [{"key": "a", "effect": "noschedule"}]])
def test_bad_tolerations_are_refused(lab, given):
    with pytest.raises(InputError, match="tolerations must be a list, each with a key"):
        lab(tolerations=given)
