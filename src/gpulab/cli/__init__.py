"""The `gpulab` command: parse, call, print."""

import signal
import sys

from gpulab.cli.commands import app
from gpulab.errors import GpulabError, LabError


def main() -> None:
    # A CI system stops a job with SIGTERM. Clean up for it as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="gpulab")
    except (GpulabError, OSError) as error:  # a full disk, say, or a folder that is not ours
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, GpulabError) else LabError.exit_code)
    except Exception:
        # Python's own exit code would be 1, which says that an expectation failed.
        sys.excepthook(*sys.exc_info())
        sys.exit(LabError.exit_code)
