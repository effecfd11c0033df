import secrets

import pytest

from driver import Driver
from fault_proxy import FaultProxy
from gpulab.kube.objects import JOB, NAMESPACE, POD, SERVICE_ACCOUNT, Ref, new


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("a home"))
    try:
        driver("up", "kueue")
        yield driver
    finally:
        driver("down")


@pytest.fixture
def gpulab(shared):
    """A running lab with Kueue, which every test must leave as empty as it found it."""
    yield shared
    left = shared.leftovers()
    if left:
        shared("clean")
    assert left == []


@pytest.fixture
def other(shared):
    """A second lab, not yet up."""
    driver = Driver(shared.home, "other")
    yield driver
    driver("down")


@pytest.fixture
def proxy(gpulab, tmp_path):
    """A way to the running lab's API server on which a test can inject faults."""
    with FaultProxy(gpulab.folder / "kubeconfig", tmp_path) as running:
        yield running


@pytest.fixture
def space(gpulab):
    """The name of a new namespace, in which pods can be made."""
    ref = Ref(NAMESPACE, f"test-{secrets.token_hex(4)}")
    gpulab.kube.create(new(ref))
    gpulab.kube.apply(new(Ref(SERVICE_ACCOUNT, "default", ref.name)))
    yield ref.name
    for kind in (JOB, POD):  # at once: the namespace itself takes seconds to go
        for obj in gpulab.kube.items(kind, ref.name):
            gpulab.kube.delete(Ref.of(obj), grace=0)
    gpulab.kube.delete(ref)
