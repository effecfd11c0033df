import subprocess
import sys

import pytest


@pytest.fixture
def gpulab(tmp_path, write):
    """Run the command as a user does, in the test's folder."""
    # A command that wrongly goes on to start a lab trips over this file before it fetches a tool.
    write("cache/tools", "")

    def run(*arguments, redirect="", **options):
        command = [sys.executable, "-m", "gpulab", *arguments]
        if redirect:
            command = ["sh", "-c", f'exec "$@" {redirect}', "sh", *command]
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.run(command, cwd=tmp_path, timeout=60, **defaults | options)

    return run
