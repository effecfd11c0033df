"""These tests run under the rig: `make test-kind`."""

import os

import pytest

from driver import Driver
from gpulab.labs.inventory import load_inventory


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def nine_nodes(home):
    driver = Driver(home, "nine", ["-i", os.environ["RIG_INVENTORY"]])
    try:
        driver("up", "kueue")
        yield driver
    finally:
        driver("down")


@pytest.fixture
def tiny(home, tmp_path):
    """Makes a lab of one worker, not yet up, with any further settings."""
    made = []

    def make(**settings):
        shape = tmp_path / "one.yaml"
        shape.write_text("{blocks: 1, racks_per_block: 1, nodes_per_rack: 1, gpus_per_node: 8}")
        data = load_inventory(os.environ["RIG_INVENTORY"]).data
        data = {**data, "components": [], "shape": str(shape), **settings}
        inventory = tmp_path / "tiny.py"
        inventory.write_text(f'lab = [("@local", {data})]')
        made.append(Driver(home, "tiny", ["-i", inventory]))
        return made[-1]

    yield make
    for driver in made:
        driver("down")
