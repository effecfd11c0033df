"""What `gpulab capture` says that it saved, and did not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpulab.capture.dumps import kubectl_command
from gpulab.capture.model import Capture
from gpulab.kube.objects import NODE, Kind


def capture_lines(capture: Capture, folder: Path) -> Iterator[str]:
    versions = {"Kubernetes": capture.kubernetes} | {s.name: s.version for s in capture.schedulers}
    states = Counter(workload.state for workload in capture.workloads)
    named = (f"{name} {version or '(version unknown)'}" for name, version in versions.items())
    yield f"Captured in {folder}: {', '.join(named)}"
    yield f"  nodes       {len(capture.all(NODE))}"
    yield f"  workloads   {', '.join(f'{n} {state}' for state, n in sorted(states.items())) or 0}"
    yield f"  other pods  {len(capture.other_pods)}"
    if capture.left_out:
        yield "Left out:"
        yield from (f"  {omission.what}: {omission.why}" for omission in capture.left_out)


def missing_lines(kinds: Sequence[Kind]) -> Iterator[str]:
    if kinds:
        yield f"The dump has no {', '.join(map(str, kinds))}."
        yield "If the cluster has any, add the output of:"
        yield f"  {kubectl_command(kinds)}"
        yield "If kubectl says that the server lacks a kind, run it again without that kind."
