"""A lab's schedulers are set up as their own charts set them up, but for stated differences."""

import pytest
import yaml

from driver import job, write_scenario
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.components.volcano.scheduler import VOLCANO
from gpulab.labs.options import LabOptions, describe
from gpulab.targets.local.programs import host_chart

pytestmark = pytest.mark.thorough

QUEUE = """
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: any}
    ---
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: serving}
    spec:
      namespaceSelector: {}
      resourceGroups:
        - coveredResources: [nvidia.com/gpu]
          flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: %d}]}]
    ---
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: serving}
    spec: {clusterQueue: serving}
"""


def from_chart(component, file):
    chart = host_chart(describe(LabOptions()), component).ensure()
    return yaml.safe_load((chart / file).read_text())


def kueue_configuration(values):
    return yaml.safe_load(values["managerConfig"]["controllerManagerConfigYaml"])


def test_kueue_has_its_charts_integrations_and_other_settings():
    theirs = kueue_configuration(from_chart(KUEUE, "values.yaml"))
    ours = kueue_configuration(KUEUE.values(describe(LabOptions())))
    assert ours["integrations"] == theirs["integrations"]

    del ours["managedJobsNamespaceSelector"]
    assert list(ours.pop("resources")) == ["deviceClassMappings"]
    theirs["leaderElection"]["leaderElect"] = False
    assert ours == theirs


def test_volcano_differs_from_its_chart_only_as_the_docs_say():
    theirs = from_chart(VOLCANO, "config/volcano-scheduler.conf")
    ours = yaml.safe_load(VOLCANO.file_values()["custom"]["scheduler_config_override"])

    def without(configuration, *names):
        actions = [each for each in configuration["actions"].split(", ") if each not in names]
        tiers = [
            [plugin for plugin in tier["plugins"] if plugin["name"] not in names]
            for tier in configuration["tiers"]
        ]
        return configuration | {"actions": actions, "tiers": tiers}

    added, removed = ("reclaim", "capacity", "network-topology-aware"), ("proportion", "overcommit")
    assert without(ours, *added) == without(theirs, *removed)


def stateful_set(policy):
    """Two replicas of 8 GPUs."""
    app = {"app": "chat"}
    pod = job("", restartPolicy="Always")["spec"]["template"]["spec"]
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "chat", "labels": {"kueue.x-k8s.io/queue-name": "serving"}},
        "spec": {
            "replicas": 2,
            "podManagementPolicy": policy,
            "selector": {"matchLabels": app},
            "template": {"metadata": {"labels": app}, "spec": pod},
        },
    }


# With OrderedReady, the second pod is made only once the first runs.
@pytest.mark.parametrize("policy", ["Parallel", "OrderedReady"])
def test_a_stateful_set_waits_until_its_quota_holds_every_replica(gpulab, tmp_path, policy):
    body = """
        lab.apply("small.yaml")
        chat = lab.submit("chat.yaml")
        lab.expect(chat, running=0, pending=2, pods=0, because="quota")
        lab.apply("large.yaml")
        lab.expect(chat, running=2, pending=0, pods=2)
    """
    manifests = {"small": QUEUE % 8, "large": QUEUE % 16, "chat": stateful_set(policy)}
    gpulab("run", write_scenario(tmp_path / "serving", body, 'needs=["kueue"]', **manifests))
