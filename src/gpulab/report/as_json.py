"""Output for a program. Keys are only ever added; `schema` rises if that rule must break."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from gpulab.labs.status import Overview, View
from gpulab.provision.checks import Check
from gpulab.runner.results import Report
from gpulab.scenario.loader import Scenario

_SCHEMA = 1


def report(report: Report) -> str:
    return document(asdict(report) | {"tallies": list(map(asdict, report.tallies))})


def document(content: Mapping[str, object], one_line: bool = False) -> str:
    return json.dumps({"schema": _SCHEMA, **content}, indent=None if one_line else 2) + "\n"


def scenarios(scenarios: Iterable[Scenario]) -> str:
    rows = [
        {
            "name": scenario.name,
            "summary": scenario.summary,
            "needs": scenario.definition.needs.components,
            "control": scenario.definition.control is not None,
        }
        for scenario in scenarios
    ]
    return json.dumps(rows, indent=2) + "\n"


def checks(checks: Iterable[Check]) -> str:
    return document({"checks": list(map(check_row, checks))})


def check_row(check: Check) -> dict[str, object]:
    status = "failed" if check.failed else "passed" if check.checked else "not checked"
    row = {"subject": check.subject, "found": check.found, "mend": check.fix, "where": check.where}
    return {**row, "status": status}


def overview(overview: Overview, one_line: bool = False) -> str:
    spec, components = overview.spec, overview.components
    versions = {component.name: component.version for component in components}
    content = {
        "lab": spec.name,
        "inventory": spec.inventory,
        "kubeconfig": str(spec.kubeconfig),
        "versions": {"kubernetes": overview.kubernetes.removeprefix("v"), **versions},
        "problems": {found.name: found.problem for found in components if found.problem},
    }
    return document(content | asdict(overview.picture), one_line=one_line)


def waiting(view: View) -> str:
    return document(
        {"workloads": list(map(asdict, view.workloads)), "hidden": list(map(asdict, view.hidden))}
    )
