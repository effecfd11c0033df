import pytest

from gpulab.runner.manifests import read_manifests
from gpulab.support.errors import InputError

HEAD = "apiVersion: batch/v1\nkind: Job\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "job.yaml: this file holds no objects"),
        ("kind: Job\n", ":1: a Kubernetes object needs `apiVersion`"),
        (HEAD + "metadata:\n  name: 7\n", ":4: a Kubernetes object needs `metadata.name`"),
        (HEAD + "metadata:\n  name: a\n  labels: [a]\n", ":5: `metadata.labels` must be a mapping"),
        (HEAD + "metadata:\n  name: a\n  labels:\n    min: 2\n", ":6: the value of min .* quotes"),
    ],
)
def test_what_no_api_server_would_take_is_refused_by_line(write, content, message):
    with pytest.raises(InputError, match=message):
        read_manifests(write("job.yaml", content))


def test_a_folder_must_be_a_kustomization(write):
    with pytest.raises(InputError, match=r"jobs: .* or a folder with a kustomization\.yaml"):
        read_manifests(write("jobs/job.yaml", HEAD).parent)


def test_a_mistyped_kustomization_gets_its_nearest_sibling(write):
    with pytest.raises(InputError, match="did you mean 'prod'"):
        read_manifests(write("prod/kustomization.yaml", "").parent.with_name("prd"))


def test_a_mistyped_file_gets_its_nearest_sibling(write):
    with pytest.raises(InputError, match=r"did you mean 'queues\.yaml'"):
        read_manifests(write("queues.yaml", HEAD).with_name("queue.yaml"))
