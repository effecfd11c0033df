"""With other names, a capture says the same."""

import random
import re
from dataclasses import replace

import pytest

from gpulab.capture.anonymization import anonymized, replacements
from gpulab.capture.folder import read_capture, write_capture
from gpulab.capture.model import CapturedScheduler
from gpulab.components.kai.api import VENDOR_NAMES
from gpulab.components.registry import system_namespaces
from gpulab.documents import dig
from gpulab.hardware.shape import CONTROL_PLANE
from gpulab.kube.objects import NODE, Kind, labels, name, owners

#: The names in the recordings that Kubernetes or a scheduler gives a meaning.
RESERVED = {
    *("default", "kube-system", "kube-public", "kube-node-lease", "nvidia"),
    *("system-cluster-critical", "system-node-critical", "root", "kai-resource-reservation"),
    "gpu.nvidia.com",
    *VENDOR_NAMES.priority_classes,
    *system_namespaces(),
}


def values(found):
    if isinstance(found, str):
        yield found
    elif isinstance(found, dict | list):
        for item in found.values() if isinstance(found, dict) else found:
            yield from values(item)


def test_no_name_survives(any_recording, captured, tmp_path):
    capture = captured(any_recording)
    names = {name(obj) for obj in capture.everything()} - RESERVED
    write_capture(anonymized(capture), tmp_path / "out")
    hidden = read_capture(tmp_path / "out")
    assert hidden.anonymized
    texts = {*values(list(hidden.everything())), *(path.stem for path in tmp_path.glob("out/w*/*"))}
    texts |= {text for w in hidden.workloads for text in (w.name, w.namespace, w.queue or "")}
    texts.remove(CONTROL_PLANE)  # a taint, and not the node of that name
    kept = re.compile(rf"(^|[-/])({'|'.join(map(re.escape, names))})($|-)")
    assert list(filter(kept.search, texts)) == []


def test_workloads_keep_their_order_their_nodes_and_their_references(any_recording, captured):
    def said(capture):
        nodes = [name(node) for node in capture.all(NODE)]
        assert nodes == [labels(node)["kubernetes.io/hostname"] for node in capture.all(NODE)]
        for workload in capture.workloads:
            names = {obj["metadata"]["uid"]: name(obj) for obj in workload.objects}
            yield (
                list(names),
                [names.get(o["uid"]) == o["name"] for obj in workload.objects for o in owners(obj)],
                [
                    nodes.index(p["spec"]["nodeName"])
                    for p in workload.pods
                    if "nodeName" in p["spec"]
                ],
            )

    capture = captured(any_recording)
    assert list(said(anonymized(capture))) == list(said(capture))


def test_volcanos_controller_would_find_its_pods_and_groups(recorded, captured):
    for workload in anonymized(captured(recorded("volcano-network-topology"))).workloads:
        (job,), (group,) = workload.owners, workload.records
        (task,) = job["spec"]["tasks"]
        pods = [f"{name(job)}-{task['name']}-{n}" for n in range(task["replicas"])]
        assert list(map(name, workload.pods)) == pods
        assert name(group) == f"{name(job)}-{job['metadata']['uid']}"


@pytest.mark.parametrize("seed", range(20))
def test_new_names_sort_as_the_old_ones_among_reserved_names(seed):
    chance = random.Random(seed)
    reserved = ["build", "build-preemptible", "default", "kai-scheduler", "kube-system", "root"]
    starts = ["", "", *reserved, *(f"{each}-" for each in reserved)]
    made = (chance.choice(starts) + "".join(chance.choices("abkpz", k=3)) for _ in range(60))
    names = sorted({*made, *reserved})
    new = replacements(names, reserved)
    renamed = [new.get(old, old) for old in names]
    assert renamed == sorted(set(renamed))
    assert not set(new.values()) & set(names)


