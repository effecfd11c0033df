import pytest

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: tagger
  annotations:
    {request}
spec:
  containers:
    - name: {container}
      image: tagger:4
      env:
        - name: RUNAI_GPU_MEMORY_LIMIT
          value: {limit}
"""


@pytest.fixture
def pod():
    """A pod's text. With one annotation, the request is on line 6 and the variable on line 12."""

    def pod(request='gpu-fraction: "0.3"', limit='"0.6"', container="app", *, also=()):
        annotations = "\n    ".join([request, *also])
        return POD.format(request=annotations, limit=limit, container=container)

    return pod
