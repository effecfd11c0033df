"""The course, and the container."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

from driver import REPOSITORY
from gpulab.labs.options import LabOptions, describe
from gpulab.scenario import loader
from gpulab.targets.local import sandbox
from gpulab.targets.local.target import LocalTarget


def read(name):
    return (REPOSITORY / name).read_text()


def test_the_course_has_each_scenario_once():
    lessons = re.findall(
        r"(?m)^\| \[([\w-]+)\]\(\.\./scenarios/\1/README\.md\)", read("docs/teaching.md")
    )
    assert sorted(lessons) == [folder.name for folder in loader.folders_in(loader.LIBRARY)]


def test_the_image_is_given_all_that_the_wheel_holds():
    wheel = tomllib.loads(read("pyproject.toml"))["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {path.partition("/")[0] for path in (*wheel["only-include"], *wheel["force-include"])}
    assert needed <= set(re.findall(r"(?m)^!(.+)", read(".dockerignore")))


def test_the_dev_container_runs_as_the_documented_command_does():
    container, page = json.loads(read(".devcontainer/devcontainer.json")), read("docs/targets.md")
    (command,) = re.findall(r"(?m)^docker run .*", page)
    assert container["securityOpt"] == re.findall(r"--security-opt (\S+)", command)
    assert container["init"] and "--init" in command
    assert f"\nUSER {container['remoteUser']}\n" in read("Dockerfile")


def test_where_sandboxes_are_refused_doctor_gives_the_documented_options(monkeypatch):
    monkeypatch.setattr(sandbox, "not_ready_reason", lambda: "Operation not permitted")
    checks = LocalTarget(describe(LabOptions("local"))).checks()
    (fix,) = [check.fix for check in checks if check.subject == "user namespaces"]
    (options,) = re.findall(r"(?:--security-opt \S+ )+", read("docs/targets.md"))
    assert f"In a container: docker run {options.strip()}." in fix


def test_make_names_the_package_that_a_python_without_venv_lacks(tmp_path, write):
    write("lacking/ensurepip.py", "raise ImportError")
    for file in ("Makefile", "pyproject.toml"):
        shutil.copy(REPOSITORY / file, tmp_path)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "lacking")}
    command = ["make", "demo", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode and f"apt install python3.{sys.version_info.minor}-venv" in done.stderr
    assert not (tmp_path / ".venv").exists()
