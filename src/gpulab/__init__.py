"""Labs and scenarios for Kubernetes GPU schedulers: which workloads run, which wait, and why."""

from gpulab.errors import ExpectationFailed, InputError, LabError
from gpulab.scenario.api import Group, Lab
from gpulab.scenario.control import Control

# This rebinds the name of the subpackage, which `from gpulab.scenario import ...` still finds.
from gpulab.scenario.definition import scenario

__all__ = ["Control", "ExpectationFailed", "Group", "InputError", "Lab", "LabError", "scenario"]
