"""Asking before a change to a cluster or a host that is not gpulab's own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gpulab.engine.journal import Journal
from gpulab.model.errors import InputError
from gpulab.model.spec import LabSpec
from gpulab.targets.target import SHARED, Target


def ask(lab: LabSpec, plan: Sequence[str]) -> None:
    if plan and not lab.approve(plan):
        raise InputError("the plan was not approved, so nothing was done; a script passes --yes")


def to_remove(runs: Iterable[Journal]) -> list[str]:
    return [f"Remove the objects of {run.scenario}, in and around {run.namespace}" for run in runs]


def ask_to_converge(lab: LabSpec, target: Target, then: Sequence[str] = ()) -> None:
    """Ask about all that bringing the lab up would change, and about what follows that."""
    from gpulab.provision.deploy import converge

    if SHARED in target.features:
        ask(lab, [*converge(lab, lambda _: None, dry=True), *then])
