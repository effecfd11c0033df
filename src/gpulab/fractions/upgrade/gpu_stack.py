"""The steps for the drivers and the GPU Operator, and the prerequisites that no step supplies."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpulab.components.gpu_operator import observe
from gpulab.components.gpu_operator.install import GPU_OPERATOR, on_hosts
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.documents import Obj, dig
from gpulab.fractions import readiness
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import Ref, name
from gpulab.provision.checks import Check
from gpulab.spec.lab import Choices, LabSpec, default_pins
from gpulab.support.text import some
from gpulab.support.versions import at_least
from gpulab.targets import target_for
from gpulab.targets.target import FAKE_NODES, SHARED

_NRI_OFF = {"cdi": {"nriPluginEnabled": False}}


def _version(context: Context, pin: str) -> str:
    """The version to reach: the one asked for, or the lab's if that will do, or gpulab's."""
    asked, own = context.record.choices.pins.get(pin), context.spec.pin(pin)
    return asked or (own if at_least(own, MINIMUM[pin]) else default_pins()[pin])


def owns_operator(context: Context) -> bool:
    listed = GPU_OPERATOR.name in context.spec.components
    return listed and not context.target.adopted(GPU_OPERATOR)


def _owns_drivers(context: Context) -> bool:
    theirs = SHARED in context.target.features and on_hosts(context.spec)
    return owns_operator(context) and not theirs


def _operator_choices(context: Context) -> Choices:
    own = GPU_OPERATOR.name
    values = context.record.choices.values.get(own, ())
    if dig(GPU_OPERATOR.values(context.spec), "cdi", "nriPluginEnabled"):
        values = (*values, _NRI_OFF)
    return Choices(pins={own: _version(context, own)}, values={own: values} if values else {})


def goal_of(context: Context) -> LabSpec:
    """The lab once the operator's step has ended."""
    return replace(context.spec, choices=context.spec.choices.then(_operator_choices(context)))


def fetch(context: Context) -> None:
    """Get the operator's new chart while fractions still run: it may not exist."""
    if owns_operator(context):
        target_for(goal_of(context)).fetch(GPU_OPERATOR)


def is_outdated(context: Context) -> bool:
    """Whether a driver or the operator is known to be short of its goal. Unwell is not outdated."""
    kube, asked = context.kube, context.record.choices.pins
    driver = (_owns_drivers(context) and asked.get("driver")) or MINIMUM["driver"]
    drivers = filter(None, map(observe.driver, readiness.gpu_nodes(kube)))
    if not all(at_least(found, driver) for found in drivers):
        return True
    if (policy := observe.find_policy(kube)) is None:
        return False
    goal = MINIMUM[GPU_OPERATOR.name]
    if owns_operator(context):
        goal = asked.get(GPU_OPERATOR.name, goal)
        if GPU_OPERATOR.values(goal_of(context)) != GPU_OPERATOR.values(context.spec):
            return True
    version = readiness.operator_version(kube, context.target, policy) or goal
    return not at_least(version, goal) or bool(dig(policy, "spec", "cdi", "nriPluginEnabled"))


def _old_nodes(context: Context) -> list[Obj]:
    nodes = readiness.gpu_nodes(context.kube)
    return [node for node in nodes if any(row.failed for row in readiness.driver_checks(node))]


def _first_failure(checks: Iterable[Check]) -> str | None:
    return next((f"{c.where}, {c.subject}: {c.found}" for c in checks if c.failed), None)


def _drivers_not_done(context: Context) -> str | None:
    if not (nodes := readiness.gpu_nodes(context.kube)):
        return "no node is known to have a GPU"
    return _first_failure(row for node in nodes for row in readiness.driver_checks(node))


def _plan_driver(context: Context) -> list[str]:
    version, old = _version(context, "driver"), _old_nodes(context)
    moves = [f"{name(node)}: {observe.driver(node) or 'unknown'} to {version}" for node in old]
    if FAKE_NODES in context.target.features:
        relabel = [f"Relabel the fake node {move}" for move in moves]
        return relabel or ["Skipped: no fake node is labelled with an older driver"]
    if why := _drivers_not_done(context):
        if _owns_drivers(context):
            how = (
                "Drain, install and reboot" if on_hosts(context.spec) else "Have the operator move"
            )
            return [f"{how} {move}" for move in moves] or [f"Install driver {version}: {why}"]
        managed = dig(observe.find_policy(context.kube), "spec", "driver", "enabled")
        how = "on each host, a node at a time, after draining it"
        if managed:
            how = f"with the GPU Operator's Helm value driver.version={version}"
        return [f"Wait until you have upgraded the driver {how}", *moves]
    return [f"Every GPU node has r{MINIMUM['driver']} or later"]


def _driver(context: Context) -> None:
    version = _version(context, "driver")
    if FAKE_NODES in context.target.features:
        # A fake node's driver is nothing but these labels.
        labels = {observe.DRIVER_LABEL: version, observe.CUDA_LABEL: MINIMUM["cuda"]}
        for node in _old_nodes(context):
            context.kube.patch(Ref.of(node), {"metadata": {"labels": labels}})
    elif _owns_drivers(context):
        if _drivers_not_done(context) and not on_hosts(context.spec):  # each host asks for itself
            context.ask(
                [f"Have the GPU Operator load {version}, which evicts each node's GPU pods"]
            )
        context.change(GPU_OPERATOR.name, Choices(pins={"driver": version}))
        _require(_drivers_not_done(context))
    else:
        context.wait_for_admin(f"driver r{MINIMUM['driver']}", lambda: _drivers_not_done(context))


