"""A local lab that lasts as long as one command, however that command ends.

A lab's processes outlive the command that starts them. So a second process waits for the command
to end, and removes the lab if it is still there.
"""

import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpulab.errors import LabError
from gpulab.kube.client import Unreachable
from gpulab.labs import lifecycle
from gpulab.labs.options import LabOptions, fresh_request
from gpulab.paths import home
from gpulab.runner import failures
from gpulab.spec.lab import LabSpec
from gpulab.spec.lock import is_locked, lab_lock
from gpulab.stored import write_stored
from gpulab.targets import target_for

#: The name alone never marks a lab as one to remove.
_MARKER = "throwaway.json"
_WATCHDOG = f"import sys; sys.stdin.read(); import {__name__} as m; m.remove(sys.argv[1])"


@contextmanager
def throwaway(spec: LabSpec, purpose: str) -> Iterator[LabSpec]:
    """`spec` on `local`, under a name that no lab has. The caller brings it up."""
    for marker in home().glob(f"labs/*/{_MARKER}"):  # left when the machine went down
        if not is_locked(marker.parent.name):
            remove(marker.parent.name)
    name = f"{purpose}-{secrets.token_hex(6)}"
    own = replace(spec, name=name, inventory="local", target="local", access=None)
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-c", _WATCHDOG, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C, and of a kill of the process group
        ) as watchdog,
        lab_lock(name),
    ):
        try:
            write_stored(own.folder / _MARKER, 1, {})
            yield own
        except LabError as error:
            target = target_for(own)
            why = (isinstance(error, Unreachable) and target.failure_reason()) or str(error)
            raise LabError(f"{why}\n{failures.save(own, target.features, purpose, why)}") from None
        finally:
            lifecycle.down(own)
            watchdog.kill()


def remove(name: str) -> None:
    lifecycle.down(fresh_request(LabOptions(inventory="local", name=name)).spec)
