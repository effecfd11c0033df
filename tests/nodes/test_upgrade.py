"""The fraction upgrade from the older stack, on two hosts with real kubelets and the real KAI.

Each test puts the one cluster back on the older stack, starts two fractions, and upgrades.
"""

import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest

from driver import Driver, read_until
from gpulab.components.gpu_operator import observe
from gpulab.components.kai.api import QUEUE
from gpulab.components.kai.scheduler import KAI
from gpulab.documents import dig
from gpulab.hardware import gpus
from gpulab.kube.objects import (
    DEPLOYMENT,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    annotations_of,
    deleting,
    is_true,
    name,
    new,
    phase,
)
from gpulab.provision import health
from gpulab.spec.lab import default_pins
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for
from rig import gpu_operator, hosts, registry
from rig.driver_packages import HOLD

PINS = default_pins()
OLD, NEW = PINS["older-driver"], PINS["driver"]
TEAM = "team"
PORTION = "kai.scheduler/container.work.gpu-memory.portion.limit"
SIZE = "nvidia.com/container.work.gpu-memory.limit"
AS_IF_ON_CGROUP_2 = """
from gpulab import cli
from gpulab.fractions import readiness
readiness._cgroup = lambda *_: "2"
cli.main()
"""


def fraction(asks, limit, node, **more):
    """The metadata and the spec of a pod that sets the old variable."""
    container = {"name": "work", "image": "busybox:1.37", "command": ["sleep", "86400"]}
    container["env"] = [{"name": "RUNAI_GPU_MEMORY_LIMIT", "value": limit}]
    spec = {"schedulerName": "kai-scheduler", "terminationGracePeriodSeconds": 1}
    spec |= {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]}
    return {"labels": {"kai.scheduler/queue": TEAM, **more}, "annotations": asks}, spec


def workloads():
    """A Deployment on one node, and on the other a bare pod, which nothing would bring back."""
    metadata, spec = fraction({"gpu-fraction": "0.25"}, "0.5", "host-2", app="serve")
    template = {"metadata": metadata, "spec": spec}
    served = {"selector": {"matchLabels": {"app": "serve"}}, "template": template}
    metadata, spec = fraction({"gpu-memory": "4000"}, "8G", "host-3")
    bare = new(Ref(POD, "notebook", TEAM), spec=spec)
    bare["metadata"] |= metadata
    return [new(Ref(DEPLOYMENT, "serve", TEAM), spec=served), bare]


def shell(machine, script):
    done = machine.exec_run(["sh", "-ec", script])
    assert done.exit_code == 0, done.output
    return done.output.decode().strip()


def out_of_service(node):
    working = is_true(node, "Ready") and gpus.allocatable(node)
    return bool(node["spec"].get("unschedulable")) or not working


