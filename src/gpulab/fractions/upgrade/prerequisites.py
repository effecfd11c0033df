"""What fractions need of a cluster that no step would give it. It is checked before any stops."""

from collections.abc import Iterator

from gpulab.components.gpu_operator import observe
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.documents import Obj
from gpulab.fractions import stack
from gpulab.fractions.upgrade import gpu_stack
from gpulab.fractions.upgrade.context import Context
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import name
from gpulab.provision.checks import Check
from gpulab.text import some
from gpulab.versions import at_least


def unmet(context: Context) -> tuple[list[str], list[str]]:
    """The prerequisites that fail, and those that the cluster does not show."""
    kube = context.kube
    nodes = stack.gpu_nodes(kube)
    real = [node for node in nodes if not stack.is_fake(node)]
    by_node = concurrently(lambda node: stack.host_checks(kube, node), nodes)
    rows = [*(row for each in by_node for row in each), *_lasting_operands(context)]
    failed = [row for row in rows if row.failed and row.found != stack.UNKNOWN]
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
    if gpu_stack.owns_operator(context):
        return list(stack.operand_checks(GPU_OPERATOR.values(gpu_stack.goal_of(context)), goal))
    if (policy := observe.find_policy(context.kube)) is None:
        return []
    # Helm writes its chart's defaults into the ClusterPolicy, and replaces them with the next's.
    by_helm = observe.operator_version(policy)
    rows = stack.operand_checks(policy["spec"], goal)
    return [row for row in rows if not (row.failed and by_helm and not at_least(by_helm, goal))]


def _endless_waits(context: Context, nodes: list[Obj]) -> Iterator[str]:
    """What would keep a step from ever seeing that its work is done."""
    if gpu_stack.owns_operator(context):
        return
    if not nodes:
        yield f"{stack.NO_NODES.subject}: {stack.NO_NODES.found}; {stack.NO_NODES.fix}"
    real = [node for node in nodes if not stack.is_fake(node)]
    if unlabelled := [name(node) for node in real if not observe.driver(node)]:
        fix = "see that the GPU Operator's feature discovery runs there"
        yield f"no label shows the driver of {some(unlabelled)}; {fix}"
    policy = observe.find_policy(context.kube)
    if real and policy is None:
        yield "there is no ClusterPolicy, and fractions need the GPU Operator; install it first"
    if policy and not stack.operator_version(context.kube, context.target, policy):
        fix = f"label ClusterPolicy {name(policy)} with app.kubernetes.io/version"
        yield f"neither OLM nor its image shows the GPU Operator's version; {fix}"
