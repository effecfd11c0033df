"""The step that upgrades KAI, or waits for Run:ai or a KAI that is not gpulab's."""

from dataclasses import replace

from gpulab.components.kai.scheduler import KAI
from gpulab.fractions import readiness
from gpulab.fractions.probes import probe_namespace
from gpulab.fractions.readiness import RUNAI, version_check
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.upgrade.stop import stop
from gpulab.fractions.workloads import with_pods
from gpulab.provision import health
from gpulab.spec.lab import Choices
from gpulab.spec.values import merge
from gpulab.support.errors import InputError
from gpulab.support.versions import at_least
from gpulab.targets import target_for

#: Has the chart of KAI 0.18 and later install the node agents, without which no limit is enforced.
_ENFORCED = {"global": {"gpuSharingMode": "NvFractions", "nvFractions": {"set": True}}}


def _is_own(context: Context) -> bool:
    return context.platform.name != RUNAI and not context.target.adopted(KAI)


def _choices(context: Context) -> Choices:
    own = KAI.name
    values = context.record.choices.values.get(own, ())
    if context.will_enforce_limits and not all(
        map(readiness.is_fake, readiness.gpu_nodes(context.kube))
    ):
        given = merge(KAI.values(context.spec), *values)["global"]
        if not given.keys() & _ENFORCED["global"].keys():
            values = (*values, _ENFORCED)
    return Choices(
        pins={own: context.wanted_version or context.spec.pin(own)},
        values={own: values} if values else {},
    )


def is_outdated(context: Context) -> bool:
    """Whether the platform is known to be short of the version, or the values, to reach."""
    platform = context.platform
    if platform.version is None:
        return False
    if version_check(platform, context.wanted_version).failed:
        return True
    if not _is_own(context):
        return False
    now = KAI.values(context.spec)
    return merge(now, *_choices(context).values.get(KAI.name, ())) != now


def check_reachable(context: Context) -> None:
    """Raise unless there is a platform, a version of it to reach, and a place for the probes."""
    platform, wanted = context.platform, context.wanted_version
    if platform.version is None:
        raise InputError("this cluster has neither Run:ai nor KAI, so no fractions to upgrade")
    if platform.name == RUNAI and KAI.name in context.record.choices.pins:
        raise InputError(f"this cluster has {platform}, which brings its own KAI; drop --pin")
    if _is_own(context) and not wanted and not platform.enforces_limits:
        raise InputError(f"this lab has {platform}; name the version to reach: --pin kai=VERSION")
    if wanted and not at_least(wanted, platform.version):
        raise InputError(f"this cluster has {platform}, and {wanted} is older")
    probe_namespace(context.kube, platform, context.probing.namespace)


def fetch(context: Context) -> None:
    """Get the new KAI while fractions still run: it may not exist, and a build takes minutes."""
    if _is_own(context):
        choices = context.spec.choices.then(_choices(context))
        target_for(replace(context.spec, components=(KAI.name,), choices=choices)).fetch(KAI)


def _plan(context: Context) -> list[str]:
    platform, wanted = context.platform, context.wanted_version
    if not version_check(platform, wanted).failed:
        return [f"It is at {platform}"]
    goal = wanted or platform.minimum
    if platform.name == RUNAI:
        return [
            f"Wait until you have upgraded {platform} to {goal}: its control plane, then the "
            "cluster, with the command that its UI gives"
        ]
    if not _is_own(context):
        return [f"Wait until you have upgraded {platform} to {goal}, with GPU sharing on"]
    older = f"KAI before {platform.minimum} ignores the limits, so this is only a rehearsal"
    return [f"Upgrade {platform} to {goal}", *([] if at_least(goal, platform.minimum) else [older])]


def _not_done(context: Context) -> str | None:
    platform = context.platform
    if (check := version_check(platform, context.wanted_version)).failed:
        late = [str(workload.ref) for workload in with_pods(context.kube).values()]
        hold = f". Do not upgrade now: press Ctrl-C, and run again to stop {', '.join(late)}"
        return f"{platform.name} is at {check.found}{hold if late else ''}"
    return not_working(context)


def not_working(context: Context) -> str | None:
    """Why KAI's controllers do not answer, if they do not."""
    if context.platform.name == RUNAI:
        return None
    return health.not_ready_reason(context.kube, context.target.adopted(KAI) or KAI)


def _run(context: Context) -> None:
    stop(context)  # whatever was submitted since the first step
    if _is_own(context):
        context.change(KAI.name, _choices(context))
        if why := _not_done(context):
            raise Blocked(why)
    else:
        context.say("No fraction runs or waits, so you can upgrade it now")
        context.wait_for_admin("the new platform", lambda: _not_done(context))


PLATFORM = UpgradeStep("platform", "The platform", _plan, _run)
