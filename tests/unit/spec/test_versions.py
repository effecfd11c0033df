import pytest

from gpulab.support.versions import at_least


@pytest.mark.parametrize(
    ("version", "minimum", "expected"),
    [
        ("615", "615", True),
        ("615", "615.71.09", False),
        ("615.71.09", "615", True),
        ("615.71.09", "615.71.10", False),
        ("v1.35.1", "1.35", True),
        ("v1.9.0", "v1.35.1", False),
        ("26.7.1-rc.1", "26.7.1", False),
        ("26.7.1-rc.1", "26.7.0", True),
        ("v1.34.3-gke.100", "1.34.3", True),
        ("v1.34.3-gke.100", "1.34.4", False),
        ("v1.34.3+k3s1", "1.34.3", True),
        ("v1.34.3+k3s1", "1.34.3.1", False),
        ("v1.34.3-eks-a1b2c3", "1.34.3", True),
        ("1.7.24~ds1", "1.7.24", True),
        ("latest", "0", False),
        (None, "0", False),
    ],
)
def test_versions_compare_by_number(version, minimum, expected):
    assert at_least(version, minimum) is expected
