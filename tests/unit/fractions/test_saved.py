"""What the upgrade writes of a live workload."""

import json

import pytest

from gpulab.documents import read_document
from gpulab.fractions import manifests
from gpulab.fractions.manifests import manifest_of

LIMIT = {"name": "RUNAI_GPU_MEMORY_LIMIT", "value": "0.5"}
PORTION = "kai.scheduler/container.work.gpu-memory.portion.limit"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def pod(*env, **annotations):
    metadata = {"name": "a", "namespace": "team", "uid": "1", "resourceVersion": "7"}
    metadata["annotations"] = {"gpu-fraction": "0.25", **annotations}
    spec = {"containers": [{"name": "work", "image": "busybox", "env": list(env)}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}}


@pytest.mark.parametrize(
    "text",
    ["1e3", "123e4567", "0o17", "089", "y", "no", "12:30", "2026-01-01", "\N{ROCKET}", "a\n b"],
)
def test_text_is_submitted_again_as_it_was(tmp_path, text):
    variable = {"name": "COMMIT", "value": text}
    folder = manifests.save(tmp_path, pod(variable, LIMIT))
    ((_, manifest),) = manifests.usable_forms(folder, ("guide",))
    assert manifest["spec"]["containers"][0]["env"] == [variable]
    assert manifest["metadata"]["annotations"][PORTION] == "0.5"
    assert f"value: {text}\n" not in (folder / "original.yaml").read_text()
    assert manifests.save(tmp_path, pod(variable, LIMIT)) == folder


def test_what_kubectl_last_applied_is_migrated_too():
    applied = json.dumps(manifest_of(pod(LIMIT)))
    result = manifests.migrated(manifest_of(pod(LIMIT, **{LAST_APPLIED: applied})), "guide")
    kept = json.loads(result["metadata"]["annotations"][LAST_APPLIED])
    assert kept["metadata"]["annotations"][PORTION] == "0.5" and LIMIT["name"] not in str(result)


def test_a_form_that_a_person_has_fixed_is_kept_and_used(tmp_path):
    crossed = pod(LIMIT | {"value": "4G"})
    folder = manifests.save(tmp_path, crossed)
    assert list(manifests.usable_forms(folder, ("guide", "kai"))) == []
    fixed = manifest_of(pod(**{PORTION: "0.4"}))
    (folder / "migrated-guide.yaml").write_text(json.dumps(fixed))
    assert manifests.save(tmp_path, crossed) == folder
    assert list(manifests.usable_forms(folder, ("guide", "kai"))) == [
        ("migrated-guide.yaml", fixed)
    ]
    assert read_document(folder / "original.yaml").body == manifest_of(crossed)
