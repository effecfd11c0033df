"""Temporary labs, which last as long as one command, however that command ends.

A lab's processes and containers outlive the command that starts them. So a watchdog process waits
for the command to end, and removes the lab if it is still there. If the watchdog dies too, the next
temporary lab or `gpulab down` finds the lab by the marker file in its folder.
"""

import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpulab.documents.stored import write_stored
from gpulab.kube.client import Unreachable
from gpulab.labs.options import LabOptions, fresh_request
from gpulab.runner import failures
from gpulab.spec.lab import TEMPORARY_MARKER, LabSpec, lab_folder
from gpulab.spec.state import is_locked, lab_lock, read_lab_state
from gpulab.support import progress
from gpulab.support.errors import GpulabError, LabError
from gpulab.support.paths import home
from gpulab.targets import DISPOSABLE, target_for

_MARKER_VERSION = 1
#: How release 0.1.0 marked the labs of `run --jobs`.
_EARLIER_MARKER = "extra-of-*.json"
_TEMPORARY_NAME = re.compile(r"[a-z-]+-[0-9a-f]{12}")
_WATCHDOG = (
    f"import sys; sys.stdin.read(); import {__name__} as labs; labs.remove_temporary(sys.argv[1])"
)


def temporary_name(purpose: str) -> str:
    """A random name for a temporary lab, such as `plan-3f9a1c07b2de`."""
    return f"{purpose}-{secrets.token_hex(6)}"


@contextmanager
def temporary_lab(
    spec: LabSpec,
    purpose: str,
    *,
    keep_target: bool = False,
    name: str | None = None,
    housekeeping: bool = True,
) -> Iterator[LabSpec]:
    """Describe a temporary lab like `spec`, and remove it at the end. The caller brings it up.

    The lab is on `local` unless `keep_target`, which needs a target in `DISPOSABLE`. A caller that
    must know the lab's name in advance passes one from `temporary_name`. Without `housekeeping`, a
    `local` lab collects no garbage and keeps no account of ResourceQuotas.
    """
    remove_abandoned()
    temporary = replace(spec, name=name or temporary_name(purpose), access=None)
    if not keep_target:
        temporary = replace(temporary, inventory="local", target="local")
    if temporary.folder.exists():
        raise LabError(f"cannot make the temporary lab '{temporary.name}': that name is taken")
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-c", _WATCHDOG, temporary.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C, and of a kill of the process group
        ) as watchdog,
        lab_lock(temporary.name),
    ):
        try:
            marker = {} if housekeeping else {"housekeeping": False}
            write_stored(temporary.folder / TEMPORARY_MARKER, _MARKER_VERSION, marker)
            yield temporary
        except LabError as error:
            raise _with_saved_logs(error, temporary, purpose) from None
        finally:
            remove_temporary(temporary.name)
            watchdog.kill()


def _with_saved_logs(error: LabError, spec: LabSpec, purpose: str) -> LabError:
    """Save the lab's objects and logs before it is removed, and add their folder to the error."""
    target = target_for(spec)
    reason = (isinstance(error, Unreachable) and target.failure_reason()) or str(error)
    return LabError(f"{reason}\n{failures.save(spec, target.features, purpose, reason)}")


def remove_temporary(name: str) -> None:
    """Remove the lab of this name, if it exists and is a temporary one."""
    with lab_lock(name):
        if not _is_temporary(lab_folder(name)):
            return
        # A lab is recorded before its cluster is made, so one with no record has only a folder.
        state = read_lab_state(name, replacing=True)
        target = state.target if state else "local"
        if target not in DISPOSABLE:
            return
        # The target's built-in inventory is enough, and the user's may have changed since.
        spec = fresh_request(LabOptions(inventory=target, name=name)).spec
        target_for(spec).down()
        shutil.rmtree(spec.folder)


def remove_abandoned() -> None:
    """Remove the temporary labs that no command is using."""
    for folder in sorted(home().glob("labs/*/")):
        try:
            if _is_temporary(folder) and not is_locked(folder.name):
                remove_temporary(folder.name)
        except GpulabError as error:  # Docker may be stopped, which need not stop this command
            progress.say_once(f"Cannot remove the temporary lab '{folder.name}' yet: {error}")


def _is_temporary(folder: Path) -> bool:
    """A user may pick any name, or copy a marked folder, so it takes both the name and a marker."""
    if not _TEMPORARY_NAME.fullmatch(folder.name):
        return False
    return (folder / TEMPORARY_MARKER).exists() or any(folder.glob(_EARLIER_MARKER))
