"""All that a capture drops is named, unless it is known not to bear on scheduling."""

import json

import pytest

from gpulab.capture.allow_list import CAPTURABLE, KEPT_FIELDS, pruned
from gpulab.capture.anonymization import anonymized
from gpulab.capture.images import image_digest
from gpulab.capture.model import UNKNOWN
from gpulab.documents import dig
from gpulab.kube.objects import NAMESPACE, NODE, Kind, annotations_of, labels, pod_specs, uid
from gpulab.observe.creation import NODE_SELECTOR

MARKER = "hunter2"


def bearing(capture):
    return [each.what for each in capture.left_out if each.bears_on_scheduling]


def first(objects, kind):
    return next(obj for obj in objects if obj["kind"] == kind)


def made(api_version, kind, called, namespace=None, **body):
    metadata = {"name": called, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def test_what_real_controllers_write_is_all_known(any_recording, captured):
    assert [each for each in captured(any_recording).left_out if each.why == UNKNOWN] == []


def test_an_owner_that_was_not_read_has_no_unknown_field(recorded, captured):
    capture = captured([obj for obj in recorded("kueue-preemption") if obj["kind"] != "Job"])
    assert [each for each in capture.left_out if each.why == UNKNOWN] == []


def mappings(value, path=()):
    """Each mapping whose keys are an API's fields."""
    if isinstance(value, list):
        for item in value:
            yield from mappings(item, path)
    elif isinstance(value, dict):
        yield path, value
        for key, item in value.items():
            yield from mappings(item, (*path, key))


def test_a_new_field_at_any_depth_of_a_spec_is_kept_or_named(any_recording, captured):
    kept = {
        (Kind.of(obj), path)
        for obj in captured(any_recording).everything()
        for path, _ in mappings(obj.get("spec"), ("spec",))
    }
    free = {"labels", "annotations", "matchLabels", "nodeSelector", "nodeLabels", "minTaskMember"}
    free |= {"requests", "limits", "minResources", "capability", "deserved", "resource", "overhead"}
    wanted = set()
    for obj in (obj for obj in any_recording if Kind.of(obj) in KEPT_FIELDS):
        for path, mapping in list(mappings(obj.get("spec"), ("spec",))):
            if (Kind.of(obj), path) in kept and path[-1] not in free:
                mapping["acmeField"] = MARKER
                wanted.add(f"{'.'.join(path)}.acmeField of a {Kind.of(obj)}")
    capture = captured(any_recording)
    assert wanted <= {what.rpartition(" (")[0] for what in bearing(capture)}
    assert MARKER not in repr(capture)
    assert "acme" not in repr(anonymized(capture))


@pytest.mark.parametrize(
    ("kind", "key", "bears"),
    [
        ("Job", "kueue.x-k8s.io/acme-delay", True),
        ("Pod", "kai.scheduler/acme-delay", True),
        ("Pod", "gpu-acme", True),
        ("Pod", "scheduling.k8s.io/acme", True),
        ("Node", "volcano.sh/node-acme-register", True),
        ("Pod", "acme.io/contact", False),
    ],
)
def test_a_dropped_annotation_is_named(kind, key, bears, recorded, captured):
    objects = recorded("kueue-partial-admission")
    first(objects, kind)["metadata"].setdefault("annotations", {})[key] = MARKER
    capture = captured(objects)
    (entry,) = (each for each in capture.left_out if key in each.what + each.why)
    assert entry.bears_on_scheduling is bears
    assert MARKER not in repr(capture)
    hidden = anonymized(capture)
    assert "acme" not in repr(hidden)
    assert len(bearing(hidden)) == len(bearing(capture))


def deployed(image, *args):
    container = {"name": "main", "image": image, "args": list(args)}
    template = {"spec": {"containers": [container]}}
    return made("apps/v1", "Deployment", "theirs", "platform", spec={"template": template})


def test_a_flag_is_applied_or_named(recorded, captured):
    flags = ["--node-selector=pool:a", "--acme", MARKER, "--token", f"-{MARKER}", "-v=3"]
    flags += ["--scheduler-name=a", "--scheduler-name=b", "--default-queue=mine"]
    flags += ["--priority-class=true", "--scheduler-sharding-mode=hard", "--leader-elect=false"]
    capture = captured([*recorded("volcano-queue-capacity"), deployed("vc-scheduler:v1", *flags)])
    named = {what.partition(",")[0] for what in bearing(capture) if "in the flags" in what}
    assert named == {
        *("--node-selector", "--acme", "--token", "an argument"),
        *("--scheduler-name", "--default-queue"),
    }
    assert MARKER not in repr(capture)
    values = CAPTURABLE["volcano"].values_for_copy(None, capture.schedulers[0].flags)
    assert values["custom"]["scheduler_sharding_mode"] == "hard"


def settings_named(capture):
    return {what.partition(",")[0] for what in bearing(capture) if ", in the config" in what}


def test_kueues_unknown_settings_are_named(recorded, captured):
    mappings = [{"name": "example.com/gpu", "deviceClassNames": ["gpu.nvidia.com"]}]
    file = {"health": {"port": 1}, "resources": {"deviceClassMappings": mappings}, "acme": MARKER}
    data = {"config": json.dumps(file)}
    config = made("v1", "ConfigMap", "kueue-manager-config", "kueue-system", data=data)
    capture = captured([*recorded("kueue-preemption"), config])
    assert settings_named(capture) == {"acme"}
    assert capture.schedulers[0].configuration == {"resources": {"deviceClassMappings": mappings}}


def test_kais_settings_are_applied_or_named_unless_at_their_defaults(recorded, captured):
    spec = {
        "global": {"acmeMode": "Fast", "replicaCount": 2},
        "admission": {"gpuFractionRuntimeClassName": "nvidia", "service": {"enabled": False}},
        "binder": {"resourceReservation": {"appLabel": "holder", "runtimeClassName": "other"}},
    }
    config = made("kai.scheduler/v1", "Config", "kai-config", spec=spec)
    capture = captured([*recorded("kai-priority-preemption"), config])
    assert settings_named(capture) == {
        "global.acmeMode",
        "admission.service.enabled",
        "binder.resourceReservation.runtimeClassName",
    }
    values = CAPTURABLE["kai"].values_for_copy(capture.schedulers[0].configuration, {})
    assert values == {"global": {"resourceReservation": {"appLabel": "holder"}}}


@pytest.mark.parametrize("hide", [lambda capture: capture, anonymized])
def test_kai_would_know_its_reservations_and_could_bind_its_fractions(hide, recorded, captured):
    capture = hide(captured(recorded("mixed-devices")))
    assert {labels(pod)["app"] for pod in capture.other_pods} == {"kai-resource-reservation"}

    def with_config_map(objects):
        return {uid(obj) for obj in objects if "runai/shared-gpu-configmap" in annotations_of(obj)}

    assert (
        with_config_map(capture.everything()) == with_config_map(recorded("mixed-devices")) != set()
    )


def test_a_dump_that_lacks_the_claims_of_a_job_with_no_pods_says_so(recorded, captured):
    volume = {"name": "a", "persistentVolumeClaim": {"claimName": "a"}}
    pod = {"containers": [{"name": "a"}], "volumes": [volume], "resourceClaims": [{"name": "a"}]}
    job = made("batch/v1", "Job", "held", "a", spec={"suspend": True, "template": {"spec": pod}})
    assert set(bearing(captured([first(recorded("mixed-devices"), "Node"), job]))) >= {
        "every PersistentVolumeClaim",
        "every ResourceClaimTemplate.resource.k8s.io",
        "every ResourceSlice.resource.k8s.io",
    }


def test_a_dump_with_devices_and_no_class_says_so(recorded, captured):
    objects = [o for o in recorded("mixed-devices") if o["kind"] in ("Node", "ResourceSlice")]
    assert "every DeviceClass.resource.k8s.io" in bearing(captured(objects))


def test_an_unread_kind_of_quota_is_named(recorded, captured):
    quota = made("quota.openshift.io/v1", "ClusterResourceQuota", "a")
    capture = captured([*recorded("kueue-preemption"), quota])
    assert "every ClusterResourceQuota, in quota.openshift.io" in bearing(capture)


def test_a_namespaces_default_selector_still_selects_its_nodes(recorded, captured):
    node, space = first(recorded("kueue-preemption"), "Node"), made("v1", "Namespace", "acme")
    node["metadata"]["labels"] |= {"acme.io/hall": "acme-east", "acme": "true"}
    space["metadata"]["annotations"] = {NODE_SELECTOR: "acme.io/hall=acme-east, acme = true"}
    hidden = anonymized(captured([node, space]))
    pairs = annotations_of(hidden.all(NAMESPACE)[0])[NODE_SELECTOR].split(",")
    selector = dict(pair.split("=") for pair in pairs)
    assert len(selector) == 2
    assert selector.items() < labels(hidden.all(NODE)[0]).items()
    assert "acme" not in repr(hidden)


def images(objects):
    return {each["image"] for spec in pod_specs(list(objects)) for each in spec["containers"]}


def test_an_image_is_a_digest_that_a_manifest_can_be_compared_with(recorded, captured):
    objects = recorded("kueue-partial-admission")
    (image,) = images(objects)
    capture = captured(objects)
    manifest = pruned([first(objects, "Job")])
    assert images(capture.everything()) == images(manifest) == {image_digest(image)}
    assert images(anonymized(capture).everything()) == {"anonymous:1"}
    for spec in pod_specs(objects):
        spec["containers"][0] |= {"command": ["other"], "env": [{"name": "A", "value": "b"}]}
    assert captured(objects) == capture


def test_a_dumps_time_is_the_newest_at_which_anything_happened(recorded, captured):
    objects = recorded("kueue-partial-admission")
    lease = made("coordination.k8s.io/v1", "Lease", "a", "a")
    lease["spec"] = {"renewTime": "2027-03-01T12:00:00.5+02:00"}
    later = "2030-01-01T00:00:00Z"
    lease["metadata"] |= {"deletionTimestamp": later, "annotations": {"time": later}}
    capture = captured([*objects, lease])
    assert capture.time == "2027-03-01T10:00:00Z"
    assert captured(objects).time >= max(dig(o, "metadata", "creationTimestamp") for o in objects)
