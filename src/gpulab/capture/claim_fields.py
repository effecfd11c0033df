"""What a capture keeps of volumes, of DRA devices, and of the claims on both."""

from gpulab.components.capture import Keys
from gpulab.documents import Obj
from gpulab.kube.fields import (
    AMOUNTS,
    CLAIM_SPEC,
    NODE_SELECTOR_TERMS,
    QUANTITY,
    TEMPLATE_METADATA,
    Each,
    Role,
    names,
    numbers,
    plain,
)
from gpulab.kube.objects import Kind
from gpulab.observe.claims import CLAIM, CLAIM_TEMPLATE, STORAGE_CLASS, VOLUME
from gpulab.observe.unevaluated import known
from gpulab.observe.usage import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE

CSI_DRIVER = Kind(STORAGE_CLASS.api_version, "CSIDriver")
CSI_NODE = Kind(STORAGE_CLASS.api_version, "CSINode")

_PHASE = {"status": plain("phase")}
VOLUME_FIELDS: dict[Kind, Obj] = {
    CLAIM: {
        "spec": CLAIM_SPEC,
        "status": {"phase": Role.PLAIN, "capacity": AMOUNTS, "accessModes": [Role.PLAIN]},
    },
    VOLUME: _PHASE
    | {
        "spec": {
            **names("storageClassName volumeAttributesClassName"),
            "accessModes": [Role.PLAIN],
            "volumeMode": Role.PLAIN,
            "capacity": AMOUNTS,
            "claimRef": names("name namespace") | {"uid": Role.UID},
            "csi": names("driver"),
            "nodeAffinity": {"required": NODE_SELECTOR_TERMS},
        }
    },
    STORAGE_CLASS: {
        **plain("volumeBindingMode allowVolumeExpansion"),
        "provisioner": Role.NAME,
        "allowedTopologies": [
            {"matchLabelExpressions": [{"key": Role.KEY, "values": [Role.VALUE]}]}
        ],
    },
    CSI_DRIVER: {"spec": plain("attachRequired storageCapacity")},
    CSI_NODE: {
        "spec": {
            "drivers": [
                {"name": Role.NAME, "topologyKeys": [Role.KEY], "allocatable": numbers("count")}
            ]
        }
    },
}

# Only the fields that are on by default in the Kubernetes of a copy. Any other is named.
_SELECTORS = [{"cel": {"expression": Role.FIXED}}]  # see `device_words`
_REQUEST = {
    **names("name deviceClassName"),
    **plain("allocationMode adminAccess"),
    **numbers("count"),
    "selectors": _SELECTORS,
}
_DEVICES = {
    "requests": [{"name": Role.NAME, "exactly": _REQUEST, "firstAvailable": [_REQUEST]}],
    "constraints": [{"requests": [Role.REQUEST], "matchAttribute": Role.ATTRIBUTE}],
}
_DEVICE = {
    "name": Role.NAME,
    "attributes": Each(
        Role.ATTRIBUTE,
        plain("int bool") | dict.fromkeys(("string", "version"), Role.ATTRIBUTE_VALUE),
    ),
    "capacity": Each(Role.ATTRIBUTE, {"value": QUANTITY}),
}
_RESULT = names("driver pool device") | {"request": Role.REQUEST, "adminAccess": Role.PLAIN}
DEVICE_FIELDS: dict[Kind, Obj] = {
    DEVICE_CLASS: {"spec": {"selectors": _SELECTORS, "extendedResourceName": Role.RESOURCE}},
    RESOURCE_SLICE: {
        "spec": {
            **names("driver nodeName"),
            "pool": names("name") | numbers("generation resourceSliceCount"),
            "allNodes": Role.PLAIN,
            "nodeSelector": NODE_SELECTOR_TERMS,
            "devices": [_DEVICE],
        }
    },
    RESOURCE_CLAIM: {
        "spec": {"devices": _DEVICES},
        "status": {
            "allocation": {"devices": {"results": [_RESULT]}, "nodeSelector": NODE_SELECTOR_TERMS},
            "reservedFor": [plain("apiGroup resource") | {"name": Role.NAME, "uid": Role.UID}],
        },
    },
    CLAIM_TEMPLATE: {"spec": {"metadata": TEMPLATE_METADATA, "spec": {"devices": _DEVICES}}},
}
CLAIM_FIELDS = VOLUME_FIELDS | DEVICE_FIELDS

KEYS = Keys(
    naming=(
        r"volume\.kubernetes\.io/selected-node|volume\.beta\.kubernetes\.io/storage-class",
        r"pv\.kubernetes\.io/migrated-to|failure-domain\.beta\.kubernetes\.io/(region|zone)",
        r"resource\.kubernetes\.io/pod-claim-name",
    ),
    settings=(
        r"pv\.kubernetes\.io/(bind-completed|bound-by-controller)",
        r"storageclass\.(beta\.)?kubernetes\.io/is-default-class",
        r"resource\.kubernetes\.io/(admin-access|delete-protection)",
    ),
)

_STATUS = known("status")
#: Where a claim's data comes from is for its provisioner alone.
IGNORED_IN_CLAIM = {"spec": known("dataSource dataSourceRef")} | known("apiVersion kind status")
_SOURCES = known(
    "csi local hostPath nfs fc iscsi cephfs rbd glusterfs flexVolume awsElasticBlockStore "
    "gcePersistentDisk azureDisk azureFile cinder vsphereVolume portworxVolume"
)
_CONFIG = {"devices": known("config")}
#: What only a driver or a kubelet reads. Handles, paths, servers and secrets are among it.
IGNORED: dict[Kind, Obj] = {
    CLAIM: IGNORED_IN_CLAIM,
    VOLUME: {"spec": _SOURCES | known("claimRef mountOptions persistentVolumeReclaimPolicy")}
    | _STATUS,
    STORAGE_CLASS: known("parameters mountOptions reclaimPolicy"),
    CSI_DRIVER: {
        "spec": known(
            "podInfoOnMount volumeLifecycleModes fsGroupPolicy tokenRequests requiresRepublish "
            "seLinuxMount nodeAllocatableUpdatePeriodSeconds serviceAccountTokenInSecrets"
        )
    },
    CSI_NODE: {"spec": {"drivers": known("nodeID")}},
    DEVICE_CLASS: {"spec": known("config")},
    RESOURCE_CLAIM: {
        "spec": _CONFIG,
        "status": {"allocation": _CONFIG | known("allocationTimestamp")} | known("devices"),
    },
    CLAIM_TEMPLATE: {"spec": {"spec": _CONFIG}},
}
