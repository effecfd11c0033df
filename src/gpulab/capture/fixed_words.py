"""The texts that name nobody, and so stay in an anonymized capture where no name is expected."""

import re

from gpulab.capture.allow_list import CAPTURABLE

_KUBERNETES = """
    true false True False Unknown In NotIn Exists DoesNotExist Gt Lt Equal TCP UDP SCTP
    NoSchedule PreferNoSchedule NoExecute Always OnFailure Never PreemptLowerPriority
    DoNotSchedule ScheduleAnyway Honor Ignore Pending Running Succeeded Failed Ready
    NonIndexed Indexed TerminatingOrFailed FailJob FailIndex Count DisruptionTarget ConfigIssue
    Suspended Complete FailureTarget SuccessCriteriaMet JobSuspended JobResumed CompletionsReached
    BackoffLimitExceeded DeadlineExceeded PodFailurePolicy MaxFailedIndexesExceeded FailedIndexes
    SuccessPolicy RollingUpdate Recreate OnDelete OrderedReady Parallel Pod Container
    PersistentVolumeClaim Terminating NotTerminating BestEffort NotBestEffort PriorityClass
    CrossNamespacePodAffinity VolumeAttributesClass IfHealthyBudget AlwaysAllow scheduling.k8s.io
    ReadWriteOnce ReadWriteOncePod ReadWriteMany ReadOnlyMany Filesystem Block Retain Delete yes
    Available Bound Released Lost Immediate WaitForFirstConsumer ExactCount pods
    linux windows amd64 arm64 ppc64le s390x none single mixed mps time-slicing
"""
_OPERATORS = """
    AnyOrder InOrder All Any BlockingRecreate InPlaceRestart Completed StartupPolicyInProgress
    StartupPolicyCompleted SuspendedJobs ResumeJobs InOrderStartupPolicyInProgress
    InOrderStartupPolicyCompleted LeaderCreated LeaderReady Shared UniquePerReplica None Default
    RecreateGroupOnPodRestart RecreateGroupAfterStart LeaderWorker LeaderExcluded
"""
_WORDS = frozenset(
    " ".join([_KUBERNETES, _OPERATORS, *(each.fixed_words for each in CAPTURABLE.values())]).split()
)
_FORMS = re.compile(
    r"[-+\d.,/%]*|[\d.]+([KMGTPE]i|[numkMGTPE]|e\d+)|([\d.]+(ns|us|µs|ms|s|m|h|d))+"
    r"|\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)"
    # A UID, a hash, and the letters in which Kubernetes writes the hash of a template.
    r"|(GPU-)?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{16,}|[bcdfghj-np-tv-xz24-9]{6,10}"
)
#: The models of GPUs, and the clouds' types of instance.
_HARDWARE = re.compile(
    r"(?i:(nvidia|tesla)(-(tesla|geforce|rtx|pro|gtx|pcie|sxm\d?|nvl|hbm\de?|mega|ada|generation"
    r"|blackwell|server|edition|shared|mig|\d+g\.\d+gb|[a-z]{0,2}\d+[a-z]{0,2}))+)"
    r"|pascal|volta|turing|ampere|ada-lovelace|hopper|blackwell"
    r"|[a-z]{1,3}\d[a-z]{0,3}(-[a-z]{1,2}\d+)?\.(\d*x?large|medium|small|metal)"
    r"|[a-z]\d[a-z]?-(standard|high(cpu|mem|gpu)|(mega|ultra|edge)gpu)-\d+g?"
    r"|Standard_[A-Z]{1,2}\d+[a-z]*(_[A-Z]{1,2}\d+)?(_v\d)?"
)


def is_fixed_word(text: str) -> bool:
    return text in _WORDS or bool(_FORMS.fullmatch(text) or _HARDWARE.fullmatch(text))
