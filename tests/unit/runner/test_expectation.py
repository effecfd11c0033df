"""An expectation by itself. observe/test_expectations.py lays it against recorded clusters."""

import pytest

from gpulab.runner.watcher import Miss
from gpulab.scenario.expectation import Expectation, failure
from gpulab.support.errors import InputError


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"running": 0}, "0 running"),
        ({"pending": 2, "because": "quota", "running": 1}, "1 running, 2 pending (quota)"),
        ({"because": "not-ready"}, "some pending (not-ready)"),
        ({"running": 1, "within": "rack"}, "1 running (each within one rack)"),
        ({"pending": 1, "because": "too-large"}, "1 pending (too-large)"),
        (
            {"pending": 0, "partial": 1, "because": "capacity"},
            "0 pending, 1 partly running (capacity)",
        ),
        ({"finished": 2, "failed": 1}, "2 finished, 1 failed"),
        ({"finished": 1, "failed": 1}, "1 finished, 1 failed"),
        ({"finished": 0}, "0 finished"),
        ({"pods": 5, "ready": 4}, "5 pods Running, 4 pods Ready"),
        ({"evicted": 2, "evicted_because": "reclaim"}, "2 evicted (reclaim)"),
    ],
)
def test_an_expectation_reads_as_words(arguments, words):
    assert str(Expectation(**arguments)) == words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs something to expect"),
        ({"running": -1}, "running must be a whole number"),
        ({"running": True}, "running must be a whole number"),
        ({"pods": "2"}, "pods must be a whole number"),
        ({"because": "qouta"}, "did you mean 'quota'"),
        ({"because": "quota_in_use"}, "did you mean 'quota-in-use'"),
        ({"partial": -1}, "partial must be a whole number"),
        ({"finished": 0, "failed": 1}, "failed cannot exceed finished"),
        ({"within": "racks"}, "did you mean 'rack'"),
        ({"pending": 0, "because": "quota"}, "cannot go with pending=0"),
        ({"running": 0, "within": "node"}, "cannot go with running=0"),
        ({"evicted": 0, "evicted_because": "reclaim"}, "cannot go with evicted=0"),
    ],
)
def test_an_expectation_that_can_never_hold_is_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        Expectation(**arguments)


def test_a_failure_says_what_was_expected_what_was_seen_and_where_to_look():
    rows = [("a-1", "kueue: no quota"), ("look", "kubectl -n team get pods")]
    error = failure("a: 2 running", "a: 0 running", Miss(30.2, True, 0.4), rows)
    assert str(error).splitlines() == [
        "  expected  a: 2 running",
        "  observed  a: 0 running, for 30 s",
        "  earlier   the expected state came, but held for only 0.4 s",
        "  a-1       kueue: no quota",
        "  look      kubectl -n team get pods",
    ]
    assert (error.exit_code, error.settled) == (1, True)
