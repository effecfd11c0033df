"""Child processes that never outlive their parent."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from gpulab.support.errors import LabError, last_lines

_LIBRARY_PATH = "LD_LIBRARY_PATH"

# Only the child can ask to be killed with its parent. Python code between fork and exec can
# deadlock beside threads, so a new interpreter asks, and then becomes the command.
_LAUNCHER = """
import _signal, ctypes, os, sys
parent, errors, traced, libraries, *command = sys.argv[1:]
PR_SET_PDEATHSIG, PTRACE_TRACEME = 1, 0
libc = ctypes.CDLL(None, use_errno=True)
libc.prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
if os.getppid() != int(parent):
    sys.exit(1)
for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
os.set_inheritable(int(errors), False)
os.environ.pop("LD_LIBRARY_PATH", None)
if libraries:
    os.environ["LD_LIBRARY_PATH"] = libraries
try:
    if traced and libc.ptrace(PTRACE_TRACEME, 0, None, None):
        raise OSError(ctypes.get_errno(), "")
    os.execvp(command[0], command)
except OSError as error:
    os.write(int(errors), b"%d" % error.errno)
"""


def spawn(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process that Linux kills when the calling thread ends, even by `kill -9`."""
    options.setdefault("stdin", subprocess.DEVNULL)
    try:
        if sys.platform == "linux":
            return _launch(command, **options)
        return subprocess.Popen(command, **options)
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error.strerror}") from None


def for_python(env: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """An environment in which this Python starts, and the library path to restore before an exec.

    An interpreter from an environment module finds libpython only through `LD_LIBRARY_PATH`.
    """
    own = {_LIBRARY_PATH: os.environ[_LIBRARY_PATH]} if _LIBRARY_PATH in os.environ else {}
    others = {key: value for key, value in env.items() if key != _LIBRARY_PATH}
    return others | own, env.get(_LIBRARY_PATH, "")


def _launch(
    command: Sequence[str | Path],
    pass_fds: Sequence[int] = (),
    env: Mapping[str, str] | None = None,
    traced: bool = False,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Returns once the launcher has become the command, which closes its end of the pipe.

    A `traced` command is then stopped, until the calling thread lets it go with `ptrace`.
    """
    env, libraries = for_python(os.environ if env is None else env)
    ours, theirs = os.pipe()
    launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), str(theirs)]
    launcher += ["traced" if traced else "", libraries]
    with os.fdopen(ours, "rb") as errors:
        with os.fdopen(theirs, "wb"):
            process = subprocess.Popen(
                [*launcher, *command], pass_fds=[theirs, *pass_fds], env=env, **options
            )
        if number := errors.read():
            process.communicate()
            raise OSError(int(number), os.strerror(int(number)))
    return process


class CommandFailed(LabError):
    def __init__(self, command: Sequence[str | Path], output: str) -> None:
        super().__init__(f"`{Path(command[0]).name} {command[1]}` failed:\n{last_lines(output)}")
        self.output = output


def run(
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: bytes | BinaryIO = b"",
    timeout: float | None = None,
) -> bytes:
    """Run a command to its end, and return what it printed."""
    pipe = subprocess.PIPE
    source, sent = (pipe, stdin) if isinstance(stdin, bytes) else (stdin, None)
    with spawn(command, env=env, cwd=cwd, stdin=source, stdout=pipe, stderr=pipe) as process:
        try:
            out, err = process.communicate(sent, timeout)
        except subprocess.TimeoutExpired:
            raise CommandFailed(command, f"no answer in {timeout:g} s") from None
        finally:
            process.kill()
    if process.returncode:
        raise CommandFailed(command, (err or out).decode(errors="replace"))
    return out
