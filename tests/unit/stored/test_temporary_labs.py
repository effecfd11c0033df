"""Which labs count as temporary, and when they are removed. Never edit a sample."""

from dataclasses import replace
from pathlib import Path

import pytest

from gpulab.labs import lifecycle
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.temporary import remove_temporary, temporary_lab
from gpulab.spec.state import LabState, lab_lock, write_lab_state
from gpulab.support.errors import LabError
from gpulab.targets.kind.target import KindTarget

HERE = Path(__file__).parent
MARKERS = {"throwaway.json": "throwaway-v1.json", "extra-of-class.json": "extra-of-v1.json"}
NAME = "job-0123456789ab"


def down():
    lifecycle.down(describe(LabOptions()))


def next_temporary_lab():
    with temporary_lab(describe(LabOptions()), "plan"):
        pass


@pytest.fixture(params=MARKERS)
def marked(request, write):
    """Put a sample of each marker in the folder of a lab, and return that folder."""
    sample = (HERE / MARKERS[request.param]).read_text()
    return lambda name: write(f"home/labs/{name}/{request.param}", sample).parent


@pytest.fixture
def kind_clusters_removed(monkeypatch):
    """The names of the kind clusters that were removed. Unit tests have no Docker."""
    names = []
    monkeypatch.setattr(KindTarget, "down", lambda target: names.append(target.kind.name))
    return names


def test_the_marker_is_written_as_in_the_sample_and_goes_with_the_lab():
    with temporary_lab(describe(LabOptions("kind")), "plan") as spec:
        assert (spec.target, spec.inventory) == ("local", "local")
        marker = (spec.folder / "throwaway.json").read_text()
        assert marker == (HERE / "throwaway-v1.json").read_text()
    assert list(spec.folder.parent.iterdir()) == []


@pytest.mark.parametrize("command", [down, next_temporary_lab])
def test_an_abandoned_lab_is_removed_but_not_while_it_is_in_use(marked, command):
    folder = marked(NAME)
    with lab_lock(NAME):
        command()
    assert folder.exists()
    command()
    assert not folder.exists()


@pytest.mark.parametrize("command", [down, next_temporary_lab, lambda: remove_temporary(NAME)])
def test_a_users_lab_is_never_taken_for_a_temporary_one(marked, home, command):
    write_lab_state(NAME, LabState("local", "local"))
    marked("renamed")
    on_a_real_cluster = marked("plan-0123456789ab")
    write_lab_state(on_a_real_cluster.name, LabState("existing", "existing"))
    command()
    kept = {folder.name for folder in home.glob("labs/*/")}
    assert kept == {NAME, "renamed", on_a_real_cluster.name}


def test_a_name_that_is_taken_is_refused():
    write_lab_state(NAME, LabState("local", "local"))
    users = describe(LabOptions(name=NAME))
    with (
        pytest.raises(LabError, match="that name is taken"),
        temporary_lab(users, "job", name=NAME),
    ):
        pass
    assert [file.name for file in users.folder.iterdir()] == ["lab.json"]


def test_a_lab_on_kind_is_removed_with_its_cluster(kind_clusters_removed):
    users = describe(LabOptions("kind"))
    with temporary_lab(users, "compare", keep_target=True) as spec:
        assert spec == replace(users, name=spec.name)
        write_lab_state(spec.name, LabState(spec.inventory, spec.target))
    assert kind_clusters_removed == [f"gpulab-{spec.name}"] and not spec.folder.exists()


def test_an_abandoned_lab_is_removed_whatever_became_of_its_inventory(
    marked, write, kind_clusters_removed
):
    folder = marked(NAME)
    write_lab_state(NAME, LabState(str(write("mine.py", "1 / 0")), "kind"))
    down()
    assert kind_clusters_removed == [f"gpulab-{NAME}"] and not folder.exists()


def test_a_lab_that_cannot_be_removed_is_named_and_stops_nothing(write, capsys):
    folder = write(f"home/labs/{NAME}/throwaway.json", '{"version": 1}').parent
    (folder / "lab.json").write_text('{"version": 99}')
    next_temporary_lab()
    assert f"Cannot remove the temporary lab '{NAME}' yet" in capsys.readouterr().err
    assert folder.exists()
