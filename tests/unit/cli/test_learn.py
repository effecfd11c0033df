"""`gpulab learn`, short of an attempt that needs a lab."""

import json
import subprocess

import pytest

from driver import REPOSITORY
from gpulab import Exercise, InputError
from gpulab.learn import course
from gpulab.scenario.arguments import check_choices
from published_schemas import checked

NAME = "take-it-back"
SOLUTION = course.folders(NAME)[0] / "solution" / "queues.yaml"


def test_the_course_is_listed_in_order(gpulab):
    rows = checked("learn", gpulab("learn", "--json").stdout)
    assert len(rows) >= 12 and not any(row["done"] for row in rows)
    assert rows[0]["name"] == "quota-too-small" and rows[0]["title"]
    assert "Next: gpulab learn quota-too-small" in gpulab("learn").stdout


def test_the_first_call_writes_only_what_is_missing(gpulab, write, tmp_path):
    mine = write("urgent-job/queue.yaml", "my edits")
    done = gpulab("learn", "urgent-job")
    assert done.returncode == 0 and "Make the urgent job start" in " ".join(done.stdout.split())
    assert mine.read_text() == "my edits"
    assert sorted(path.name for path in mine.parent.iterdir()) == ["queue.yaml", "urgent.yaml"]


def test_a_yaml_mistake_is_a_wrong_answer_with_its_line(gpulab, write):
    write(f"{NAME}/queues.yaml", "kind: ClusterQueue\nspec:\n  a: 1\n b: 2\n")
    done = gpulab("learn", NAME)
    assert done.returncode == 1 and f"{NAME}/queues.yaml:4: " in done.stdout


def test_hints_come_one_by_one_and_are_counted(gpulab):
    shown = [gpulab("learn", NAME, "--hint").stdout for _ in range(4)]
    assert [text.count("Hint ") for text in shown] == [1, 2, 3, 3]
    assert "reclaimWithinCohort" not in shown[1] and "reclaimWithinCohort" in shown[2]
    assert json.loads(gpulab("learn", NAME, "--json").stdout)[0]["hints"] == 3


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.rstrip(),
        lambda text: b"\xef\xbb\xbf# caf\xe9\n" + text,
        lambda text: b"",
    ],
)
def test_the_solution_applies_however_the_file_was_saved(gpulab, tmp_path, saved):
    gpulab("learn", NAME)
    (file := tmp_path / NAME / "queues.yaml").write_bytes(saved(file.read_bytes()))
    diff = gpulab("learn", NAME, "--solution", text=False).stdout
    subprocess.run(["patch", "-p1"], input=diff, cwd=file.parent, check=True)
    assert file.read_bytes() == SOLUTION.read_bytes()
    assert json.loads(gpulab("learn", NAME, "--json").stdout)[0]["saw_solution"]


def test_an_author_never_edits_the_exercise_by_trying_it(gpulab, tmp_path):
    assert "gpulab learn ./mine" in gpulab("new", "mine", "--exercise").stdout
    assert "Edit mine/attempt/queues.yaml" in gpulab("learn", "./mine").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["take-it-bak"], "did you mean 'take-it-back'"),
        (["--hint"], "name an exercise"),
        ([NAME, "--hint", "--solution"], "only one of"),
        ([str(course.COURSE.parent / "scenarios/kai-reclaim")], "this is no exercise"),
    ],
)
def test_bad_input_names_its_cause(gpulab, arguments, said):
    done = gpulab("learn", *arguments)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize("edit", [[], "queues.yaml", ["../up.yaml"], ["/etc/passwd"]])
def test_an_exercise_edits_only_files_of_its_own(edit):
    with pytest.raises(InputError, match="edit must"):
        Exercise("A task.", edit)


@pytest.mark.parametrize(("choices", "answer"), [(["a", "b"], None), (["a"], "a"), ([], "a")])
def test_a_question_with_choices_has_its_answer_among_them(choices, answer):
    with pytest.raises(InputError, match="answer= is one of them"):
        check_choices(choices, answer)


def test_progress_of_version_1_is_read(gpulab, write):
    write("home/progress.json", (REPOSITORY / "tests/unit/stored/progress-v1.json").read_text())
    (row,) = json.loads(gpulab("learn", NAME, "--json").stdout)
    assert (row["done"], row["attempts"], row["hints"]) == (True, 3, 1)
