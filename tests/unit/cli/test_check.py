"""Bad input to `check` is refused before any lab starts."""

import pytest
import yaml

from queue_manifests import cluster_queue, flavor, kai_queue


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("-f queues.yaml", "--from with a capture, or --shape"),
        ("--shape small", "there is no queue"),
        ("--shape small queues.yaml", "give queues.yaml with -f, or after --guarantees"),
        ("--shape small -f queues.yaml --search soon", "--search must be a duration"),
        ("--shape small -f queues.yaml --search 1m --out queues.yaml", "cannot write"),
    ],
)
def test_bad_options(gpulab, write, arguments, said):
    write("queues.yaml", yaml.safe_dump(kai_queue("a")))
    done = gpulab("check", *arguments.split())
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{queue: reserch, never_evicted: true}", "did you mean 'research'?"),
        ("{queue: research}", "a guarantee needs gets, at_most or never_evicted"),
        ("{queue: research, gets: 8}", "expected a mapping"),
        ("{queue: research, gets: {gpu: 8}}", "did you mean 'gpus'?"),
        ("{queue: research, gets: {gpus: 12, per_pod: 8}}", "do not make whole pods of 8"),
        ("{queue: research, gets: {gpus: 8, product: B200}}", "just one of NVIDIA-H100"),
        ("{queue: research, gets: {gpus: 8}, within: 5}", "within must be a duration"),
        ("{queue: research, at_most: {gpus: -1}}", "gpus must be a whole number"),
    ],
)
def test_bad_guarantees(gpulab, write, home, entry, said):
    write("queues.yaml", yaml.safe_dump(kai_queue("research")))
    write("slo.yaml", f"version: 1\nguarantees:\n  - {entry}\n")
    done = gpulab("check", "--shape=small", "-f", "queues.yaml", "--guarantees", "slo.yaml")
    assert (done.returncode, "slo.yaml:3: " in done.stderr) == (2, True), done.stderr
    assert said in done.stderr and not any(home.glob("labs/*/"))


def test_no_lab_starts_while_the_rules_find_an_error(gpulab, write, home):
    write("queues.yaml", yaml.safe_dump_all([flavor(), *cluster_queue("a", flavor="gpu")]))
    done = gpulab("check", "--shape=small", "-f", "queues.yaml", "--guarantees")
    assert (done.returncode, "fix the errors first" in done.stdout) == (1, True), done.stderr
    assert not any(home.glob("labs/*/"))


def test_queues_that_promise_nothing_earn_no_pass(gpulab, write):
    write("queues.yaml", yaml.safe_dump(kai_queue("a", 0)))
    done = gpulab("check", "--shape=small", "-f", "queues.yaml", "--guarantees")
    assert (done.returncode, "Cannot tell what kai guarantees" in done.stdout) == (3, True)
