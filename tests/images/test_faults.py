"""A pull that goes wrong names the image and the fix, and leaves nothing that spoils the next."""

import random
import re
import shutil
import subprocess

import psutil
import pytest

from driver import Driver, read_until
from standins import caches, upstream
from standins.registry import Fault
from standins.upstream import ARCHITECTURE, ETCD_IMAGE, KWOK_IMAGE, PINS

ETCD = f"etcd-development/etcd:{PINS['etcd']}"
#: Where only etcd is published, a command that has pulled it ends so, and starts no lab.
PAST_ETCD = f"kwok/kwok:{PINS['kwok']}: the registry does not have it"


def whole(cache):
    return [name for name in caches.added(cache) if not name.endswith(".part")]


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        (Fault.UNAUTHORIZED, "refuses access (401", "docker login"),
        (Fault.NOT_FOUND, "does not have it (404)", "check the pin"),
        (Fault.RATE_LIMITED, "rate limit is reached (429)", "GPULAB_REGISTRY"),
        (Fault.CORRUPT, "does not match its digest", "try again"),
    ],
    ids=["401", "404", "429", "corrupt"],
)
def test_a_refusal_is_exit_3_with_its_fix(new_lab, publish, registry, cache, fault, cause, fix):
    publish(ETCD_IMAGE)
    registry.fail(ETCD_IMAGE, fault)
    lab = new_lab("images")
    output = lab("up", "kueue", code=3)
    assert re.search(f"cannot pull {registry.host}/{ETCD}: .*{re.escape(cause)}", output), output
    assert re.search(f"fix: .*{fix}", output) and "Traceback" not in output
    assert caches.added(cache) == [] and list(cache.glob("digests/*")) == []

    registry.resume()
    assert PAST_ETCD in lab("up", "kueue", code=3)


def test_a_chart_that_is_missing_is_named(new_lab, publish, registry):
    for image in (ETCD_IMAGE, KWOK_IMAGE, *upstream.images("kueue").values()):
        publish(image)
    output = new_lab("images")("up", "kueue", code=3)
    chart = f"oci://{registry.host}/kueue/charts/kueue {PINS['kueue'][1:]}"
    assert f"cannot pull the chart {chart}: the registry does not have it" in output
    assert "fix: check the pin" in output


def test_a_tag_that_has_moved_is_refused_until_its_record_is_deleted(
    new_lab, publish, registry, cache
):
    lab = new_lab("images")
    publish(ETCD_IMAGE, program="the first")
    first, _ = registry.manifest(ETCD_IMAGE, ARCHITECTURE)
    assert PAST_ETCD in lab("up", "kueue", code=3)
    (entry,), (record,) = cache.glob("tools/etcd-image-*/"), cache.glob("digests/*")

    publish(ETCD_IMAGE, program="the second")
    second, _ = registry.manifest(ETCD_IMAGE, ARCHITECTURE)
    shutil.rmtree(entry)
    output = lab("up", "kueue", code=3)
    assert f"{ETCD}: the image's digest is now {second}, and was {first}" in output
    assert f"delete {record}" in output and not entry.exists()
    assert f"delete {record}" in new_lab("auto")("up", "kueue", code=3)  # and no build

    record.unlink()
    assert PAST_ETCD in lab("up", "kueue", code=3)
    assert (entry / "bin" / "etcd").read_text() == "the second"


@pytest.fixture
def bare(tmp_path, registry):
    """An inventory of no components, whose etcd stalls halfway through its download."""
    upstream.publish(registry, "etcd", "kwok")
    registry.fail(ETCD_IMAGE, Fault.STALL)
    inventory = tmp_path / "bare.py"
    inventory.write_text('lab = [("@local", {"target": "local", "components": []})]')
    return "-i", inventory, "--shape", "single"


def test_a_pull_shows_progress_and_the_one_after_kill_9_succeeds(new_lab, bare, registry, cache):
    lab = new_lab("images")
    with lab.started("up", *bare) as up:
        assert re.search(r"etcd: \d+ of \d+ MiB", read_until(up, " of "))
        assert registry.stalled.wait(30)
        cranes = psutil.Process(up.pid).children()
        up.kill()
    _, alive = psutil.wait_procs(cranes, timeout=2)
    assert cranes and [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert whole(cache) == [] and list(cache.glob("digests/*")) == []

    registry.resume()
    assert "is up" in lab("up", *bare)
    assert whole(cache) == caches.added(cache)


def test_two_labs_that_pull_at_once_pull_once(new_lab, bare, registry):
    with new_lab("images", "one").started("up", *bare) as one:
        read_until(one, "Pulling")
        assert registry.stalled.wait(30)
        with new_lab("images", "two").started("up", *bare) as two:
            read_until(two, "Waiting for another command that is making etcd")
            registry.resume()
            for up in (one, two):
                assert "is up" in up.stdout.read()
    for image in (ETCD_IMAGE, KWOK_IMAGE):
        _, manifest = registry.manifest(image, ARCHITECTURE)
        assert registry.downloads(manifest["layers"][-1]["digest"]) == 1


IN_A_NAMESPACE = ("unshare", "--user", "--map-root-user", "--mount")
# Only tools/ is small. gpulab looks for room in the cache before it starts, and must find some.
TWICE_ON_A_SMALL_DISK = """
    tools="$GPULAB_CACHE/tools"
    cp -a "$tools" links && mount -t tmpfs -o size=32m none "$tools" || exit
    cp -a links/. "$tools"
    head -c "$((32 - FREE_MIB))M" /dev/zero > "$tools/filler"
    "$@"
    echo "exit $?, leaving [$(find "$tools" -mindepth 1 -type d)]"
    rm "$tools/filler"
    "$@"
"""


@pytest.mark.parametrize("free", ["1", "4"], ids=["downloading", "unpacking"])
def test_a_full_disk_is_named_and_the_next_pull_succeeds(new_lab, publish, tmp_path, free):
    trial = [*IN_A_NAMESPACE, "mount", "-t", "tmpfs", "none", tmp_path]
    if refusal := subprocess.run(trial, capture_output=True, text=True).stderr:
        pytest.skip(f"this user may not mount a tmpfs in a user namespace: {refusal.strip()}")
    publish(ETCD_IMAGE, program=random.Random(0).randbytes(2 * 2**20) + bytes(8 * 2**20))
    lab = new_lab("images")
    small = Driver(lab.home, env=lab.env | {"FREE_MIB": free})
    small.command = [*IN_A_NAMESPACE, "sh", "-c", TWICE_ON_A_SMALL_DISK, "sh", *lab.command]
    full, ended, roomy = small("up", "kueue", code=3).partition("exit 3, leaving []")
    assert ended and f"{ETCD}: the disk is full" in full, full
    assert "fix: free some space" in full and "Traceback" not in full
    assert PAST_ETCD in roomy
