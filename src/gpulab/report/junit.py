"""Output for a CI system."""

import re
from collections import Counter
from xml.etree import ElementTree as xml

from gpulab.runner.results import Report, Status, StepStatus

_ELEMENTS = {Status.FAILED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
# XML has no way to write these, and a controller's log may hold them.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def report(report: Report) -> str:
    suites = xml.Element("testsuites")
    suite = xml.SubElement(suites, "testsuite", name="gpulab")
    properties = xml.SubElement(suite, "properties")
    for name, value in {"inventory": report.inventory, **report.versions, **report.images}.items():
        xml.SubElement(properties, "property", name=name, value=value)

    def case(name: str, seconds: float, status: Status, message: str) -> None:
        element = xml.SubElement(
            suite, "testcase", classname="gpulab", name=name, time=str(seconds)
        )
        if status in _ELEMENTS:
            headline = message.partition("\n")[0]
            xml.SubElement(element, _ELEMENTS[status], message=headline).text = message
        elif message:
            xml.SubElement(element, "system-out").text = message

    for result in report.results:
        name = f"{result.scenario} (control)" if result.control else result.scenario
        if report.rounds > 1:
            name += f", round {result.round}"
        case(name, result.seconds, result.status, result.message)
        for step in result.steps:
            if step.status is StepStatus.NOT_CHECKED:
                message = f"needs containers: {step.title}"
                case(f"{name}, step {step.number}", 0, Status.SKIPPED, message)

    tags = Counter(element.tag for element in suite.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {attribute: str(tags[tag]) for attribute, tag in totals.items()}
    suite.set("time", f"{sum(result.seconds for result in report.results):.2f}")
    xml.indent(suites)
    text = _FORBIDDEN.sub("?", xml.tostring(suites, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
