"""An installed gpulab works away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from driver import REPOSITORY, Driver

pytestmark = pytest.mark.thorough


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in found}


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", source.parent, source)
    return next(source.parent.glob("gpulab-*.whl"))


def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All of it"]):
        run("git", *identity, *step, cwd=source)
    return f"git+{source.as_uri()}"


needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@pytest.mark.parametrize(
    "packaged", [wheel, pytest.param(git_url, marks=[needs_git, pytest.mark.slow])]
)
def test_an_install_runs_a_scenario(other, tmp_path, packaged):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", "--no-deps", packaged(source))
    shutil.rmtree(source)
    # The dependencies are borrowed. A plain path line does not bring the checkout along with them.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    installed = Driver(other.home, other.name, command=[venv / "bin" / "gpulab"])
    assert "PASSED" in installed("run", "kueue-preemption")
    subprocess.run([*installed.command, "examples"], cwd=tmp_path, check=True)
    assert files(tmp_path / "examples") == files(REPOSITORY / "examples")
    stages = next(arg for arg in installed.process("kwok").cmdline() if "--config" in arg)
    assert Path(stages.partition("=")[2]).is_relative_to(venv)
