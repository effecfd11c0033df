"""Why a workload waits: each reason, and the family that it belongs to."""

from enum import StrEnum


class Cause(StrEnum):
    """A family of reasons."""

    QUOTA = "quota"
    CAPACITY = "capacity"
    TOPOLOGY = "topology"
    HELD = "held"
    NOT_READY = "not-ready"
    FRACTIONS = "fractions"
    MISCONFIGURED = "misconfigured"
    UNEXPLAINED = "unexplained"


class Outlook(StrEnum):
    """What becomes of a waiting workload if nobody changes anything."""

    #: It starts once others end.
    TURN = "waiting-its-turn"
    #: Someone or something has paused it.
    HELD = "held"
    NEVER = "never"
    UNKNOWN = "unknown"


class Reason(StrEnum):
    family: Cause
    outlook: Outlook

    def __new__(cls, name: str, family: Cause, outlook: Outlook) -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_, reason.family, reason.outlook = name, family, outlook
        return reason

    QUOTA_IN_USE = "quota-in-use", Cause.QUOTA, Outlook.TURN
    QUOTA_TOO_SMALL = "quota-too-small", Cause.QUOTA, Outlook.NEVER
    RESOURCE_NOT_COVERED = "resource-not-covered", Cause.QUOTA, Outlook.NEVER
    BEHIND_HEAD = "behind-head", Cause.QUOTA, Outlook.TURN
    RESOURCE_QUOTA = "resource-quota", Cause.QUOTA, Outlook.TURN
    NODES_FULL = "nodes-full", Cause.CAPACITY, Outlook.TURN
    TOO_LARGE = "too-large", Cause.CAPACITY, Outlook.NEVER
    SCALING_UP = "scaling-up", Cause.CAPACITY, Outlook.UNKNOWN
    ROLLOUT = "rollout", Cause.CAPACITY, Outlook.NEVER
    NO_DOMAIN = "no-domain", Cause.TOPOLOGY, Outlook.TURN
    SELECTOR = "selector", Cause.TOPOLOGY, Outlook.NEVER
    TAINT = "taint", Cause.TOPOLOGY, Outlook.NEVER
    ANTI_AFFINITY = "anti-affinity", Cause.TOPOLOGY, Outlook.TURN
    POD_AFFINITY = "pod-affinity", Cause.TOPOLOGY, Outlook.TURN
    HOST_PORT = "host-port", Cause.TOPOLOGY, Outlook.TURN
    VOLUME = "volume", Cause.TOPOLOGY, Outlook.TURN
    QUEUE_NODES = "queue-nodes", Cause.TOPOLOGY, Outlook.TURN
    QUEUE_STOPPED = "queue-stopped", Cause.HELD, Outlook.HELD
    ADMISSION_CHECK = "admission-check", Cause.HELD, Outlook.HELD
    DEACTIVATED = "deactivated", Cause.HELD, Outlook.HELD
    BEHIND_BASE_GANG = "behind-base-gang", Cause.HELD, Outlook.HELD
    NO_SUCH_QUEUE = "no-such-queue", Cause.MISCONFIGURED, Outlook.NEVER
    NO_SUCH_FLAVOR = "no-such-flavor", Cause.MISCONFIGURED, Outlook.NEVER
    NO_SUCH_TOPOLOGY = "no-such-topology", Cause.MISCONFIGURED, Outlook.NEVER
    NO_SUCH_OBJECT = "no-such-object", Cause.MISCONFIGURED, Outlook.NEVER
    LIMIT_RANGE = "limit-range", Cause.MISCONFIGURED, Outlook.NEVER
    PARENT_QUEUE = "parent-queue", Cause.MISCONFIGURED, Outlook.NEVER
    NAMESPACE_NOT_ALLOWED = "namespace-not-allowed", Cause.MISCONFIGURED, Outlook.NEVER
    UNKNOWN_RESOURCE = "unknown-resource", Cause.MISCONFIGURED, Outlook.NEVER
    GANG_INCOMPLETE = "gang-incomplete", Cause.MISCONFIGURED, Outlook.NEVER
    NOT_READY = "not-ready", Cause.NOT_READY, Outlook.TURN
    FRACTIONS = "fractions", Cause.FRACTIONS, Outlook.UNKNOWN
    UNEXPLAINED = "unexplained", Cause.UNEXPLAINED, Outlook.UNKNOWN

    def matches(self, because: str) -> bool:
        """Whether a scenario that expects `because` expects this reason, or its family."""
        return because in (self, self.family)


#: All that `because=` takes.
BECAUSE = tuple(dict.fromkeys(map(str, (*Cause, *Reason))))
