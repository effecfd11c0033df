import re
from datetime import UTC, datetime

import pytest

from gpulab.runner import durations
from gpulab.runner.manifests import read_manifests
from gpulab.support.errors import InputError
from gpulab.support.paths import DATA

JOB = """apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  template:
    metadata:
      annotations:
        gpulab.dev/duration: {}
"""
GOOD = {"90s": 90, "0s": 0, "1.5m": 90, "1h30m": 5400, "1m500ms": 60.5}
BAD = ["90", "90 s", "90S", "2d", "-5s", "1:30", "", "1234567h", "٩s"]
START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("text", "seconds"), GOOD.items())
def test_a_duration_has_units(write, text, seconds):
    assert read_manifests(write("job.yaml", JOB.format(text)))
    assert durations.seconds(text) == seconds


@pytest.mark.parametrize("value", [*map(repr, BAD), "90", "null", "[90s]"])
def test_any_other_value_is_refused_by_line(write, value):
    with pytest.raises(InputError, match=r"job\.yaml:9: gpulab\.dev/duration must be a time with"):
        read_manifests(write("job.yaml", JOB.format(value)))


def test_kwok_reads_the_same_forms():
    (pattern,) = re.findall(r'test\("(.*)"\)', (DATA / "cluster/kwok-stages.yaml").read_text())
    assert [text for text in (*GOOD, *BAD) if re.search(pattern, text)] == list(GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("annotations", "labels", ":9: .* is an annotation, not a label"),
        ("name: a", "name: a\n  annotations: {gpulab.dev/duration: 1s}", ":5: .* Job's pod templ"),
    ],
)
def test_a_duration_where_nothing_reads_it_is_refused(write, old, new, message):
    with pytest.raises(InputError, match=message):
        read_manifests(write("job.yaml", JOB.format("90s").replace(old, new)))


def test_a_pod_is_overdue_by_the_start_of_its_containers_and_never_early():
    running = {"state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}
    status = {"phase": "Running", "startTime": "2025-12-31T23:00:00Z"}
    pod = {
        "metadata": {"annotations": {durations.DURATION: "90s"}},
        "status": status | {"containerStatuses": [running]},
    }
    others = [pod | {"metadata": {}}, pod | {"status": status}]
    assert durations.overdue([pod, *others], START + 90.9) == []
    assert durations.overdue([pod, *others], START + 91) == [pod]
