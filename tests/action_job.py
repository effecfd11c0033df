"""Running the shell steps of action.yml as GitHub's runner does, without its other steps."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree as xml

import yaml

from driver import PATIENCE, REPOSITORY
from gpulab.support.paths import cache

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")


class ActionJob:
    """A job in `folder`. If `cached`, the venv of these tests stands in for a restored one."""

    def __init__(self, folder, cached=True, python=sys.executable, **env):
        self.folder, self.temp = folder, folder / "runner"
        (self.temp / "gpulab").mkdir(parents=True)
        self.env = os.environ | {name: str(self.temp / name) for name in _FILES}
        self.env |= {"RUNNER_TEMP": str(self.temp), "GITHUB_ACTION_PATH": str(REPOSITORY)}
        # The action's own cache starts empty, so a lab would build every program again.
        self.env |= {"RUNNER_ENVIRONMENT": "self-hosted", "GPULAB_CACHE": str(cache()), **env}
        self._cached, self._python = cached, str(python)

    def use(self, **inputs):
        """Return the exit code of the step that failed, or 0."""
        given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
        self.values = {f"inputs.{name}": value for name, value in given.items()}
        self.values["steps.python.outputs.python-path"] = self._python
        self.log, code, venv = "", 0, self.temp / "gpulab" / "venv"
        for step in ACTION["runs"]["steps"]:
            if step.get("id") == "venv" and self._cached and not venv.exists():
                venv.symlink_to(sys.prefix)
            if "run" in step and (code := self._run(step)):
                break
        self.outputs = {name: self._fill(each["value"]) for name, each in ACTION["outputs"].items()}
        return code

    def _run(self, step):
        for name in _FILES:
            Path(self.env[name]).write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            env=self.env | {name: self._fill(value) for name, value in step["env"].items()},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        self.log += done.stdout
        self.summary = Path(self.env["GITHUB_STEP_SUMMARY"]).read_text()
        for name, value in self._assigned("GITHUB_OUTPUT").items():
            self.values[f"steps.{step['id']}.outputs.{name}"] = value
        self.env |= self._assigned("GITHUB_ENV")
        added = Path(self.env["GITHUB_PATH"]).read_text().splitlines()
        self.env["PATH"] = os.pathsep.join([*added, self.env["PATH"]])
        return done.returncode

    def _fill(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.values.get(match[1], ""), text)

    def _assigned(self, variable):
        text = Path(self.env[variable]).read_text()
        return {
            name: value for name, _, value in re.findall(r"(?s)(\S+)<<(\w+)\n(.*?)\n\2\n", text)
        }

    @property
    def cases(self):
        """For each case of the JUnit report, the tags of what it holds."""
        cases = xml.parse(self.outputs["junit"]).iter("testcase")
        return {case.get("name"): [child.tag for child in case] for case in cases}
