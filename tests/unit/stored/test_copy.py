"""What a copy remembers of its capture. Never edit the sample."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gpulab.hardware.fake_node import FakeNode
from gpulab.hardware.pools import PoolShape
from gpulab.labs.copies import read_copy_state, request_for_up, write_copy_state
from gpulab.labs.options import LabOptions
from gpulab.spec.lab import Choices
from gpulab.spec.state import LabState, write_lab_state
from gpulab.support.errors import InputError

SAMPLE = Path(__file__).with_name("copy-v1.json").read_text()
SHAPE = PoolShape("captured", listed=(FakeNode("gpu-17"),))


@pytest.fixture
def stored(write):
    write_lab_state("local", LabState("local", "local", Choices(SHAPE, {"kueue": "v0.19.0"})))
    return write("home/labs/local/copy.json", SAMPLE)


def test_the_sample_opens_whole(stored):
    write_copy_state("local", read_copy_state("local"))
    assert json.loads(stored.read_text()) == json.loads(SAMPLE)


def test_up_takes_a_copy_back_to_its_capture_and_not_its_inventory(stored):
    spec = request_for_up(LabOptions(pins=["kwok=0.7.0"])).spec
    assert (spec.shape, spec.components) == (SHAPE, ("kueue",))
    assert spec.choices.pins == {"kueue": "v0.18.2", "kwok": "v0.7.0"}
    assert list(spec.choices.values["kueue"]) == json.loads(SAMPLE)["values"]["kueue"]


def test_an_interrupted_copy_is_not_repaired_as_if_it_were_complete(stored):
    write_copy_state("local", replace(read_copy_state("local"), whole=False))
    with pytest.raises(InputError, match="`gpulab up --from` was interrupted"):
        request_for_up(LabOptions())
