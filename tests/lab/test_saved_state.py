"""A new lab starts from the saved state of an earlier one, and is a lab of its own all the same."""

import subprocess

import pytest

from driver import Driver, read_until
from gpulab.artifacts import conda
from gpulab.kube.objects import CONFIG_MAP, POD, Ref, annotations_of
from gpulab.spec.lab import default_pins
from gpulab.support.paths import cache
from gpulab.targets.existing.cluster import identity

pytestmark = pytest.mark.thorough


@pytest.fixture
def states(tmp_path):
    """A cache with the usual tools, and no saved state."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "tools").symlink_to(cache() / "tools")
    return lambda: list(tmp_path.glob("cache/states-*/*"))


@pytest.fixture
def lab(other, states, tmp_path):
    return Driver(other.home, other.name, env={"GPULAB_CACHE": str(tmp_path / "cache")})


def test_the_second_lab_installs_nothing_and_inherits_no_run(lab, states):
    assert "Install kueue" in lab("run", "kueue-partial-admission", "--keep")
    first, (file,) = identity(lab.kube), states()
    assert file.stat().st_mode & 0o077 == 0
    lab("down")

    output = lab("up", "kueue")
    assert "from a saved state" in output and "Install" not in output
    assert lab.leftovers() == [] and identity(lab.kube) != first
    assert "PASSED" in lab("run", "kueue-preemption")
    trusted = lab.kube.get(Ref(CONFIG_MAP, "kube-root-ca.crt", "default"))["data"]["ca.crt"]
    assert trusted == (lab.folder / "pki" / "ca.crt").read_text()
    lab("down")

    file.write_bytes(file.read_bytes()[:1000])
    assert "Install kueue" in lab("up", "kueue")
    assert file.stat().st_size > 1000


@pytest.mark.slow
def test_a_users_values_are_never_saved(lab, states, tmp_path):
    (values := tmp_path / "values.yaml").write_text("password: mine")
    lab("up", "kueue", "--values", f"kueue={values}")
    assert states() == []


@pytest.mark.slow
def test_a_lab_that_kubectl_has_written_to_is_never_saved(lab, states):
    kubectl = conda.KUBECTL.at(default_pins()["kubernetes"]).program("kubectl")
    with lab.started("up", "kueue") as up:
        read_until(up, "Make 8 workers")
        env = {"KUBECONFIG": str(lab.folder / "kubeconfig"), "HOME": str(lab.folder)}
        subprocess.run([kubectl, "create", "namespace", "mine"], env=env, check=True)
        assert "is up" in up.stdout.read()
    assert states() == []


@pytest.mark.slow
def test_kai_is_not_ready_until_its_operator_has_restarted_the_scheduler(lab):
    """A restored ConfigMap has a new resource version, for which KAI's operator restarts it."""
    lab("up", "kai")
    lab("down")
    assert "from a saved state" in lab("up", "kai")
    scheduler = "kai-scheduler-default", "kai-scheduler"
    config = lab.kube.get(Ref(CONFIG_MAP, *scheduler))
    pods = lab.kube.items(POD, scheduler[1], {"app": scheduler[0]})
    started_with = [annotations_of(pod)["configMapVersion"] for pod in pods]
    assert started_with == [config["metadata"]["resourceVersion"]]
