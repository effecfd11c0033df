import pytest

from gpulab.spec.lab import lab_folder
from gpulab.support.errors import InputError, unknown


@pytest.mark.parametrize(
    ("name", "offer"),
    [
        ("kueue-premption", "did you mean 'kueue-preemption'?"),
        ("fair", "did you mean 'kueue-fair-sharing'?"),
        ("zzz", "choose from: kueue-fair-sharing, kueue-preemption"),
        ("", "choose from: kueue-fair-sharing, kueue-preemption"),
    ],
)
def test_an_unknown_name_gets_the_nearest_or_else_all(name, offer):
    known = ["kueue-preemption", "kueue-fair-sharing"]
    assert unknown("scenario", name, known) == f"unknown scenario '{name}'; {offer}"


@pytest.mark.parametrize("name", ["", "..", "a/b", "Lab", "-a", "a-", "a\n", "a" * 31])
def test_a_lab_name_must_be_a_plain_word(name):
    with pytest.raises(InputError, match="cannot name a lab"):
        lab_folder(name)


@pytest.mark.parametrize("name", ["a", "class-2", "a" * 30])
def test_a_lab_lives_under_gpulab_home(home, name):
    assert lab_folder(name) == home / "labs" / name
