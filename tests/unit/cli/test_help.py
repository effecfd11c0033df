import re

import pytest
from typer.testing import CliRunner

from gpulab.cli.commands import app
from gpulab.scenario.loader import LIBRARY

CONTENTS = "--shape --pin --values --program --chart"
#: For each command that takes a lab, the lab's options that it uses besides --inventory and --name.
USED = {
    "run": f"{CONTENTS} --yes",
    "compare": CONTENTS,
    "up": f"{CONTENTS} --yes",
    "kubeconfig": "",
    "clean": "--yes",
    "down": "--yes",
    "doctor": "--shape --pin --program --chart",
    "status": "",
    "why": "",
    "capture": "",
    "replay": CONTENTS,
    "audit quota": f"{CONTENTS} --yes",
    "audit fairness": f"{CONTENTS} --yes",
    "audit exit-cost": "--shape --pin",
    "fractions check": "",
    "fractions upgrade": "--pin --values --yes",
    "fractions verify": "--pin --yes",
}


def help_of(command=""):
    result = CliRunner().invoke(app, [*command.split(), "--help"])
    assert result.exit_code == 0, result.output
    return re.sub(r"\x1b\[[0-9;]*m", "", result.output)


def panels(text):
    """For each panel's title, the first word of each of its rows."""
    found = re.findall(r"(?s)╭─ ([^─]+) ─(.*?)╰", text)
    return {title: re.findall(r"(?m)^│ (\S+)", rows) for title, rows in found}


def test_the_commands_are_grouped():
    groups = panels(help_of())
    del groups["Options"]
    assert list(groups.items()) == [
        ("Run scenarios", ["list", "run", "new", "compare", "learn"]),
        ("Manage a lab", ["up", "kubeconfig", "clean", "down", "doctor"]),
        (
            "Ask about a cluster",
            ["status", "why", "when", "capture", "check", "plan", "history", "replay", "examples"],
        ),
        ("Audit and upgrade", ["audit", "fractions"]),
    ]


def test_the_first_command_to_run_names_a_scenario_of_the_library():
    (name,) = re.findall(r"Start with `gpulab run (\S+) --keep`", " ".join(help_of().split()))
    assert (LIBRARY / name / "scenario.py").is_file()


@pytest.mark.parametrize("command", USED)
def test_a_command_shows_only_the_lab_options_that_it_uses(command):
    assert panels(help_of(command))["The lab"] == ["--inventory", "--name", *USED[command].split()]


def test_an_option_that_is_not_shown_is_still_accepted(gpulab):
    done = gpulab("down", "--shape", "small", "--pin", "kueue=0.19.2")
    assert (done.returncode, done.stdout) == (0, "There is no lab 'local'.\n")
