"""The platform that schedules a cluster's fractions: Run:ai, or KAI alone."""

from dataclasses import dataclass

from gpulab.components.kai.api import DEFAULTS
from gpulab.components.kai.scheduler import KAI
from gpulab.documents import dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import CONFIG_MAP, Ref
from gpulab.provision import health
from gpulab.provision.checks import Check
from gpulab.spec.values import yaml_or_none
from gpulab.targets.target import Target
from gpulab.versions import at_least, first_version

RUNAI_PUBLIC = Ref(CONFIG_MAP, "runai-public", "runai")
RUNAI = "Run:ai"
#: The first release of each whose fractions are enforced by CUDA.
_MINIMUM = {RUNAI: "3.0", "KAI": "0.18"}
_WHERE = "Platform"


@dataclass(frozen=True)
class Platform:
    name: str
    #: None if neither was found.
    version: str | None
    scheduler_name: str

    @property
    def minimum(self) -> str:
        return _MINIMUM[self.name]

    @property
    def enforces_limits(self) -> bool:
        return at_least(self.version, self.minimum)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def find_platform(kube: Kube, target: Target) -> Platform:
    given = target.spec.settings.get("kai", {}).get("scheduler_name")
    if runai := kube.get(RUNAI_PUBLIC):
        version = first_version(dig(runai, "data", "cluster-version", default=""))
        return Platform(RUNAI, version, given or "runai-scheduler")
    version = first_version(health.version(kube, target.adopted(KAI) or KAI))
    return Platform("KAI", version, given or DEFAULTS["scheduler_name"])


def version_check(platform: Platform, wanted: str | None = None) -> Check:
    """Whether it is at the `wanted` version or later: by default, one with the new fractions."""
    if platform.version is None:
        subject = RUNAI if platform.name == RUNAI else f"{RUNAI} or KAI"
        fix = "find its release with `helm list --all-namespaces`"
        return Check(subject, "unknown", fix, _WHERE)
    if at_least(platform.version, wanted or platform.minimum):
        return Check(platform.name, platform.version, None, _WHERE)
    lacks = f"the version to reach is {wanted}" if wanted else f"fractions need {platform.minimum}"
    fix = "upgrade it, at a time when no fraction runs or waits"
    return Check(platform.name, f"{platform.version}, and {lacks}", fix, _WHERE)


def own_verdict(kube: Kube) -> list[Check]:
    """What Run:ai itself says of the fractions' prerequisites, if it says anything."""
    public = yaml_or_none(dig(kube.get(RUNAI_PUBLIC), "data", "runai-public", default=""))
    said = dig(public, "dependencies", "required", "gpu-stack", "components", "gpu-fractioning")
    if not said:
        return []
    if dig(said, "available"):
        return [Check("gpu-fractioning", "available", None, _WHERE)]
    reason = dig(said, "reason") or "not available"
    return [Check("gpu-fractioning", reason, "meet the prerequisite that Run:ai names", _WHERE)]
