"""Labs and scenarios for Kubernetes GPU schedulers: which workloads run, which wait, and why."""

from gpulab.scenario.api import Group, Lab

# This rebinds the name of the subpackage, which `from gpulab.scenario import ...` still finds.
from gpulab.scenario.definition import Exercise, scenario
from gpulab.scenario.expectation import Control
from gpulab.support.errors import ExpectationFailed, InputError, LabError

__all__ = [
    "Control",
    "Exercise",
    "ExpectationFailed",
    "Group",
    "InputError",
    "Lab",
    "LabError",
    "scenario",
]
