"""Asking before a change to a cluster or a host that is not gpulab's own."""

from collections.abc import Iterable, Sequence

from gpulab.runner.journal import Journal
from gpulab.spec.lab import Approve, ConvergeRequest
from gpulab.support.errors import InputError
from gpulab.targets.target import SHARED, Target


def ask(approve: Approve, plan: Sequence[str]) -> None:
    if plan and not approve(plan):
        raise InputError("the plan was not approved, so nothing was done; in a script, pass --yes")


def to_remove(runs: Iterable[Journal]) -> list[str]:
    return [
        f"Remove the objects of {run.scenario}, in namespace {run.namespace} and elsewhere"
        for run in runs
    ]


def ask_to_converge(request: ConvergeRequest, target: Target, then: Sequence[str] = ()) -> None:
    """Ask about all that bringing the lab up would change, and about what follows that."""
    from gpulab.provision.converge import converge

    if SHARED in target.features:
        ask(request.approve, [*converge(request, lambda _: None, dry=True), *then])
