"""Finding the rules that gpulab has not evaluated: in a pod's fields, and in a scheduler's words.

Both work from lists of what is known, so that a field or a message of a later version, or of
another scheduler, is unevaluated until someone adds it here.
"""

import re
from collections.abc import Iterable, Iterator

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.observe.selectors import REQUIRED

#: A field, with all that is in it, is evaluated or has no bearing on where a pod goes.
KNOWN = None
_PREFERRED = {"preferredDuringSchedulingIgnoredDuringExecution": KNOWN}


def known(fields: str) -> Obj:
    """A schema of known fields, from their names with spaces between."""
    return dict.fromkeys(fields.split(), KNOWN)


_POD_TERM = known(
    "labelSelector namespaces namespaceSelector topologyKey matchLabelKeys mismatchLabelKeys"
)
_RESOURCES = known("limits requests claims")
_CONTAINER = {"resources": _RESOURCES} | known(
    "name image command args workingDir ports envFrom env resizePolicy restartPolicy "
    "restartPolicyRules volumeMounts volumeDevices livenessProbe readinessProbe startupProbe "
    "lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy securityContext "
    "stdin stdinOnce tty"
)
POD_FIELDS = {
    "affinity": {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": known("matchExpressions matchFields")},
            **_PREFERRED,
        },
        "podAffinity": {REQUIRED: _POD_TERM, **_PREFERRED},
        "podAntiAffinity": {REQUIRED: _POD_TERM, **_PREFERRED},
    },
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "resources": _RESOURCES,
    "tolerations": known("key operator value effect tolerationSeconds"),
    "volumes": known(
        "name persistentVolumeClaim ephemeral configMap secret emptyDir projected downwardAPI "
        "hostPath nfs csi image gitRepo"
    ),
} | known(
    "nodeSelector overhead resourceClaims hostNetwork priority priorityClassName preemptionPolicy "
    "runtimeClassName serviceAccount serviceAccountName schedulerName schedulingGates "
    "topologySpreadConstraints activeDeadlineSeconds automountServiceAccountToken dnsConfig "
    "dnsPolicy enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostUsers "
    "hostname hostnameOverride imagePullSecrets os readinessGates restartPolicy securityContext "
    "setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds"
)
_COUNT = r"(?:\b\d+ )?"


def fields(value: object, schema: Obj, path: str = "") -> Iterator[str]:
    """The path of each field that is set, and that the schema lacks. Lists are looked through."""
    for mapping in value if isinstance(value, list) else [value]:
        for key, item in mapping.items() if isinstance(mapping, dict) else ():
            if key not in schema:
                yield from [f"{path}{key}"] if item not in (None, "", [], {}) else ()
            elif schema[key] is not KNOWN:
                yield from fields(item, schema[key], f"{path}{key}.")


def in_pod(pod: Obj) -> Iterator[str]:
    spec = pod["spec"]
    yield from (f"the pod's field {path}" for path in fields(spec, POD_FIELDS))
    for spread in spec.get("topologySpreadConstraints") or ():
        if spread.get("whenUnsatisfiable") != "ScheduleAnyway":
            yield f"the pod's topologySpreadConstraints on {spread.get('topologyKey')}"
    for toleration in spec.get("tolerations") or ():
        if (operator := toleration.get("operator") or "Equal") not in ("Equal", "Exists"):
            yield f"a toleration with the operator {operator}"
    yield from (f"the scheduling gate {gate['name']}" for gate in spec.get("schedulingGates") or ())


def vocabulary(*patterns: str) -> re.Pattern[str]:
    """All that a scheduler says which gpulab evaluates, or which names no rule."""
    return re.compile(f"{_COUNT}(?:{'|'.join(patterns)})")


def in_message(message: str, words: re.Pattern[str], pods: Iterable[Obj] = ()) -> tuple[str, ...]:
    """What is left of a message without the known `words`, and what `pods` do not account for."""
    parts = (re.sub(r"^[\s.,:;]*(\d+ )?|[\s.,:;]+$", "", part) for part in words.split(message))
    left = [part for part in parts if any(map(str.isalpha, part))]
    if specs := [pod["spec"] for pod in pods]:
        asked = {resource for spec in specs for resource in resources.requests({"spec": spec})}
        short = re.findall(r"Insufficient ([\w./-]*\w)", message)
        left += (f"Insufficient {resource}" for resource in short if resource not in asked)
        # A scheduler's profile can add a node affinity that no pod shows.
        selects = any(spec.get("nodeSelector") or spec.get("affinity") for spec in specs)
        left += () if selects else re.findall("didn't match Pod's node affinity/selector", message)
    return tuple(f'"{part}"' for part in dict.fromkeys(left))
