"""What a capture keeps of one scheduler, and how a copy gets its workloads back."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from gpulab.documents import Obj, dig
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import Kind, name
from gpulab.observe.kinds import WorkloadKind
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import yaml_or_none
from gpulab.support.errors import InputError

Flags = Mapping[str, str]

#: For `Scheduler.required_fields`: what each of an object's conditions must have.
REQUIRED_IN_CONDITIONS = "status?.conditions?.type status?.conditions?.status"
#: Before this version, a scheduler cannot be told to leave a stand-in's pods in their group.
KEEPS_GROUPS_SINCE = {"kai": "v0.15.0"}


@dataclass(frozen=True)
class Keys:
    """The labels, annotations, taints and finalizers to keep, as regular expressions.

    A group called `name` marks a part of the key that is itself a name.
    """

    #: Keys whose values are names, or lists of names.
    naming: tuple[str, ...]
    #: Keys whose values are numbers, times or fixed words.
    settings: tuple[str, ...]
    #: Keys whose values are the keys of other labels.
    pointing: tuple[str, ...] = ()
    #: Keys whose values are labels to select, written `key=value,key=value`.
    selecting: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ignored:
    """What a capture drops of one scheduler with no note, since a copy decides alike without it."""

    #: For each kind, and for the configuration, a schema as in `observe.unevaluated`.
    fields: Mapping[Kind, Obj] = field(default_factory=dict)
    configuration: Obj = field(default_factory=dict)
    #: Regular expressions, for its flags and for the keys of labels and annotations.
    flags: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class QueuePosition:
    """What a Workload or PodGroup says of its workload's place in the queue."""

    size: int
    #: The quota that it waits for or holds.
    queue: str | None
    #: Among the workloads that wait for one quota, the lowest rank comes first.
    rank: tuple[int, str, str]
    started: str | None = None
    finished: bool = False


@dataclass(frozen=True)
class ConfigFile:
    """A configuration that is mounted from a ConfigMap."""

    #: The flag that names the file.
    flag: str
    #: The ConfigMap's usual name.
    config_map: str


def class_priority(group: Obj, cluster: Snapshot, default: int) -> int:
    """The priority of a PodGroup: that of its class, or else of the cluster's default class."""
    named = cluster.get(PRIORITY_CLASS, dig(group, "spec", "priorityClassName"))
    defaults = (found for found in cluster.all(PRIORITY_CLASS) if found.get("globalDefault"))
    return int(dig(named or next(defaults, None), "value", default=default))


def pod_group_tie_key(group: Obj) -> Hashable:
    """Equal for the PodGroups of one queue and priority that were created in the same second."""
    spec = group["spec"]
    return spec.get("queue"), spec.get("priorityClassName"), group["metadata"]["creationTimestamp"]


@dataclass(frozen=True)
class PodRole:
    """The pods of a workload that share one template."""

    name: str
    count: int
    template: Obj
    #: The pods of this role that exist.
    pods: list[Obj]


@dataclass(frozen=True)
class StandIn:
    """What takes the place of a workload whose operator the copy does not run."""

    #: The metadata of the object that is submitted.
    metadata: Obj
    #: That object's spec, without its pod templates.
    spec: Obj
    roles: Sequence[PodRole]
    records: Sequence[Obj]


def editable_metadata(obj: Obj, key: str) -> dict[str, str]:
    """The `labels` or the `annotations` of an object or a template, to change."""
    found: dict[str, str] = obj.setdefault("metadata", {}).setdefault(key, {})
    return found


def events_about(uids: frozenset[str], cluster: Snapshot) -> list[Obj]:
    return [event for key in uids for event in cluster.events({"metadata": {"uid": key}})]


def join_group(stand_in: StandIn, group: Obj, row: WorkloadKind) -> None:
    """Put the pods that a stand-in makes into the captured PodGroup."""
    for role in stand_in.roles:
        editable_metadata(role.template, "annotations").setdefault(str(row.group_key), name(group))


def configuration_file(scheduler: str, value: object) -> Obj:
    """The configuration in a Helm value, which is YAML text or a mapping."""
    found = yaml_or_none(value) if isinstance(value, str) else value
    if not isinstance(found, dict):
        raise InputError(f"{scheduler}'s configuration in its values is not a YAML mapping")
    return found
