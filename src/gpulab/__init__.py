"""Labs and scenarios for Kubernetes GPU schedulers: which workloads run, which wait, and why."""

from gpulab.engine.definition import Control, scenario
from gpulab.engine.lab import Group, Lab
from gpulab.model.errors import ExpectationFailed, InputError, LabError

__all__ = ["Control", "ExpectationFailed", "Group", "InputError", "Lab", "LabError", "scenario"]