@dataclass
class Rehearsal:
    site: object
    machines: list
    operator: gpu_operator.Operator
    lab: Driver = None

    def start_from_the_older_stack(self, driver):
        folder = self.site.folder
        (folder / "kai.yaml").write_text("global: {gpuSharing: true}")
        # NVIDIA publishes no driver image for these hosts' Debian.
        values = {"cdi": {"nriPluginEnabled": True}, "driver": {"repository": "stand-in"}}
        (folder / "nri.yaml").write_text(json.dumps(values))
        self.lab = self.site.lab(
            {2: {}, 3: {}},
            stack="older",
            driver=driver,
            components=["gpu-operator", "kai"],
            pins=self.site.settings["pins"] | {"kai": hosts.OLDER_KAI},
            values={"kai": "kai.yaml", "gpu-operator": "nri.yaml"},
        )
        self.lab("up", "--yes")
        assert self.stack() == ([OLD, OLD], PINS["older-gpu-operator"], True, hosts.OLDER_KAI)

    def start_fractions(self):
        kube, unbounded = self.lab.kube, {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        resources = dict.fromkeys(("gpu", "cpu", "memory"), unbounded)
        kube.apply(new(Ref(QUEUE, TEAM), spec={"resources": resources}))
        kube.apply(new(Ref(NAMESPACE, TEAM)))
        kube.apply(new(Ref(Kind("v1", "ServiceAccount"), "default", TEAM)))
        for workload in workloads():
            kube.create(workload)
        until("both fractions run", lambda: len(self.running()) == 2)
        if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
            # These hosts have this machine's cgroups, which must keep the upgrade from starting.
            assert "cgroup: 1, and fractions need 2" in self.lab(*upgrade("stack-first"), code=1)
            assert len(self.running()) == 2
            self.lab.command = [sys.executable, "-c", AS_IF_ON_CGROUP_2]

    def stop_fractions(self):
        for workload in workloads():
            self.lab.kube.delete(Ref.of(workload))
        homes = (TEAM, "kai-resource-reservation")
        until("the fractions are gone", lambda: not any(self.lab.kube.items(POD, n) for n in homes))

    def running(self):
        pods = self.lab.kube.items(POD, TEAM)
        return {
            name(pod).partition("-")[0]: annotations_of(pod)
            for pod in pods
            if phase(pod) == "Running" and not deleting(pod)
        }

    def stack(self):
        """The loaded drivers, the operator's version, whether NRI is on, and KAI's version."""
        loaded = [shell(machine, "cat /run/rig-driver") for machine in self.machines]
        policy = observe.find_policy(self.lab.kube)
        nri = dig(policy, "spec", "cdi", "nriPluginEnabled")
        return loaded, observe.operator_version(policy), nri, health.version(self.lab.kube, KAI)

    def closed(self):
        return tuple(name(node) for node in self.lab.kube.items(NODE) if out_of_service(node))

    @contextmanager
    def one_node_at_a_time(self):
        seen = set()
        with gpu_operator.repeating(lambda: seen.add(self.closed())):
            yield
        assert seen == {(), ("host-2",), ("host-3",)}
        assert self.closed() == ()

    def killed(self, command, *, at):
        with self.lab.started(*command) as process:
            read_until(process, at)

    def finish(self, command):
        """Run the upgrade to its end, and see the fractions back with their limits."""
        said = self.lab(*command, "--json", report := self.site.folder / "out.json")
        outcome = json.loads(report.read_text())
        assert outcome["problems"] == [], said
        passed = [row["subject"] for row in outcome["checks"] if row["status"] == "passed"]
        assert passed.count("runtime") == passed.count("cgroup") == 2, said
        probed = [row["found"] for row in outcome["checks"] if row["subject"] == "a small fraction"]
        assert probed == ["Running", "Running"]
        assert self.stack() == ([NEW, NEW], PINS["gpu-operator"], False, PINS["kai"])
        running = self.running()
        assert (running["serve"][PORTION], running["notebook"][SIZE]) == ("0.5", "8G")


def until(what, holds):
    wait_for(what, lambda: None if holds() else "not yet", timeouts.COMPONENT)


def upgrade(order):
    return "fractions", "upgrade", "--order", order, "--pin", f"kai={PINS['kai']}", "--yes"


@pytest.fixture(scope="module")
def images(mirrors):
    idle = [f"nothing:{version}" for version in gpu_operator.VERSIONS]
    built = []
    for version in (hosts.OLDER_KAI, PINS["kai"]):
        built += [f"{program.image}:{version}" for program in KAI.programs]
        idle.append(f"{built[0].rpartition('/')[0]}/resourcereservation:{version}")
    for tag in idle:
        docker.from_env().images.load(gpu_operator.idle_image(tag))
    registry.push(mirrors["image_mirror"], {tag: tag for tag in (*built, *idle)})


@pytest.fixture(scope="module")
def cluster(site, images):
    """The hosts come with no driver, so the first `up` installs the older one."""
    machines = [site.start(number, driver="") for number in (2, 3)]
    operator = gpu_operator.Operator(site.lab({}).folder / "kubeconfig", machines)
    with gpu_operator.repeating(operator.reconcile):
        rehearsal = Rehearsal(site, machines, operator)
        rehearsal.start_from_the_older_stack("host")
        yield rehearsal


@pytest.fixture
def older(cluster):
    """With the older driver's packages on each host. gpulab itself never downgrades one."""
    cluster.stop_fractions()
    for machine in cluster.machines:
        shell(
            machine,
            f"""apt-get purge -qy 'nvidia-driver-pinning-*' nvidia-open
            apt-get install -qy nvidia-driver-pinning-{OLD} nvidia-open={OLD}; /rig/load {OLD}""",
        )
    cluster.operator.look_again()
    until("the nodes report the older driver", lambda: reported(cluster) == [OLD, OLD])
    return cluster


def reported(cluster):
    return [observe.driver(node) for node in cluster.lab.kube.items(NODE)]


def test_a_drain_that_would_lose_a_pod_is_refused_and_leaves_no_cordon(cluster):
    container = {"name": "work", "image": "busybox:1.37", "command": ["sleep", "86400"]}
    spec = {"nodeName": "host-2", "containers": [container]}
    bare = Ref.of(cluster.lab.kube.create(new(Ref(POD, "bare", "default"), spec=spec)))
    assert "default/bare" in cluster.lab("up", "--yes", "--pin", f"driver={NEW}", code=3)
    assert cluster.closed() == ()
    assert cluster.stack()[0] == [OLD, OLD]
    assert not deleting(cluster.lab.kube.get(bare))
    cluster.lab.kube.delete(bare, grace=0)


def test_stack_first_is_killed_throughout_the_driver_and_operator_steps(older):
    older.start_from_the_older_stack("host")
    older.start_fractions()
    command, (first, _) = upgrade("stack-first"), older.machines
    with older.one_node_at_a_time():
        # With the new packages on the control plane, and the old module still loaded.
        shell(first, f"touch {HOLD}")
        with older.lab.started(*command):
            until("the install", lambda: shell(first, "cat /etc/rig-driver") == NEW)
        shell(first, f"rm {HOLD}")
        assert older.closed() == ("host-2",)
        older.killed(command, at=f"Waiting for {older.site.address(2)} to reboot")
        older.killed(command, at=f"{older.site.address(2)}: return it to service")
        older.killed(command, at=f"{older.site.address(3)}: return it to service")
        assert older.closed() == ("host-3",)
        older.killed(command, at=f"Install gpu-operator {PINS['gpu-operator']}")
        assert older.stack()[3] == hosts.OLDER_KAI
        older.finish(command)


def test_platform_first_runs_through_and_the_lab_keeps_its_pins(older):
    older.start_from_the_older_stack("host")
    older.start_fractions()
    with older.one_node_at_a_time():
        older.finish(upgrade("platform-first"))
    kept = json.loads((older.lab.folder / "lab.json").read_text())["choices"]["pins"]
    assert kept == {pin: PINS[pin] for pin in ("driver", "gpu-operator", "kai")}


def test_platform_first_with_the_operators_driver_is_killed_at_both_steps(cluster):
    cluster.stop_fractions()
    for machine in cluster.machines:
        shell(machine, f"rm /usr/local/bin/nvidia-smi; /rig/driver-container {OLD}")
    cluster.operator.look_again()
    cluster.start_from_the_older_stack("operator")
    cluster.start_fractions()
    command = upgrade("platform-first")
    boots = [shell(machine, "cat /run/rig-boot-id") for machine in cluster.machines]
    with cluster.one_node_at_a_time():
        with cluster.lab.started(*command) as process:
            read_until(process, "Have the operator move")
            until("the first node is taken", lambda: cluster.closed() == ("host-2",))
        assert cluster.stack()[3] == PINS["kai"]
        cluster.killed(command, at=f"Install gpu-operator {PINS['gpu-operator']}")
        cluster.finish(command)
    assert [shell(machine, "cat /run/rig-boot-id") for machine in cluster.machines] == boots
