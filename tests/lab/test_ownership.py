"""On someone else's cluster, gpulab changes and deletes only what is its own.

The component is Grove, from a stand-in chart whose pod is simulated. The cluster's admin uses the
real kubectl and Helm.
"""

import json
import os
import re
import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from bundled_chart import bundle, crd, write
from gpulab.artifacts import conda
from gpulab.components.grove.install import GROVE
from gpulab.components.grove.status import POD_CLIQUE_SET
from gpulab.kube.deletion import delete_and_wait
from gpulab.kube.objects import CONFIG_MAP, CRD, NAMESPACE, Kind, Ref, name
from gpulab.labs import lifecycle
from gpulab.labs.options import LabOptions, describe, fresh_request
from gpulab.provision import charts, crds, releases
from gpulab.support.errors import InputError, LabError
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

SPACE = Ref(NAMESPACE, GROVE.namespace)
TEMPLATED = Ref(CRD, "templated.example.com")
FEATURE = Kind("nfd.k8s-sigs.io/v1", "NodeFeature")
#: Of the stand-in chart, by their plurals.
ENABLED = {"podcliquesets", "nodefeatures", "templated", "folderon", "archiveon", "undeclared"}


def stand_in(chart):
    group, version = POD_CLIQUE_SET.api_version.split("/")
    sets = crd("podcliquesets", group, POD_CLIQUE_SET.name, version, "Namespaced")
    schema = sets["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    # The schema defaults what Grove's webhook would, which is all that its probe asks.
    template = schema | {"properties": {"terminationDelay": {"type": "string", "default": "4h"}}}
    schema["properties"] = {"spec": schema | {"properties": {"template": template}}}
    app = {"app": "grove"}
    pod = {"metadata": {"labels": app}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment"}
    deployment["metadata"] = {"name": GROVE.deployments[0]}
    deployment["spec"] = {"selector": {"matchLabels": app}, "template": pod}
    files = {
        "crds/sets.yaml": sets,
        "crds/features.yaml": crd("nodefeatures", FEATURE.group, FEATURE.name, scope="Namespaced"),
        "templates/crd.yaml": crd("templated"),
        "templates/operator.yaml": deployment,
    }
    write(chart, files)
    return bundle(chart, GROVE.chart.name)


class Cluster:
    """The host lab's cluster, with a guest lab on it and an admin."""

    def __init__(self, host, folder):
        self.kube, self.folder, self.lab = host.kube, folder, describe(LabOptions("local", "none"))
        self.kubeconfig = host.folder / "kubeconfig"
        self.chart = stand_in(folder / "charts" / charts.file_name(self.lab, GROVE))
        data = {"target": "existing", "components": ["grove"], "chart_source": "charts"}
        data |= {"kubeconfig": str(self.kubeconfig), "context": f"gpulab-{host.name}"}
        (folder / "guest.py").write_text(f'lab = [("@local", {data})]')
        self._before = set(map(name, self.kube.items(CRD, metadata_only=True)))

    def _request(self, **options):
        inventory = str(self.folder / "guest.py")
        return fresh_request(LabOptions(inventory, "guest", approve=lambda _: True, **options))

    def up(self, **options):
        return lifecycle.up(self._request(**options), (), lambda _: None)

    def upgrade(self):
        """`up` with a chart that differs, and so with an upgrade if the release is gpulab's."""
        (self.chart / "README.md").write_text(datetime.now(UTC).isoformat())
        return self.up()

    def down(self):
        assert lifecycle.down(self._request().spec, lambda _: True)

    def _run(self, package, program, *arguments, stdin=None):
        command = [package.entry(self.lab).ensure_program(program), *arguments]
        env = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder), "PATH": os.defpath}
        done = subprocess.run(command, env=env, input=stdin, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def helm(self, *arguments, namespace=GROVE.namespace):
        return self._run(conda.HELM, "helm", *arguments, "--namespace", namespace)

    def kubectl(self, *arguments, obj=None):
        self._run(conda.KUBECTL, "kubectl", *arguments, stdin=obj and json.dumps(obj))

    def create(self, obj):
        self.kubectl("create", "--filename=-", obj=obj)
        if obj["kind"] == CRD.name:
            self.kubectl("wait", "--for=condition=Established", "crd", name(obj))

    def crds(self):
        """Those that came since the test began, by their plurals: the UID and generation."""
        return {
            name(found).partition(".")[0]: (
                found["metadata"]["uid"],
                found["metadata"]["generation"],
            )
            for found in self.kube.items(CRD, metadata_only=True)
            if name(found) not in self._before
        }

    def revision(self):
        return releases.latest_revision(self.kube, GROVE)

    def as_release_0_1_0_left_it(self, *also_applied):
        """With no marks, and with CRDs that it applied by force and listed as the component's."""
        self.kube.patch(self.revision().secret, {"metadata": {"labels": {releases._MARK: None}}})
        applied = [
            self.kube.apply(c) for c in (*crds.read_from_chart(self.chart, {}), *also_applied)
        ]
        state = releases.read_state(self.kube, GROVE)
        rows = [Ref.of(found).row() for found in applied] + state.objects
        releases.write_state(self.kube, GROVE, replace(state, objects=rows))
        written = datetime.now(UTC).replace(microsecond=0)  # Kubernetes keeps whole seconds
        wait_for("a later time", lambda: (datetime.now(UTC) - written).seconds < 1 and "no", 5)

    def restore(self):
        added = self.kube.items(CRD, metadata_only=True)
        refs = [Ref.of(found) for found in added if name(found) not in self._before]
        refs += [SPACE, Ref(NAMESPACE, "elsewhere")]
        delete_and_wait(self.kube, refs, "clean-up")


@pytest.fixture
def cluster(gpulab, tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_HOME", str(tmp_path / "home"))
    yield (cluster := Cluster(gpulab, tmp_path))
    cluster.restore()


def thing(kind, namespace=None):
    metadata = {"name": "node-1"} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def test_only_its_own_crds_are_applied_upgraded_and_deleted(cluster):
    rendered = cluster.helm("template", cluster.chart, "--include-crds")
    assert set(re.findall(r'"plural": "(\w+)"', rendered)) == ENABLED
    # One of an enabled subchart, the same as the chart's; one that differs; and a disabled one's.
    for theirs in (crd("folderon"), crd("archiveon", version="v2"), crd("folderoff", version="v2")):
        cluster.create(theirs)
    cluster.create(thing(Kind("example.com/v1", "Folderon")))
    before = cluster.crds()
    cluster.up()
    assert cluster.crds().keys() == ENABLED | {"folderoff"}
    assert cluster.up() == []

    # The admin upgrades one that gpulab made, and so takes it over.
    edited = crd("undeclared")
    edited["spec"]["versions"][0]["deprecated"] = True
    cluster.kubectl("apply", "--filename=-", obj=edited)
    before["undeclared"] = cluster.crds()["undeclared"]
    newer = crd("nodefeatures", FEATURE.group, FEATURE.name, scope="Namespaced")
    newer["spec"]["versions"][0]["subresources"] = {"status": {}}
    write(cluster.chart, {"crds/features.yaml": newer})
    cluster.up()
    assert cluster.crds()["nodefeatures"][1] == 2

    # Feature discovery writes these in its own namespace. One elsewhere is someone else's.
    cluster.create(thing(FEATURE, GROVE.namespace))
    cluster.create(elsewhere := thing(FEATURE, "default"))
    with pytest.raises(InputError, match=f"would delete {Ref.of(elsewhere)}"):
        cluster.down()
    cluster.kube.delete(Ref.of(elsewhere))
    cluster.down()
    assert cluster.crds() == before
    assert cluster.kube.get(SPACE) is None


@pytest.mark.parametrize("upgraded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_crds_that_an_earlier_release_listed_wrongly_stay(cluster, upgraded):
    cluster.create(crd("folderon"))
    cluster.create(crd("folderoff", version="v2"))
    cluster.up()
    anothers = crd("others", "scheduling.volcano.sh")
    cluster.as_release_0_1_0_left_it(crd("folderoff", version="v2"), anothers)
    before = {key: cluster.crds()[key] for key in ("folderon", "folderoff", "others")}
    assert cluster.up() == []
    if upgraded:
        assert any("Install grove" in change for change in cluster.upgrade())
    cluster.down()
    assert cluster.crds() == before


class Killed(BaseException):
    pass


def killed_at(step, cluster):
    def die(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(releases, step, die)
        cluster.up()


@pytest.mark.slow
@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        pytest.param("write_state", id="before anything"),
        pytest.param("mark_after", id="after the CRDs"),
        pytest.param("generations", id="after Helm"),
    ],
)
def test_a_killed_install_is_finished_or_removed(cluster, step, resumed):
    cluster.create(crd("folderon"))
    before = cluster.crds()
    killed_at(step, cluster)
    if resumed:
        cluster.up()
        assert cluster.crds().keys() == ENABLED
    cluster.down()
    assert cluster.crds() == before
    assert cluster.kube.get(SPACE) is None


@pytest.mark.slow
def test_someones_crd_in_the_charts_templates_stops_the_install(cluster):
    cluster.create(crd("templated", version="v2"))
    before = cluster.crds()
    with pytest.raises(LabError, match=r"templated\.example\.com.*exists"):
        cluster.up()
    cluster.down()
    assert cluster.crds() == before


@pytest.mark.slow
def test_an_object_that_someone_replaced_stops_an_upgrade_and_down(cluster):
    cluster.up()
    delete_and_wait(cluster.kube, [TEMPLATED], "the chart's CRD to go")
    cluster.create(crd("templated", version="v2"))
    before = cluster.crds()
    for command in (cluster.upgrade, cluster.down):
        with pytest.raises(InputError, match=r"someone else has replaced .* templated\.example"):
            command()
    cluster.kube.delete(releases.state_ref(GROVE))
    cluster.down()
    assert (cluster.crds(), cluster.revision().number) == (before, 1)


@pytest.mark.slow
def test_someones_release_of_that_name_is_not_installed_over(cluster):
    write(other := cluster.folder / "other", {"Chart.yaml": {"name": "other", "version": "1.0.0"}})
    cluster.helm("install", "grove", other, "--create-namespace")
    with pytest.raises(LabError, match="a release of grove that is not this lab's"):
        cluster.up()
    assert (cluster.crds(), cluster.revision().number) == ({}, 1)


def upgrade(cluster):
    cluster.helm("upgrade", "grove", cluster.chart)


def roll_back(cluster):
    cluster.upgrade()
    cluster.helm("rollback", "grove", "1")


def reinstall(cluster, namespace=GROVE.namespace):
    cluster.helm("uninstall", "grove")
    delete_and_wait(cluster.kube, [TEMPLATED], "the chart's CRD to go")
    cluster.helm("install", "grove", cluster.chart, "--create-namespace", namespace=namespace)


def move(cluster):
    reinstall(cluster, "elsewhere")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("take_over", "start"),
    [
        (upgrade, "installed"),
        (reinstall, "installed"),
        slow(roll_back, "installed"),
        slow(move, "installed"),
        slow(upgrade, "by 0.1.0"),
        slow(reinstall, "by 0.1.0"),
        slow(upgrade, "killed"),
    ],
)
def test_a_release_that_the_admin_took_over_is_used_and_left(cluster, take_over, start):
    if start == "killed":
        killed_at("generations", cluster)
    else:
        cluster.up()
    if start == "by 0.1.0":
        cluster.as_release_0_1_0_left_it()
    take_over(cluster)
    home = "elsewhere" if take_over is move else GROVE.namespace
    cluster.kubectl("rollout", "status", "deployment", "--namespace", home)
    before = cluster.revision(), cluster.crds(), cluster.helm("history", "grove", namespace=home)
    assert cluster.upgrade() == []
    cluster.down()
    after = cluster.revision(), cluster.crds(), cluster.helm("history", "grove", namespace=home)
    assert after == before
    assert cluster.kube.get(Ref(NAMESPACE, home))["status"]["phase"] == "Active"
    assert cluster.kube.get(releases.state_ref(GROVE)) is None


@pytest.mark.slow
def test_a_namespace_that_holds_something_of_theirs_stays(cluster, capsys):
    cluster.up()
    cluster.create(theirs := thing(CONFIG_MAP, GROVE.namespace))
    cluster.down()
    assert (cluster.crds(), cluster.revision()) == ({}, None)
    assert cluster.kube.get(SPACE)["status"]["phase"] == "Active"
    assert f"which holds {Ref.of(theirs)}" in capsys.readouterr().err


@pytest.mark.slow
def test_a_namespace_that_they_made_again_stays(cluster):
    cluster.up()
    cluster.kubectl("delete", "namespace", GROVE.namespace)
    cluster.kubectl("create", "namespace", GROVE.namespace)
    cluster.down()
    assert cluster.kube.get(SPACE)["status"]["phase"] == "Active"
