"""Checking what gpulab wrote against the files in schemas/."""

import json

from jsonschema import Draft202012Validator

from driver import REPOSITORY

FOLDER = REPOSITORY / "schemas"


def validator(name, object_hook=None):
    schema = json.loads((FOLDER / f"{name}.json").read_text(), object_hook=object_hook)
    return Draft202012Validator(schema)


def checked(name, text):
    """Return the report, if its schema accepts it and names every key that it has."""
    report = json.loads(text)
    validator(name, _closed).validate(report)
    return report


def _closed(part):
    return {"additionalProperties": False} | part if "properties" in part else part
