"""The `gpulab` command: parse, call, print."""

import atexit
import errno
import gc
import signal
import sys

from gpulab.cli import output
from gpulab.cli.commands import app
from gpulab.support.errors import GpulabError, InputError, LabError

#: No repair of the lab or the machine helps with these: the path itself is wrong.
_BAD_PATH = (errno.ENAMETOOLONG, errno.ELOOP)


def main() -> None:
    # A CI system stops a job with SIGTERM. Clean up for it as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Or Python searches every module for cycles as it exits, which is a tenth of `gpulab list`.
    atexit.register(gc.freeze)
    output.prepare_streams()
    try:
        app(prog_name="gpulab")
    except output.ReaderGone:
        sys.exit(128 + signal.SIGPIPE)
    except GpulabError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:  # a full disk, say, or a folder that is not ours
        print(f"error: {error}", file=sys.stderr)
        sys.exit(InputError.exit_code if error.errno in _BAD_PATH else LabError.exit_code)
    except Exception:
        # Python's own exit code would be 1, which says that an expectation failed.
        sys.excepthook(*sys.exc_info())
        sys.exit(LabError.exit_code)
