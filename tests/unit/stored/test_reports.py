"""A program that reads a JSON report of 0.1.0 can read today's. Never edit a sample."""

import json
from pathlib import Path

import pytest

from published_schemas import validator

SAMPLES = sorted(Path(__file__).with_name("reports-v1").glob("*.json"))


def with_known_keys_only(part):
    """Make a part of a schema refuse any key that it does not name, and require none."""
    if "properties" not in part:
        return part
    return {"additionalProperties": False} | part | {"required": []}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_every_key_of_a_report_is_still_in_its_schema_with_the_same_type(sample):
    schema = validator(sample.stem, with_known_keys_only)
    assert [error.message for error in schema.iter_errors(json.loads(sample.read_text()))] == []
