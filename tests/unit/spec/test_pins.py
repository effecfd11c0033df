import pytest

from gpulab.spec.lab import checked_pin
from gpulab.support.errors import InputError


@pytest.mark.parametrize(
    ("name", "given", "spelt"),
    [
        ("kueue", "0.18.3", "v0.18.3"),
        ("kueue", "v0.20.0-rc.1", "v0.20.0-rc.1"),
        ("kubernetes", "v1.33.1", "1.33.1"),
    ],
)
def test_a_version_is_spelt_as_its_upstream_spells_it(name, given, spelt):
    assert checked_pin(name, given) == spelt


@pytest.mark.parametrize("version", ["latest", "0.18", "v0.18.3 ", "v0.18.3/x", "0.18.\u0663", ""])
def test_anything_but_a_full_version_is_refused(version):
    with pytest.raises(InputError, match=r"is not a full version; kueue is now v\d"):
        checked_pin("kueue", version)
