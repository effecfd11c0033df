import json

import pytest

from gpulab.audit.compare import Comparison, compare
from gpulab.errors import InputError
from gpulab.labs.options import LabOptions, describe
from gpulab.report import audits
from gpulab.runner.results import Report, Result, Status

PASSED = Result("s", Status.PASSED, 1)
FAILED = Result("s", Status.FAILED, 1, "step 2: it waits", 1)
BROKEN = Result("s", Status.ERROR, 1, "no build", 3)


def compared(old, new):
    return Comparison("kueue", {"v1": Report("local", {}, [old]), "v2": Report("local", {}, [new])})


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [(PASSED, PASSED, 0), (FAILED, FAILED, 0), (FAILED, PASSED, 1), (BROKEN, PASSED, 3)],
)
def test_only_a_difference_is_exit_1(old, new, code):
    assert compared(old, new).exit_code == code


def test_a_row_that_differs_shows_its_evidence():
    comparison = compared(FAILED, PASSED)
    assert "s on v1: failed, step 2: it waits" in "\n".join(map(str, audits.table(comparison)))
    assert json.loads(audits.comparison_json(comparison))["rows"][0]["differs"] is True


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ("kueue", "takes COMPONENT=A,B"),
        ("kueue=0.19.2,v0.19.2", "two that differ"),
        ("kueu=0.18.4,0.19.2", "did you mean 'kueue'"),
        ("kueue=0.18,0.19", "not a full version"),
    ],
)
def test_bad_versions_start_no_lab(versions, message):
    with pytest.raises(InputError, match=message):
        compare(describe(LabOptions()), versions, [], print)