def test_private_keys_resources_and_kinds_are_replaced_alike_everywhere(recorded, captured):
    objects = [obj for obj in recorded("kueue-partial-admission") if obj["kind"] != "Job"]
    for obj in objects:
        for owner in owners(obj):
            owner.update(apiVersion="ml.acme.io/v1", kind="AcmeRun")
        if obj["kind"] == "Node":
            obj["metadata"]["labels"] |= {"acme.io/hall": "acme-east", "acme.io/links": "4"}
            obj["spec"]["taints"] = [{"key": "acme", "value": "acme-ml", "effect": "NoSchedule"}]
            obj["status"]["allocatable"]["acme.io/fpga"] = "2"
        if obj["kind"] == "Pod":
            more = {"key": "acme.io/links", "operator": "Gt", "values": ["2"]}
            term = {"preference": {"matchExpressions": [more]}, "weight": 1}
            preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [term]}
            obj["spec"]["affinity"] = {"nodeAffinity": preferred}
            obj["spec"]["nodeSelector"] = {"acme.io/hall": "acme-east"}
            obj["spec"]["tolerations"] = [{"key": "acme", "value": "acme-ml"}]
            obj["spec"]["containers"][0]["resources"] = {"limits": {"acme.io/fpga": "1"}}
    hidden = anonymized(captured(objects))
    assert "acme" not in repr(hidden).lower()
    node, pod = hidden.all(NODE)[0], hidden.workloads[0].pods[0]["spec"]
    assert pod["nodeSelector"].items() < labels(node).items()
    assert pod["tolerations"][0].items() < node["spec"]["taints"][0].items()
    assert pod["containers"][0]["resources"]["limits"].keys() < node["status"]["allocatable"].keys()
    (((term,),),) = (each.values() for each in pod["affinity"].values())
    (more,) = term["preference"]["matchExpressions"]
    assert (more["values"], labels(node)[more["key"]]) == (["2"], "4")


def test_a_pattern_of_names_becomes_the_names_that_it_matched(recorded, captured):
    kind = Kind("topology.volcano.sh/v1alpha1", "HyperNode")
    member = {"type": "Node", "selector": {"regexMatch": {"pattern": "^node-[12]$"}}}
    head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "rack"}}
    rack = head | {"spec": {"tier": 1, "members": [member]}}
    others = [obj for obj in recorded("volcano-network-topology") if Kind.of(obj) != kind]
    hidden = anonymized(captured([*others, rack]))
    named = [each["selector"] for each in hidden.all(kind)[0]["spec"]["members"]]
    assert named == [{"exactMatch": {"name": name(node)}} for node in hidden.all(NODE)[1:3]]


