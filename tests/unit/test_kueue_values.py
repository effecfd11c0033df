"""Kueue's integrations under each pin. It does not start with one that it does not know."""

import pytest
import yaml

from gpulab.components.kueue.scheduler import KUEUE
from gpulab.labs.options import LabOptions, describe


def integrations(*pins):
    values = KUEUE.values(describe(LabOptions(pins=list(pins))))
    file = yaml.safe_load(values["managerConfig"]["controllerManagerConfigYaml"])
    return set(file["integrations"]["frameworks"])


@pytest.mark.parametrize(
    ("version", "left_out"),
    [("0.15.0", {"ray.io/rayservice"}), ("0.16.9", {"ray.io/rayservice"}), ("0.17.0", set())],
)
def test_an_older_pin_gets_only_the_integrations_that_it_has(version, left_out):
    assert integrations() ^ integrations(f"kueue={version}") == left_out
