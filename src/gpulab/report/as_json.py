"""Output for a program. Keys are only ever added; `schema` rises if that rule must break."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from gpulab.engine.discovery import Scenario
from gpulab.engine.overview import Overview
from gpulab.model.checks import Check
from gpulab.model.results import Report

_SCHEMA = 1


def report(report: Report) -> str:
    return document(asdict(report) | {"tallies": list(map(asdict, report.tallies))})


def document(content: Mapping[str, object], one_line: bool = False) -> str:
    return _dump({"schema": _SCHEMA, **content}, one_line)


def scenarios(scenarios: Iterable[Scenario]) -> str:
    return _dump(
        [
            {
                "name": each.name,
                "summary": each.summary,
                "needs": each.definition.needs.components,
                "control": each.definition.control is not None,
            }
            for each in scenarios
        ]
    )


def checks(checks: Iterable[Check]) -> str:
    return document({"checks": list(map(asdict, checks))})


def overview(overview: Overview, one_line: bool = False) -> str:
    versions = {each.name: each.version for each in overview.components}
    return document(
        {
            "lab": overview.lab.name,
            "inventory": overview.lab.inventory,
            "kubeconfig": str(overview.lab.kubeconfig),
            "versions": {"kubernetes": overview.kubernetes.removeprefix("v"), **versions},
            "problems": {each.name: each.problem for each in overview.components if each.problem},
            **asdict(overview.picture),
        },
        one_line,
    )


def _dump(content: object, one_line: bool = False) -> str:
    return json.dumps(content, indent=None if one_line else 2) + "\n"
