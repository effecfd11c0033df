"""Kueue's objects and configuration from before v1beta2, converted as Kueue converts them."""

from gpulab.documents import Obj, dig

_CLASS_KINDS = {
    "kueue.x-k8s.io/workloadpriorityclass": ("kueue.x-k8s.io", "WorkloadPriorityClass"),
    "scheduling.k8s.io/priorityclass": ("scheduling.k8s.io", "PriorityClass"),
}
_STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]


def normalize(obj: Obj) -> None:
    """Edit an object of any version into v1beta2, with no name split into parts."""
    spec, status = obj.get("spec") or {}, obj.get("status") or {}
    if obj["kind"] == "ClusterQueue":
        _cluster_queue(spec)
    elif obj["kind"] == "Cohort":
        _rename(spec, "parent", "parentName")
        if not spec:  # Kueue's conversion adds an empty one
            obj.pop("spec", None)
    elif obj["kind"] == "AdmissionCheck":
        spec.pop("retryDelayMinutes", None)
    elif obj["kind"] == "Workload":
        if found := _CLASS_KINDS.get(spec.pop("priorityClassSource", "")):
            group, kind = found
            named = spec.pop("priorityClassName", None)
            spec["priorityClassRef"] = {"group": group, "kind": kind, "name": named}
        _rename(
            status, "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"
        )
        for pods in dig(status, "admission", "podSetAssignments", default=[]):
            if assignment := pods.get("topologyAssignment"):
                _spell_out(assignment)


def _rename(mapping: Obj, old: str, new: str) -> None:
    if value := mapping.pop(old, None):
        mapping[new] = value


def _cluster_queue(spec: Obj) -> None:
    _rename(spec, "cohort", "cohortName")
    if checks := spec.pop("admissionChecks", None):
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in checks]}
    fungibility = spec.get("flavorFungibility") or {}
    for key, old in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")):
        if fungibility.get(key) == old:
            fungibility[key] = "MayStopSearch"


def _spell_out(assignment: Obj) -> None:
    """Write a topology assignment as one slice, which names each domain in full."""
    domains = [(domain["values"], domain["count"]) for domain in assignment.pop("domains", [])]
    for part in assignment.get("slices", []):
        size, counts = part["domainCount"], part["podCounts"]
        levels = zip(*(_level(values, size) for values in part["valuesPerLevel"]), strict=True)
        domains += zip(
            levels, counts.get("individual") or [counts["universal"]] * size, strict=True
        )
    columns = zip(*(values for values, _ in domains), strict=True)
    whole = {
        "domainCount": len(domains),
        "podCounts": {"individual": [count for _, count in domains]},
        "valuesPerLevel": [{"individual": {"roots": list(column)}} for column in columns],
    }
    assignment["slices"] = [whole] if domains else []


def _level(values: Obj, size: int) -> list[str]:
    if (each := values.get("individual")) is None:
        return [values["universal"]] * size
    return [each.get("prefix", "") + root + each.get("suffix", "") for root in each["roots"]]


def newest_configuration(found: Obj) -> Obj:
    """In v1beta1, a feature is off unless it says `enable`, and has other defaults."""
    if not str(found.get("apiVersion")).endswith("/v1beta1"):
        return found
    defaults: dict[str, Obj] = {
        "fairSharing": {"preemptionStrategies": _STRATEGIES},
        "waitForPodsReady": {"timeout": "5m", "blockAdmission": True},
    }
    enabled = {key: defaults[key] | found[key] for key in defaults if dig(found, key, "enable")}
    return {key: value for key, value in found.items() if key not in defaults} | enabled
