import pytest

from gpulab.scenario import loader
from gpulab.support.errors import InputError

LIBRARY = loader.folders_in(loader.LIBRARY)


def test_new_says_how_to_run_the_copy(gpulab, tmp_path):
    done = gpulab("new", "my lesson", "--from", "volcano-gang")
    assert "gpulab run './my lesson' --step" in done.stdout
    assert loader.load(tmp_path / "my lesson").definition.needs.components == ("volcano",)
    assert "gpulab run './my lesson' --control" in (tmp_path / "my lesson/README.md").read_text()


@pytest.mark.parametrize("original", LIBRARY, ids=lambda folder: folder.name)
def test_a_copy_is_whole_and_links_to_nothing_outside_it(original, tmp_path):
    def files(folder):
        found = (file for file in folder.rglob("*.*") if file.suffix not in (".md", ".pyc"))
        return {file.relative_to(folder): file.read_bytes() for file in found}

    loader.copy_scenario(original.name, copy := tmp_path / "mine", "./mine")
    assert files(copy) == files(original)
    readme = (copy / "README.md").read_text()
    assert "](../" not in readme and f"gpulab run {original.name}" not in readme
    assert list(tmp_path.iterdir()) == [copy]


def test_a_folder_that_holds_anything_is_left_alone(write, tmp_path):
    notes = write("mine/notes.txt", "keep")
    with pytest.raises(InputError, match="exists already"):
        loader.copy_scenario(loader.STARTER, notes.parent, "./mine")
    assert list(notes.parent.iterdir()) == [notes]


@pytest.mark.parametrize("original", LIBRARY, ids=lambda folder: folder.name)
def test_each_step_in_the_library_has_a_question(original):
    scenario = loader.load(original)
    asked = {call.end_lineno for call in scenario.calls("ask")}
    stepped = {call.lineno for call in scenario.calls("step")}
    assert {line + 1 for line in asked} == stepped


def test_a_scenario_is_not_swapped_for_the_first_exercise(gpulab, tmp_path):
    done = gpulab("new", "mine", "--exercise", "--from", loader.STARTER)
    assert done.returncode == 2 and loader.STARTER in done.stderr
    assert not (tmp_path / "mine").exists()
