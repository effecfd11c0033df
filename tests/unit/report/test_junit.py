from dataclasses import replace
from xml.etree import ElementTree

import pytest

from gpulab.report import junit


@pytest.fixture
def suite(report):
    return ElementTree.fromstring(junit.report(report).encode()).find("testsuite")


def test_each_result_and_each_unchecked_step_is_a_case(suite):
    assert {case.get("name"): [part.tag for part in case] for case in suite.iter("testcase")} == {
        "good": [],
        "good, step 2": ["skipped"],
        "broken": ["error"],
        "wrong": ["failure"],
        "unsuited (control)": ["skipped"],
    }
    totals = [suite.get(key) for key in ("tests", "failures", "errors", "skipped", "time")]
    assert totals == ["5", "1", "1", "2", "32.00"]


def test_a_failure_has_a_headline_and_its_whole_text(suite):
    failure = suite.find("testcase/failure")
    assert failure.get("message") == "step 1: Jobs run"
    assert failure.text == "step 1: Jobs run\n  expected  a: 1 running"


def test_a_log_with_markup_and_control_characters_is_still_valid_xml(suite):
    assert suite.find("testcase/error").text == "kueue exited: <nil> & ??"


def test_any_text_in_a_name_or_a_property_is_still_valid_xml(report):
    text = ']]> "<&\x00\x1b\udcff\uffff é'
    odd = replace(report, inventory=text, results=[replace(report.results[0], scenario=text)])
    suite = ElementTree.fromstring(junit.report(odd).encode()).find("testsuite")
    assert suite.find("testcase").get("name") == ']]> "<&???? é'
    assert suite.find("properties/property").get("value") == ']]> "<&???? é'


def test_the_inventory_and_versions_are_properties(suite):
    properties = {element.get("name"): element.get("value") for element in suite.iter("property")}
    assert properties == {"inventory": "local", "kueue": "v0.18.3"}