def test_names_under_well_known_keys_and_vendors_are_replaced(recorded, captured):
    objects = recorded("kueue-partial-admission")
    taints = [{"key": k, "value": "acme-ml"} for k in ("nvidia.com/gpu", CONTROL_PLANE)]
    own = dict.fromkeys(("rdma/acme_ib", "intel.com/sriov_acme", "nvidia.com/gpu-acme"), "1")
    devices = dict.fromkeys(("nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "amd.com/gpu"), "1")
    for obj in objects:
        if obj["kind"] == "Node":
            obj["spec"]["taints"], obj["status"]["allocatable"] = taints, own | devices
        if obj["kind"] == "Pod":
            obj["spec"]["tolerations"] = taints
            obj["spec"]["containers"][0]["resources"] = {"limits": own | devices}
    hidden = anonymized(captured(objects))
    assert "acme" not in repr(hidden)
    node, pod = hidden.all(NODE)[0], hidden.workloads[0].pods[0]["spec"]
    assert pod["tolerations"] == node["spec"]["taints"]
    assert [taint["key"] for taint in pod["tolerations"]] == ["nvidia.com/gpu", CONTROL_PLANE]
    assert pod["containers"][0]["resources"]["limits"] == node["status"]["allocatable"]
    assert devices.items() < node["status"]["allocatable"].items()


def test_a_plugins_settings_stay_though_a_label_is_called_the_same(recorded, captured):
    capture = captured(recorded("volcano-queue-capacity"))
    capture.all(NODE)[0]["metadata"]["labels"] |= {"type": "10", "acme-hall": "spread"}
    fit = {"resources": {"nvidia.com/gpu": {"type": "spread", "weight": "10"}}}
    plugin = {"name": "fit", "arguments": fit | {"label": "acme-hall"}}
    volcano = CapturedScheduler("volcano", configuration={"tiers": [{"plugins": [plugin]}]})
    hidden = anonymized(replace(capture, schedulers=(volcano,)))
    arguments = hidden.schedulers[0].configuration["tiers"][0]["plugins"][0]["arguments"]
    assert arguments.pop("label") in labels(hidden.all(NODE)[0]).keys() - {"acme-hall"}
    assert arguments == fit


@pytest.mark.parametrize("prefix", ["acme", "acme.io", "acme.io/", "acme.io/fp"])
def test_kueue_excludes_the_same_resources(prefix, recorded, captured):
    capture = captured(recorded("kueue-partial-admission"))
    capture.all(NODE)[0]["status"]["allocatable"] = {"acme.io/fpga": "1", "other.io/nic": "2"}
    configuration = {"resources": {"excludeResourcePrefixes": [prefix]}}
    kueue = CapturedScheduler("kueue", configuration=configuration)
    hidden = anonymized(replace(capture, schedulers=(kueue,)))
    prefixes = tuple(hidden.schedulers[0].configuration["resources"]["excludeResourcePrefixes"])
    amounts = hidden.all(NODE)[0]["status"]["allocatable"]
    assert [amount for key, amount in amounts.items() if key.startswith(prefixes)] == ["1"]
    assert "acme" not in repr(hidden)


@pytest.mark.parametrize("fixed", ["main", "leader", "worker"])
def test_the_pod_sets_that_kueue_names_keep_their_names(fixed, recorded, captured):
    capture = captured(recorded("kueue-partial-admission"))
    capture.workloads[0].records[0]["spec"]["podSets"][0]["name"] = fixed
    assert anonymized(capture).workloads[0].records[0]["spec"]["podSets"][0]["name"] == fixed


def test_no_word_of_a_real_controller_is_taken_for_a_name(any_recording, captured):
    capture = captured(any_recording)
    hidden = anonymized(capture)
    assert not [each for each in hidden.left_out if "may be names" in each.why]

    def conditions(found):
        return [dig(obj, "status", "conditions") for w in found.workloads for obj in w.objects]

    assert conditions(hidden) == conditions(capture)


def with_suffix(found, key=None):
    """Every text, but for what says which object this is, with a site's name added."""
    if isinstance(found, dict):
        return {k: with_suffix(item, k) for k, item in found.items()}
    if isinstance(found, list):
        return [with_suffix(item) for item in found]
    is_amount = isinstance(found, str) and found[:1].isdigit()
    stays = key in ("apiVersion", "kind", "uid") or not isinstance(found, str) or is_amount
    return found if stays else f"{found}Acme"


def test_a_name_in_any_text_at_all_is_replaced(any_recording, captured):
    capture = captured(any_recording)
    workloads = (
        replace(
            w, **{k: tuple(with_suffix(list(getattr(w, k)))) for k in ("pods", "owners", "records")}
        )
        for w in capture.workloads
    )
    objects = tuple(map(with_suffix, capture.objects))
    hidden = anonymized(replace(capture, objects=objects, workloads=tuple(workloads)))
    assert not re.findall(r"\S*Acme", repr(hidden))
    assert any("may be names" in each.why for each in hidden.left_out)


@pytest.mark.parametrize(
    ("resource", "form"),
    [
        (
            "acme.deviceclass.resource.k8s.io/devices",
            r"\w+\.deviceclass\.resource\.k8s\.io/devices",
        ),
        ("requests.deviceclass.resource.kubernetes.io/acme", r"requests\.deviceclass\..*\.io/\w+"),
        ("acme.storageclass.storage.k8s.io/requests.storage", r"\w+\.storageclass\..*\.storage"),
        ("kubernetes.io/acme", r"kubernetes\.io/\w+"),
        ("volcano.sh/acme", r"volcano\.sh/\w+"),
        ("acme.k8s.io/slots", r"\w+\.example/\w+"),
        ("acme.nvidia.com/gpu", r"\w+\.example/\w+"),
        ("count/acmes", r"count/\w+"),
        ("hugepages-acme", r"\w+\.example"),
        ("count/pods", "count/pods"),
        ("volcano.sh/vgpu-memory", r"volcano\.sh/vgpu-memory"),
    ],
)
def test_a_name_inside_a_resource_is_replaced(resource, form, recorded, captured):
    capture = captured(recorded("kueue-partial-admission"))
    capture.all(NODE)[0]["status"]["allocatable"] = {resource: "1"}
    (renamed,) = anonymized(capture).all(NODE)[0]["status"]["allocatable"]
    assert "acme" not in renamed
    assert re.fullmatch(form, renamed)


def test_a_revocable_zone_has_one_new_name_on_its_nodes_and_in_its_plugin(recorded, captured):
    capture = captured(recorded("volcano-queue-capacity"))
    labels(capture.all(NODE)[0])["volcano.sh/revocable-zone"] = "acme"
    plugin = {"name": "tdm", "arguments": {"tdm.revocable-zone.acme": "1:00-4:00"}}
    volcano = CapturedScheduler("volcano", configuration={"tiers": [{"plugins": [plugin]}]})
    hidden = anonymized(replace(capture, schedulers=(volcano,)))
    zone = labels(hidden.all(NODE)[0])["volcano.sh/revocable-zone"]
    (renamed,) = hidden.schedulers[0].configuration["tiers"][0]["plugins"]
    assert renamed == {"name": "tdm", "arguments": {f"tdm.revocable-zone.{zone}": "1:00-4:00"}}
    assert zone != "acme"
