"""Child processes that never outlive their parent."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from gpulab.errors import LabError, last_lines

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def _die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def spawn(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process that Linux kills when the calling thread ends, even by `kill -9`."""
    options.setdefault("stdin", subprocess.DEVNULL)
    try:
        return subprocess.Popen(command, preexec_fn=_die_with_parent, **options)
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error.strerror}") from None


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
