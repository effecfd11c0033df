"""A sample of each stored format, as its writer left it, opens whole. Never edit a sample.

Those of version 1 come from release 0.1.0, but for the image digest, which is newer.
test_formats.py opens lab-v1.json and journal-v1.json.
"""

import json
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from gpulab.artifacts.oci import Image
from gpulab.artifacts.registry import Crane, PullError
from gpulab.components.registry import component
from gpulab.documents import read_versioned
from gpulab.hardware.shape import load_shape
from gpulab.kube.objects import DEPLOYMENT, NAMESPACE, Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import releases
from gpulab.runner.journal import journals
from gpulab.spec import lab
from gpulab.spec.state import read_lab_state, write_lab_state
from gpulab.support.paths import DATA
from gpulab.targets.existing.cluster import ClusterState
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.kind.cluster import Cluster
from gpulab.targets.local.clock import LocalClock
from gpulab.targets.local.lifecycle import LabFiles

HERE = Path(__file__).parent
CONTROLLER = Ref(DEPLOYMENT, "kueue-controller-manager", "kueue-system")


@pytest.fixture
def place(write):
    """Copy a sample to a path in the test's folder, and return its content without the version."""

    def place(sample, path):
        body = yaml.safe_load(write(path, (HERE / sample).read_text()).read_text())
        del body["version"]
        return body

    return place


def test_a_version_2_lab_state(place, home):
    stored = place("lab-v2.json", "home/labs/local/lab.json")
    state = read_lab_state("local")
    assert state.choices.programs == {"kueue": {"kueue": "/opt/kueue/bin/manager"}}
    assert state.choices.charts == {"kueue": "/opt/kueue/charts/kueue"}
    write_lab_state("local", state)
    assert json.loads((home / "labs/local/lab.json").read_text()) == {"version": 3, **stored}


def test_the_state_of_a_kind_cluster(place):
    stored = place("kind-v1.json", "home/labs/kind/kind.json")
    cluster = Cluster(describe(LabOptions(inventory="kind", shape="single")))
    assert cluster.made_from() == stored["config"]


def test_a_kind_cluster_of_an_earlier_release_is_not_remade(place):
    """Any difference in the configuration would have `up` replace the cluster."""
    stored = place("kind-v1.json", "home/labs/kind/kind.json")["config"]
    options = LabOptions(inventory="kind", shape="single", pins=["kubernetes=1.34.3"])
    wanted = Cluster(describe(options)).config()
    for config in (stored, wanted):
        for node in config["nodes"]:
            # This one names the lab's folder, which is another in each test.
            node["extraMounts"][0]["containerPath"] = ""
    assert wanted == stored


def test_the_state_of_an_existing_cluster(place):
    stored = place("cluster-v1.json", "home/labs/local/cluster.json")
    assert stored.items() <= asdict(ClusterState.read(describe(LabOptions()))).items()


def test_the_state_of_gpu_hosts(place, write):
    stored = place("hosts-v1.json", "home/labs/gpus/hosts.json")
    inventory = write(
        "nodes.py",
        'lab = [("@local", {"target": "gpu_nodes", "lab": "gpus"})]\n'
        'nodes = ["gpu-1.example.com", "gpu-2.example.com"]\n',
    )
    fleet = Fleet(describe(LabOptions(inventory=str(inventory))))
    assert stored.items() <= asdict(fleet.read_state()).items()
    assert fleet.hosts[0].name == stored["control_plane"] == "gpu-2.example.com"


def test_a_journal_with_an_outage(place, home):
    path = "labs/local/runs/audit-quota-7c1e.json"
    stored = place("journal-v1-outages.json", f"home/{path}")
    (journal,) = journals(describe(LabOptions()))
    assert journal.objects == [Ref(NAMESPACE, "audit-quota-7c1e")]
    (outage,) = journal.outages
    assert (Ref.from_row(outage["deployment"]), outage["replicas"]) == (CONTROLLER, 1)
    journal.save()
    assert stored.items() <= json.loads((home / path).read_text()).items()


def test_the_state_of_a_release():
    config_map = json.loads((HERE / "release-v1.json").read_text())
    cluster = SimpleNamespace(get={Ref.of(config_map): config_map}.get)
    state = releases.read_state(cluster, component("kueue"))
    stored = json.loads(config_map["data"]["receipt"])
    del stored["version"]
    assert stored.items() <= asdict(state).items()
    assert CONTROLLER in map(Ref.from_row, state.objects)
    assert state.generations[releases.generation_key(CONTROLLER)] == 1


def test_an_image_digest(place, monkeypatch):
    entry = Image("example.com/kueue/kueue", "v0.19.2", "kueue").entry()
    stored = place("digest-v1.json", f"cache/digests/{entry.path.name}.json")
    monkeypatch.setattr(Crane, "manifest", lambda *_: b'{"changed": true}')
    with pytest.raises(PullError, match=f"was {stored['digest']} at its first pull"):
        entry.ensure()


def test_a_shape():
    shape = load_shape(str(HERE / "shape-v1.yaml"))
    counts = shape.blocks, shape.racks_per_block, shape.nodes_per_rack, shape.gpus_per_node
    assert (counts, shape.nodes, shape.gpus) == ((2, 1, 2, 8), 4, 32)


def test_pins(place, monkeypatch, tmp_path):
    stored = place("pins-v1.yaml", "cluster/versions.yaml")["pins"]
    assert stored.keys() <= lab.default_pins().keys()  # `--pin` takes each of these names
    monkeypatch.setattr(lab, "DATA", tmp_path)
    assert lab.default_pins.__wrapped__() == stored


def structure(entries):
    """A lock's entries without their data: the keys of a row, or the parts of a key and value."""
    if isinstance(entries, list):
        return {frozenset(row) for row in entries}
    return {(len(key.split()), len(value)) for key, value in entries.items()}


@pytest.mark.parametrize(
    ("lock", "key"), [("conda", "packages"), ("images", "images"), ("downloads", "downloads")]
)
def test_a_lock_has_the_structure_that_it_had(lock, key):
    files = HERE / f"lock-{lock}-v1.yaml", DATA / "cluster" / "locks" / f"{lock}.yaml"
    sample, today = (read_versioned(file, 1, [key]).body[key] for file in files)
    assert structure(sample) == structure(today)


def test_a_version_1_clock(place, home):
    place("clock-v1.json", "home/labs/local/clock.json")
    clock = LocalClock(LabFiles(home / "labs/local"))
    assert time.time() + 3600 <= clock.now() <= time.time() + 3600
