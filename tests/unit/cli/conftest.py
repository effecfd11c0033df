import subprocess
import sys

import pytest


@pytest.fixture
def gpulab(tmp_path, write):
    """Run the command as a user does, in the test's folder."""
    # A command that wrongly goes on to start a lab trips over this file before it fetches a tool.
    write("cache/tools", "")

    def run(*arguments):
        command = [sys.executable, "-m", "gpulab", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run
