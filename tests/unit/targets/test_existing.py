import json
from dataclasses import replace

import pytest

from gpulab.documents import read_document
from gpulab.kube.client import connect
from gpulab.labs.options import LabOptions, describe
from gpulab.support.errors import InputError
from gpulab.targets import target_for
from gpulab.targets.existing.cluster import ClusterState

KUBECONFIG = {
    "current-context": "production",
    "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in ("production", "lab")],
    "clusters": [
        {"name": "production", "cluster": {"server": "https://127.0.0.1:1"}},
        {"name": "lab", "cluster": {"server": "https://127.0.0.1:2"}},
    ],
    "users": [
        {"name": "production", "user": {"token": "secret"}},
        {"name": "lab", "user": {"client-key": "keys/lab.key"}},
    ],
}


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "config").write_text(json.dumps(KUBECONFIG))
    settings = {"kubeconfig": str(tmp_path / "config"), "context": "lab"}
    return replace(describe(LabOptions("existing")), settings=settings)


def test_only_the_named_context_is_copied_out(lab, tmp_path):
    copy = target_for(lab).spec.kubeconfig
    body = read_document(copy).body
    assert [row["cluster"] for row in body["clusters"]] == [{"server": "https://127.0.0.1:2"}]
    assert [row["user"] for row in body["users"]] == [{"client-key": f"{tmp_path}/keys/lab.key"}]
    assert copy.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"context": None}, "set GPULAB_CONTEXT"),
        ({"kubeconfig": None}, "set GPULAB_KUBECONFIG"),
        ({"context": "prodution"}, "did you mean 'production'"),
        ({"kubeconfig": "absent"}, "cannot read it"),
        ({"levels": {"racks": "a"}}, "did you mean 'rack'"),
        ({"levels": {"rack": 1}}, "in 'levels', 'rack' must be a str"),
        ({"levels": ["rack"]}, "'levels' must be a dict"),
        ({"kai": {"queue_lable": "a"}}, "in 'kai', unknown key 'queue_lable'; did you mean"),
        ({"contxt": "lab"}, "unknown setting 'contxt'; did you mean 'context'"),
    ],
)
def test_a_bad_setting_is_named(lab, settings, message):
    with pytest.raises(InputError, match=message):
        target_for(replace(lab, settings=lab.settings | settings))


def test_a_version_1_cluster_state_opens_whole(lab):
    lab.folder.mkdir(parents=True)
    stored = '{"version": 1, "identity": "a-1", "components": ["kueue"], "namespaces": ["n"]}'
    (lab.folder / "cluster.json").write_text(stored)
    assert ClusterState.read(lab) == ClusterState("a-1", ["kueue"], ["n"])


@pytest.mark.parametrize(
    "user", [{"exec": "aws"}, {"client-key": 3}, {"client-certificate-data": "not base64"}]
)
def test_a_malformed_user_is_bad_input(lab, tmp_path, user):
    users = [{"name": "lab", "user": user}]
    (tmp_path / "config").write_text(json.dumps(KUBECONFIG | {"users": users}))
    with pytest.raises(InputError, match="kubeconfig"):
        connect(target_for(lab).spec.kubeconfig)
