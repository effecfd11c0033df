"""What `gpulab capture` keeps of one scheduler."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from gpulab.documents import Obj, dig
from gpulab.kube.fields import Schema
from gpulab.kube.objects import Kind
from gpulab.kube.scheduling_fields import PRIORITY_CLASS
from gpulab.observe.snapshot import Snapshot

Flags = Mapping[str, str]


@dataclass(frozen=True)
class Keys:
    """The labels, annotations, taints and finalizers to keep, as regular expressions.

    A group called `name` marks a part of the key that is itself a name.
    """

    #: Those whose values are names, or lists of names.
    naming: tuple[str, ...]
    #: Those whose values are numbers, times or fixed words.
    settings: tuple[str, ...]
    #: Those whose values are the keys of other labels.
    pointing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Standing:
    """What a scheduler's record says of its workload."""

    size: int
    #: The quota that it waits for or holds.
    queue: str | None
    #: Of those that wait for one quota, the least comes first.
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


@dataclass(frozen=True, kw_only=True)
class Capturing:
    #: The fields of its queues and their kin.
    cluster_fields: Mapping[Kind, Obj]
    #: The fields of its record of a workload, and of its own kinds of workload.
    workload_fields: Mapping[Kind, Obj]
    queue_kind: Kind
    record: Kind
    standing: Callable[[Obj, Snapshot], Standing]
    keys: Keys
    #: The names that it gives a meaning, which are never replaced.
    reserved_names: tuple[str, ...] = ()

    #: A regular expression for the end of its image's name, in whatever registry.
    image: str
    #: Where its configuration is: in a file, or in the `spec` of an object of this kind.
    configured_by: ConfigFile | Kind
    configuration_fields: Schema
    flag_fields: Obj
    #: The whole configuration in the newest form, from what was found and all its flags.
    configuration: Callable[[Obj, Flags], Obj] = lambda found, _: found
    #: The parts of what was found that bear on scheduling, and are not kept.
    configuration_left_out: Callable[[Obj], list[str]] = lambda _: []
    #: The Helm values that give a lab a captured configuration and flags.
    values: Callable[[Obj | None, Flags], Obj]
    #: Its observer's settings, from its configuration.
    settings: Callable[[Obj], Obj] = lambda _: {}

    #: Edits one of its objects, of any API version, into the form that the fields describe.
    normalize: Callable[[Obj], None] = lambda _: None
    #: One of its objects with each pattern replaced by the names, among all objects, that match.
    without_patterns: Callable[[Obj, Snapshot], Obj] = lambda obj, _: obj
    #: Its configuration with the resources, among all, that each prefix matches named in full.
    with_prefixes_expanded: Callable[[Obj, Collection[str]], Obj] | None = None


def class_priority(group: Obj, cluster: Snapshot, default: int) -> int:
    """The priority of a PodGroup: that of its class, or else of the cluster's default class."""
    named = cluster.get(PRIORITY_CLASS, dig(group, "spec", "priorityClassName"))
    defaults = (found for found in cluster.all(PRIORITY_CLASS) if found.get("globalDefault"))
    return int(dig(named or next(defaults, None), "value", default=default))
