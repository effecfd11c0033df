"""`gpulab up --from`: a copy in a lab of the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpulab.capture.copy.draft import copy_spec_for
from gpulab.capture.copy.making import make_copy
from gpulab.capture.copy.states import (
    Fidelity,
    fidelity,
    wait_for_idle_copy,
    watching,
    workloads_in,
)
from gpulab.capture.model import Capture, NotCopied
from gpulab.errors import InputError
from gpulab.labs import lifecycle
from gpulab.labs.copies import CopyState, read_copy_state, write_copy_state
from gpulab.labs.options import LabOptions, chosen_in, fresh_request
from gpulab.runner import consent
from gpulab.runner.events import Listener
from gpulab.spec.lab import LabSpec
from gpulab.spec.lock import lab_lock
from gpulab.spec.request import ConvergeRequest
from gpulab.spec.state import read_lab_state
from gpulab.spec.values import fingerprint


@dataclass(frozen=True)
class Copied:
    spec: LabSpec
    #: What changed or, in a dry run, what would.
    changes: Sequence[str]
    omissions: Sequence[NotCopied]
    #: None unless the copy was made just now.
    fidelity: Fidelity | None = None


def up_from(
    capture: Capture, options: LabOptions, components: Sequence[str], emit: Listener, dry: bool
) -> Copied:
    """A lab that is this copy already is only repaired. Any other is replaced, once approved."""
    if options.shape:
        raise InputError("a copy has the capture's nodes, so --from cannot be given with --shape")
    base = fresh_request(options).spec
    copy_spec = copy_spec_for(
        capture, replace(base, components=tuple(components), choices=chosen_in(options))
    )
    spec, digest = copy_spec.spec, fingerprint(vars(capture))
    with lab_lock(spec.name):
        before, state = read_copy_state(spec.name), read_lab_state(spec.name, replacing=True)
        if before and before.whole and before.capture == digest:
            request = ConvergeRequest(spec, options.approve, remember=spec.choices)
            return Copied(spec, lifecycle.up(request, (), emit, dry=dry), copy_spec.omissions)
        if state and state.target != spec.target:
            raise InputError(
                f"lab '{spec.name}' is on {state.target}; give the copy another --name"
            )
        in_use = spec.folder.exists() and (before is None or before.whole)
        removal = [f"Remove lab '{spec.name}', and all that is in it"] if in_use else []
        changes = [
            *removal,
            f"Copy {spec.shape.nodes} nodes and {len(capture.workloads)} workloads",
        ]
        if dry:
            return Copied(spec, changes, copy_spec.omissions)
        consent.ask(options.approve, changes if in_use else [])
        lifecycle.down(spec)
        pins, values = dict(copy_spec.captured.pins), dict(copy_spec.captured.values)
        write_copy_state(spec.name, record := CopyState(digest, spec.components, pins, values))
        omissions = make_copy(copy_spec, emit)
        write_copy_state(spec.name, replace(record, whole=True))
        with watching(spec) as watcher:
            copied = workloads_in(wait_for_idle_copy(watcher, spec).snapshot)
        return Copied(spec, changes, omissions, fidelity(capture, copied))
