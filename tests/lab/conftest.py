import pytest

from driver import Driver


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("a home"))
    try:
        driver("up", "kueue")
        yield driver
    finally:
        driver("down")


@pytest.fixture
def gpulab(shared):
    """A running lab with Kueue, which every test must leave as empty as it found it."""
    yield shared
    left = shared.leftovers()
    if left:
        shared("clean")
    assert left == []


@pytest.fixture
def other(shared):
    """A second lab, not yet up."""
    driver = Driver(shared.home, "other")
    yield driver
    driver("down")
