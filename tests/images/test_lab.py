"""One real lab, from a cache that holds no Go and no built program."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from driver import REPOSITORY, write_scenario
from gpulab.kube.objects import CONFIG_MAP, Ref, name
from standins import caches, linking, upstream
from standins.registry import serving
from standins.upstream import ARCHITECTURE, PINS

OWN_CONFIG_MAP = Ref(CONFIG_MAP, "from-my-chart", "kueue-system")


@pytest.fixture(scope="module")
def mirror():
    with serving("mirrors/public/") as registry:
        upstream.publish(registry, "etcd", "kwok", "kueue")
        yield registry


@pytest.fixture(scope="module")
def shared(tmp_path_factory, mirror):
    home = tmp_path_factory.mktemp("a home")
    lab = caches.lab(home, caches.new_cache(home / "a cache"), mirror.address)
    assert built_in(lab) == []
    yield lab
    lab("down")


@pytest.fixture
def lab(shared):
    """With the default source. No test may make it fetch Go or build."""
    yield shared
    assert built_in(shared) == []


@pytest.fixture
def with_kai(mirror):
    upstream.publish(mirror, "kai")


def built_in(lab):
    """What its cache holds besides images, charts and Kubernetes' own programs."""
    cache, packages = Path(lab.env["GPULAB_CACHE"]), "|".join(p.name for p in caches.PACKAGES)
    found = (path.name for path in (*cache.glob("tools/*/"), *cache.glob("go")))
    return [each for each in found if not re.match(rf"({packages}|.+-image|.+-chart)-", each)]


def reported(lab, *arguments):
    lab("run", *arguments, "--json", report := lab.home / "report.json")
    return json.loads(report.read_text())


def digests(mirror, *names):
    images = (image for name in names for image in upstream.images(name).values())
    return {image: mirror.manifest(image, ARCHITECTURE)[0] for image in images}


def running(lab, program):
    """The process of that name, which a launcher keeps only in its arguments."""
    found = []
    for process in lab.processes():
        with suppress(psutil.Error, IndexError):
            if Path(process.cmdline()[0]).name == program:
                found.append(process)
    (process,) = found
    return process


def test_the_readmes_demo_pulls_images(lab, mirror):
    assert re.search(r"^make demo\b", (REPOSITORY / "README.md").read_text(), re.MULTILINE)
    installed = ["--assume-old=.venv/installed", f"BIN={Path(sys.executable).parent}"]
    done = subprocess.run(
        ["make", "demo", *installed], cwd=REPOSITORY, env=lab.env, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0 and "PASSED kueue-preemption" in output, output
    assert f"Pulling {mirror.host}/mirrors/public/kueue/kueue:{PINS['kueue']}" in output
    assert "Run kueue" in output and "from its images" in output
    lab("clean")


def test_a_kueue_scenario_reports_its_digests(lab, mirror):
    report = reported(lab, "kueue-partial-admission")
    assert report["images"] == digests(mirror, "etcd", "kwok", "kueue")
    assert report["sources"] == dict.fromkeys(["etcd", "kwok", "kueue"], "image")
    assert report["versions"]["kueue"] == PINS["kueue"]


def test_what_was_pulled_is_not_asked_for_again(lab, mirror):
    lab("up", "kueue")
    mirror.requests.clear()
    assert "No changes" in lab("up", "kueue")
    assert mirror.requests == []


def test_a_program_is_remembered_restarted_when_it_changes_and_taken_back(lab, tmp_path):
    built, mine = upstream.built("kueue").program("kueue"), tmp_path / "my kueue"
    shutil.copy(built, mine)
    option = ("--program", f"kueue/kueue={mine}")
    lab("up", "kueue", *option)
    static = running(lab, mine.name)
    assert static.exe() == str(mine)
    assert "No changes" in lab("up", "kueue", *option)

    mine.unlink()
    assert "this program is missing" in lab("run", "kueue-partial-admission", code=2)

    linking.for_this_machine(built, mine)
    report = reported(lab, "kueue-partial-admission")
    assert report["versions"]["kueue"] == f"{PINS['kueue']} (custom)"
    assert report["sources"]["kueue"] == "custom"
    assert set(report["images"]) == {upstream.ETCD_IMAGE, upstream.KWOK_IMAGE}
    assert not static.is_running() and "this-machine" in running(lab, mine.name).exe()

    lab("up", "kueue")
    assert "kueue-image-" in running(lab, "kueue").exe()


def test_a_program_that_cannot_run_is_exit_3_and_the_next_up_repairs(lab, tmp_path):
    (mine := tmp_path / "kueue").write_bytes(b"for another processor")
    mine.chmod(0o755)
    output = lab("up", "kueue", "--program", f"kueue/kueue={mine}", code=3)
    assert "Exec format error" in output and "Traceback" not in output
    # Now the pod is failing before the wait begins, which must not cost the whole timeout.
    assert "does not start" in lab("up", "kueue", "--program", f"kueue/kueue={mine}", code=3)
    lab("up", "kueue")
    assert lab.status()["problems"] == {}


def test_a_chart_is_a_folder_or_an_archive_and_is_taken_back(lab, tmp_path):
    def edit(text):
        about = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": OWN_CONFIG_MAP.name}}
        (chart / "templates" / "mine.yaml").write_text(json.dumps(about | {"data": {"is": text}}))

    chart = shutil.copytree(upstream.built("kueue").path / "chart", tmp_path / "my chart")
    edit("a folder")
    lab("up", "kueue", "--chart", f"kueue={chart}")
    assert lab.kube.get(OWN_CONFIG_MAP)["data"] == {"is": "a folder"}

    edit("edited")
    empty = write_scenario(
        tmp_path / "empty", 'lab.check("it ran", lambda: True)', 'needs=["kueue"]'
    )
    assert reported(lab, empty)["versions"]["kueue"] == f"{PINS['kueue']} (custom)"
    assert lab.kube.get(OWN_CONFIG_MAP)["data"] == {"is": "edited"}

    edit("an archive")
    (archive := tmp_path / "mine.tgz").write_bytes(upstream.packaged(chart, "9.9.9")[1])
    lab("up", "kueue", "--chart", f"kueue={archive}")
    assert lab.kube.get(OWN_CONFIG_MAP)["data"] == {"is": "an archive"}

    lab("up", "kueue")
    assert OWN_CONFIG_MAP.name not in map(name, lab.kube.items(CONFIG_MAP, "kueue-system"))


def test_a_kai_scenario_runs_on_its_images_own_libraries(lab, mirror, with_kai):
    report = reported(lab, "kai-podgroup-gang")
    assert report["images"].items() >= digests(mirror, "kai").items()
    assert report["sources"]["kai"] == "image"
    for program in upstream.images("kai"):
        assert "memfd:image" in running(lab, program).exe()


def test_a_dynamically_linked_program_runs_in_a_sandbox_for_one_command(lab, with_kai, tmp_path):
    built = upstream.built("kai").program("scheduler")
    mine = linking.for_this_machine(built, tmp_path / "mine")
    report = reported(lab, "kai-queues-quota-overquota", "--program", f"kai/scheduler={mine}")
    assert report["versions"]["kai"] == f"{PINS['kai']} (custom)"
    assert "memfd:this-machine" in running(lab, "scheduler").exe()
    assert "memfd:image" in running(lab, "binder").exe()

    empty = write_scenario(tmp_path / "empty", 'lab.check("it ran", lambda: True)', 'needs=["kai"]')
    assert reported(lab, empty)["versions"]["kai"] == PINS["kai"]
    assert "memfd:image" in running(lab, "scheduler").exe()
