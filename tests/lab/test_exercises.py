"""Each exercise: its starting files fail, a tempting answer fails, and its solution passes."""

import json
import shutil
import subprocess

import pytest

from driver import Driver
from gpulab.learn import course

pytestmark = pytest.mark.thorough
TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology: gpulab.dev/rack"
VARIABLE = '          env:\n            - {name: RUNAI_GPU_MEMORY_LIMIT, value: "0.5"}\n'
#: What the first attempt shows; a wrong answer as a file, its old text and its new; what it shows.
CASES = {
    "quota-too-small": (
        "quota-too-small",
        ("queues.yaml", "Quota: 16", "Quota: 24"),
        "add up to 64",
    ),
    "uncovered-resource": (
        "resource-not-covered",
        ("job.yaml", "            requests:\n              cpu: 16\n", ""),
        "each pod asks for 16 CPUs",
    ),
    "urgent-job": ("quota-in-use", ("queue.yaml", "Quota: 32", "Quota: 40"), "0 evicted"),
    "idle-gpus": ("2 running", ("queue.yaml", "16, limit: 16", "48, limit: 48"), "still 16"),
    "non-preemptible": ("Non-preemptible", ("queue.yaml", "quota: 16", "quota: 32"), "still 16"),
    "take-it-back": ("step 2", ("queues.yaml", "  cohortName: company\n", ""), "step 1"),
    "deserved-share": (
        "step 2",
        ("queues.yaml", "false\n", "false\n  capability: {nvidia.com/gpu: 48}\n"),
        "step 1",
    ),
    "preemption-loop": (
        "a preemption loop",
        ("queues.yaml", "able: true", "able: false"),
        "step 3",
    ),
    "half-a-gang": ("2 of 4 pods", ("job.yaml", "replicas: 4", "replicas: 2"), "1 running"),
    "one-rack": (
        "1 running",
        (
            "job.yaml",
            "  template:\n",
            f"  template:\n    metadata: {{annotations: {{{TOPOLOGY}}}}}\n",
        ),
        "1 running",
    ),
    "flavor-without-nodes": (
        "will never start: selector",
        ("queue.yaml", "NVIDIA-A100-80GB", "NVIDIA-H100-80GB-HBM3"),
        "every pod is on an A100",
    ),
    "fraction-limit": ("old variable", ("job.yaml", VARIABLE, ""), "burst to 0.5"),
}


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("student"))
    yield driver
    driver("down")


def test_every_exercise_has_a_case():
    assert [course.load(folder).name for folder in course.folders(None)] == list(CASES)


@pytest.mark.parametrize("name", CASES)
def test_only_a_right_answer_solves_it(student, name):
    at_first, (file, old, new), then = CASES[name]
    folder = student.home / name
    assert "Edit " in student("learn", name)
    printed = student("learn", name, code=1)
    assert at_first in printed and "NOT YET" in printed and "--hint" in printed
    assert student.status()["workloads"]

    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    assert then in student("learn", name, code=1).partition("NOT YET")[2]

    diff = student("learn", name, "--solution")
    subprocess.run(["patch", "-p1"], input=diff, cwd=folder, text=True, check=True)
    assert "SOLVED" in student("learn", name)


def test_a_teachers_own_exercise_and_a_students_mistakes(student):
    new = [*student.command, "new", "class/2-mine", "--exercise"]
    subprocess.run(new, cwd=student.home, check=True, capture_output=True)
    student("learn", "class/mine")
    text = (file := student.home / "mine" / "queues.yaml").read_text()
    file.write_text(text.replace("nominalQuota", "nominalQuotas", 1))
    assert "mine/queues.yaml:" in student("learn", "class/mine", code=1)
    assert "nominalQuotas" in file.read_text()

    shutil.copy(student.home / "class/2-mine/solution/queues.yaml", file)
    student("learn", "class/mine")
    student("run", "kueue-preemption")  # which clears the attempt away
    student("down")
    (row,) = json.loads(student("learn", "class", "--json"))
    assert (row["name"], row["done"], row["attempts"]) == ("mine", True, 2)
