"""Bad input to `plan` and `up --from` is refused before any lab starts."""

import pytest

from driver import REPOSITORY

EXAMPLE = str(REPOSITORY / "examples" / "capture")
GHOST = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: ghost, namespace: research}\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("plan --from nowhere", "nowhere: no such folder"),
        ("plan -f missing.yaml", "there is no manifest missing.yaml"),
        ("plan -f broken.yaml", "broken.yaml:1: a Kubernetes object needs `apiVersion`"),
        ("plan --delete ghost.yaml", "ghost.yaml:3: the capture has no Job.batch research/ghost"),
        ("plan --drain node1", "unknown node 'node1'; did you mean 'node-1'?"),
        ("plan --drain rack=r7", "no node has the labels rack=r7"),
        ("plan --drain nvidia.com/gpu.prodcut=a", "did you mean 'nvidia.com/gpu.product'?"),
        ("plan --drain a=b=c", "--drain takes a node, or labels"),
        ("plan --pin volcano=1.15.1", "the captured cluster does not run volcano; it has kueue"),
        ("plan --pin kueue=new", "'new' is not a full version"),
        ("plan --values kueue=missing.yaml", "missing.yaml"),
        ("plan --markdown ghost.yaml", "a report would replace this file"),
        ("plan --json out --markdown out", "two reports would go to one file"),
        ("up --shape small", "--from cannot be given with --shape"),
        ("up --prefetch", "cannot be combined with --from"),
        ("up -i kind", "a copy runs on the local target"),
    ],
)
def test_bad_input(gpulab, write, home, arguments, said):
    write("ghost.yaml", GHOST)
    write("broken.yaml", "kind: Job\n")
    command, *rest = arguments.split()
    done = gpulab(command, "--from", EXAMPLE, *rest)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert not any(home.glob("labs/*/"))


def test_a_dry_run_says_what_a_copy_would_replace(gpulab, write):
    kept = write("home/labs/local/kubeconfig", "")
    done = gpulab("up", "--from", EXAMPLE, "--dry")
    assert (
        "Remove lab 'local', and all that is in it\n  Copy 4 nodes and 5 workloads" in done.stdout
    )
    assert kept.exists()
