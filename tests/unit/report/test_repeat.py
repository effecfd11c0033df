import json
from xml.etree import ElementTree

from gpulab.report import as_json, junit
from gpulab.report.terminal import Terminal
from gpulab.runner.results import Report, Result, Status

REPORT = Report(
    "local",
    {},
    [
        Result("flaky", Status.FAILED, 1, "step 1", 1, round=1),
        Result("unsuited", Status.SKIPPED, 0, round=1),
        Result("flaky", Status.PASSED, 1, round=2),
        Result("unsuited", Status.SKIPPED, 0, round=2),
    ],
)


def test_a_later_pass_does_not_hide_a_failure(capsys):
    Terminal().summary(REPORT)
    assert capsys.readouterr().out.splitlines() == [
        "flaky     passed 1 of 2",
        "unsuited  skipped",
        "1 passed, 1 failed, 2 skipped",
    ]
    assert REPORT.exit_code == 1


def test_json_has_the_tallies_and_every_round():
    body = json.loads(as_json.report(REPORT))
    assert body["tallies"] == [
        {"scenario": "flaky", "runs": 2, "passed": 1},
        {"scenario": "unsuited", "runs": 0, "passed": 0},
    ]
    assert [result["round"] for result in body["results"]] == [1, 1, 2, 2]


def test_junit_cases_have_names_of_their_own():
    cases = ElementTree.fromstring(junit.report(REPORT)).iter("testcase")
    assert [case.get("name") for case in cases][::2] == ["flaky, round 1", "flaky, round 2"]
