"""The job summary, and JUnit for a command that wrote none."""

import html
import re
from typing import Any
from xml.etree import ElementTree as xml

_MEANINGS = {0: "as expected", 1: "a finding", 2: "bad input", 3: "no verdict"}
#: GitHub drops a summary of more than 1 MiB.
_MAX_BYTES = 1_000_000
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def _outcome(code: int) -> str:
    return f"{_MEANINGS.get(code, 'stopped')} (exit {code})"


def page(command: str, code: int, body: str) -> str:
    if len(body.encode(errors="replace")) > _MAX_BYTES:
        body = "This is too long for a job summary. The reports have all of it."
    return f"## gpulab {command}: {_outcome(code)}\n\n{body}\n"


def _text(text: str) -> str:
    # Markdown is not read inside a block of HTML, and only an empty line would end the block.
    return html.escape(_CONTROL.sub("?", text.strip())).replace("\n", "&#10;")


def code_block(text: str) -> str:
    return f"<pre>{_text(text)}</pre>" if text.strip() else ""


def results(report: dict[str, Any]) -> str:
    """A table of a `run --json` report, with what did not pass first."""
    rows = ["<tr><th>Scenario</th><th>Result</th><th>Seconds</th><th>Message</th></tr>"]
    for result in sorted(report["results"], key=lambda result: -result["exit_code"]):
        name = result["scenario"] + (" (control)" if result["control"] else "")
        unchecked = sum(step["status"] == "not-checked" for step in result["steps"])
        status = result["status"] + (f", steps not checked: {unchecked}" if unchecked else "")
        cells = _text(name), status, f"{result['seconds']:.0f}", code_block(result["message"])
        rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    versions = [f"{name} {version}" for name, version in report["versions"].items()]
    about = _text(", ".join([report["inventory"], *versions]))
    return "\n".join(["<table>", *rows, "</table>", f"<p>On {about}.</p>"])


def junit(command: str, code: int, details: str) -> str:
    """One test case, which is the command as a whole."""
    counts = {"tests": "1", "failures": str(int(code == 1)), "errors": str(int(code > 1))}
    suites = xml.Element("testsuites")
    suite = xml.SubElement(suites, "testsuite", counts, name="gpulab")
    case = xml.SubElement(suite, "testcase", classname="gpulab", name=command)
    tag = {0: "system-out", 1: "failure"}.get(code, "error")
    element = xml.SubElement(case, tag, {"message": _outcome(code)} if code else {})
    element.text = _CONTROL.sub("?", details)
    return xml.tostring(suites, encoding="unicode", xml_declaration=True) + "\n"