def _operator_not_done(context: Context) -> str | None:
    nodes = readiness.gpu_nodes(context.kube)
    checks = readiness.operator_checks(context.kube, context.target, nodes)
    # A new operator that is not given the driver's version goes back to an older one.
    return _first_failure(checks) or _drivers_not_done(context)


def _plan_operator(context: Context) -> list[str]:
    if FAKE_NODES in context.target.features:
        return ["Skipped: fake nodes have no GPU Operator"]
    nodes = readiness.gpu_nodes(context.kube)
    checks = list(readiness.operator_checks(context.kube, context.target, nodes))
    if not (why := _first_failure(checks)):
        return [f"{'Done' if checks[0].checked else 'Skipped'}: {checks[0].found}"]
    version, driver = _version(context, GPU_OPERATOR.name), _version(context, "driver")
    values = f"driver.version={driver} and cdi.nriPluginEnabled=false"
    if owns_operator(context):
        return [f"Upgrade the GPU Operator to {version}, with {values}", why]
    unpinned = "Let it bring its own toolkit and device plugin: do not reuse their old versions"
    return [
        f"Wait until you have upgraded it to {version}, CRDs first, with {values}",
        unpinned,
        why,
    ]


def _operator(context: Context) -> None:
    if FAKE_NODES in context.target.features:
        return
    if owns_operator(context):
        if _operator_not_done(context):
            context.ask(_plan_operator(context)[:1])
        context.change(GPU_OPERATOR.name, _operator_choices(context))
        _require(_operator_not_done(context))
    else:
        context.wait_for_admin("the GPU Operator", lambda: _operator_not_done(context))


def _require(problem: str | None) -> None:
    if problem:
        raise Blocked(problem)


DRIVER = UpgradeStep("driver", f"Driver r{MINIMUM['driver']} on every node", _plan_driver, _driver)
OPERATOR = UpgradeStep(
    "operator",
    f"GPU Operator {MINIMUM['gpu-operator']}, with its NRI plugin off",
    _plan_operator,
    _operator,
)


def unmet_prerequisites(context: Context) -> tuple[list[str], list[str]]:
    """The prerequisites that fail, and those that the cluster does not show."""
    kube = context.kube
    nodes = readiness.gpu_nodes(kube)
    real = [node for node in nodes if not readiness.is_fake(node)]
    by_node = concurrently(lambda node: readiness.host_checks(kube, node), nodes)
    rows = [*(row for each in by_node for row in each), *_lasting_operands(context)]
    failed = [row for row in rows if row.failed and row.found != readiness.UNKNOWN]
    unknown = [row for row in rows if row.fix and row not in failed] if real else []
    return [*_in_words(failed), *_endless_waits(context, nodes)], _in_words(unknown)


def _in_words(rows: list[Check]) -> list[str]:
    """A line for each finding, with all the nodes that have it."""
    places: dict[str, list[str]] = {}
    for row in rows:
        places.setdefault(f"{row.subject}: {row.found}; {row.fix}", []).append(row.where or "")
    return [f"{some(where)}, {finding}" for finding, where in places.items()]


def _lasting_operands(context: Context) -> list[Check]:
    """The toolkit and the device plugin, where their versions outlast the operator's upgrade."""
    goal = observe.MINIMUM[GPU_OPERATOR.name]
    if owns_operator(context):
        return list(readiness.operand_checks(GPU_OPERATOR.values(goal_of(context)), goal))
    if (policy := observe.find_policy(context.kube)) is None:
        return []
    # Helm writes its chart's defaults into the ClusterPolicy, and replaces them with the next's.
    by_helm = observe.operator_version(policy)
    rows = readiness.operand_checks(policy["spec"], goal)
    return [row for row in rows if not (row.failed and by_helm and not at_least(by_helm, goal))]


def _endless_waits(context: Context, nodes: list[Obj]) -> Iterator[str]:
    """What would keep a step from ever seeing that its work is done."""
    if owns_operator(context):
        return
    if not nodes:
        yield f"{readiness.NO_NODES.subject}: {readiness.NO_NODES.found}; {readiness.NO_NODES.fix}"
    real = [node for node in nodes if not readiness.is_fake(node)]
    if unlabelled := [name(node) for node in real if not observe.driver(node)]:
        fix = "see that the GPU Operator's feature discovery runs there"
        yield f"no label shows the driver of {some(unlabelled)}; {fix}"
    policy = observe.find_policy(context.kube)
    if real and policy is None:
        yield "there is no ClusterPolicy, and fractions need the GPU Operator; install it first"
    if policy and not readiness.operator_version(context.kube, context.target, policy):
        fix = f"label ClusterPolicy {name(policy)} with app.kubernetes.io/version"
        yield f"neither OLM nor its image shows the GPU Operator's version; {fix}"
