"""From a scheduler's refusal to what becomes of the workload.

A scheduler reports only the first gate that stopped a workload. It starts only once it has passed
them all: its queues' limits, the API server's checks of new pods, and the nodes. So a turn is
promised only if each gate opens as others end, and no rule on the way was left unevaluated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpulab.documents import Obj
from gpulab.kube.objects import deleting, namespace, owners, uid
from gpulab.observe import autoscalers, creation, devices, fit, replicas, unevaluated
from gpulab.observe.explanation import Explanation
from gpulab.observe.holders import top_owner, workload_of
from gpulab.observe.placement import Rooms
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal, Request, Verdict
from gpulab.support.text import some

#: Of a request's obstacles, the first in this order decides. Of several requests, the last.
_GRAVEST_FIRST = (Outlook.NEVER, Outlook.HELD, Outlook.UNKNOWN, Outlook.TURN)
#: An autoscaler can end these, so they are not final where there is one.
_OF_THE_NODES = (Cause.CAPACITY, Cause.TOPOLOGY)
_STALE = "by the numbers it fits now, so the refusal is out of date or has a cause not shown"


@dataclass(frozen=True)
class _Outcome:
    """What becomes of a gang by way of one request."""

    request: Request
    why: Explanation
    #: The reason of the gate at which it waits now, if that is not the one which decides.
    present: Reason | None = None
    #: A rule of the nodes decides, and not the message, a queue or the API server.
    by_nodes: bool = False
    nodes: frozenset[str] = frozenset()
    passing: bool = False


def work_out(
    refusal: Refusal, verdicts: Sequence[Verdict], gang: Gang, snapshot: Snapshot
) -> Refusal:
    """The refusal, with the reason, the outlook and the advice that the numbers bear out."""
    unseen = Request((), unevaluated=("its pods, since their template is not known",))
    requests = next((verdict.requests for verdict in verdicts if verdict.requests), [unseen])
    own = snapshot.derive(replicas.own_tenants, top_owner(gang.root, snapshot))
    # A pod that nothing owns is a tenant by itself, also where it is one of a group.
    if ownerless := [uid(pod) for pod in gang.pods if not owners(pod) and not deleting(pod)]:
        own = own.union(key for key in ownerless if key in snapshot.derive(Rooms).tenants)
    if peers := next((verdict.peers for verdict in verdicts if verdict.peers), None):
        own, requests = own | peers.placed, [replace(r, pods=peers.waiting) for r in requests]
    if given := tuple(charge.flavor for verdict in verdicts for charge in verdict.charges):
        requests = [replace(request, flavors=given) for request in requests]
    outcomes = [_by_way_of(request, refusal, gang, own, snapshot) for request in requests]
    best = max(outcomes, key=lambda o: (_GRAVEST_FIRST.index(o.why.prospect), -len(o.why.holders)))
    why = best.why
    traps = [
        o for o in outcomes if not o.request.checks_nodes and o.why.prospect is not why.prospect
    ]
    if traps and why.prospect is Outlook.TURN:
        flavors, problem = some(traps[0].request.flavors), traps[0].why
        why = why.doubted(f"it may be given flavor {flavors}, and then wait: {problem.reason}")
    if any(not o.request.checks_nodes and not o.why.command and _has_quota(o) for o in outcomes):
        why = replace(why, command=None)  # it might then be given that flavor
    why = _with_autoscaler(why, best, snapshot)
    why = _with_retries(why, [request for each in verdicts for request in each.retries], snapshot)
    viable = [o for o in outcomes if o.why.prospect is not Outlook.NEVER]
    same_family = why.reason.family is refusal.cause and not refusal.at_nodes
    return replace(
        refusal,
        why=why,
        inferred=refusal.inferred or (why.reason is not refusal.reason and not same_family),
        transient=refusal.transient or best.passing,
        present=best.present,
        contested=frozenset(f for o in viable for f in o.request.flavors) or best.nodes,
    )


def _has_quota(outcome: _Outcome) -> bool:
    return all(bound.reason is not Reason.QUOTA_IN_USE for bound in outcome.request.bounds)


def _with_retries(why: Explanation, retries: Sequence[Request], snapshot: Snapshot) -> Explanation:
    """Pods that can never run where they were admitted may be evicted, and admitted elsewhere."""
    if why.prospect is Outlook.NEVER and _is_of_the_nodes(why.reason):
        for request in retries:
            found = fit.explain(request, snapshot).obstacle
            if not found or found.prospect is not Outlook.NEVER:
                flavors = some(request.flavors)
                return why.doubted(f"it could run in flavor {flavors}, if it were admitted again")
    return why


def _by_way_of(
    request: Request, refusal: Refusal, gang: Gang, own: frozenset[str], snapshot: Snapshot
) -> _Outcome:
    # Each claim of devices says for itself whether it was evaluated.
    claims = any(pod["spec"].get("resourceClaims") for pod, _ in request.pods)
    unknown = [r for r in refusal.unevaluated if not (claims and devices.REFUSAL.fullmatch(r))]
    unknown += request.unevaluated
    gates = _merged([] if refusal.stated_only else [refusal.why], list(request.bounds))
    if templates := [(pod, count) for pod, count in request.pods if not _exists(pod)]:
        space = namespace(gang.root)
        made = [(creation.as_created(pod, space, snapshot), n) for pod, n in templates]
        request = replace(request, pods=[*(e for e in request.pods if _exists(e[0])), *made])
        if creation.missing_pods(gang) > 0:
            unknown += (r for pod, _ in templates for r in creation.unevaluated(pod, snapshot))
            earlier = (gate for gate in gates if gate.reason is not Reason.RESOURCE_QUOTA)
            ending = {workload_of(holder, snapshot) for gate in earlier for holder in gate.holders}
            gates = _merged(gates, list(creation.obstacles(made, gang, snapshot, ending)))
    unknown += (rule for pod, _ in request.pods for rule in unevaluated.in_pod(pod))

    owner = top_owner(gang.root, snapshot)
    now = fit.explain(request, snapshot, own)
    unknown += now.unevaluated
    nodes, passing = now.obstacle, False
    if nodes and nodes.prospect is Outlook.NEVER and not refusal.unevaluated:
        if rollout := replicas.in_a_rollout(gang, request, own, snapshot):
            nodes, passing = rollout[0], not rollout[1]
    elif nodes and nodes.prospect is Outlook.TURN and any(gate.holders for gate in gates):
        ended = frozenset(workload_of(h, snapshot) for gate in gates for h in gate.holders)
        later = fit.explain(request, snapshot, own, ended).obstacle
        nodes = replace(nodes, holders=later.holders if later else ())
    obstacles = list(filter(None, [nodes, *gates] if refusal.at_nodes else [*gates, nodes]))
    if refusal.stated_only and not _bears_out(obstacles, refusal):
        obstacles.insert(0, _as_stated(refusal.why, is_explained=bool(unknown or obstacles)))

    decisive = min(obstacles, key=lambda each: _GRAVEST_FIRST.index(each.prospect))
    why = _combined(decisive, obstacles)
    why = replace(why, holders=tuple(h for h in why.holders if top_owner(h, snapshot) != owner))
    why = replicas.among_siblings(why, gang, request, own, snapshot)
    by_nodes = decisive is nodes and _is_of_the_nodes(decisive.reason)
    doubt = request.doubt or now.doubt
    if unknown and (by_nodes or why.prospect in (Outlook.TURN, Outlook.UNKNOWN)):
        why = why.doubted(f"gpulab has not evaluated {some(dict.fromkeys(unknown))}")
    elif doubt and why.prospect is Outlook.TURN:
        why = why.doubted(doubt)
    elif unknown or doubt:
        why = replace(why, command=None)
    if request.no_preemption and why.prospect is Outlook.TURN:
        why = replace(why, notes=(*why.notes, request.no_preemption))
    first = obstacles[0]
    present = first.reason if first is not decisive and not refusal.at_nodes else None
    return _Outcome(request, why, present, by_nodes, now.nodes, passing)


def _exists(pod: Obj) -> bool:
    return "uid" in (pod.get("metadata") or {})


def _is_of_the_nodes(reason: Reason) -> bool:
    return reason.family in _OF_THE_NODES or reason is Reason.UNKNOWN_RESOURCE


def _merged(stated: list[Explanation], derived: list[Explanation]) -> list[Explanation]:
    """What the objects show is newer than a refusal for the same reason, and stands in for it."""
    merged = []
    for gate in stated:
        same = next((each for each in derived if each.reason is gate.reason), None)
        merged.append(derived.pop(derived.index(same)) if same else gate)
    return merged + derived


def _bears_out(obstacles: Sequence[Explanation], refusal: Refusal) -> bool:
    """Whether the numbers found what the scheduler was stopped by, or something that lasts."""
    if any(each.prospect in (Outlook.NEVER, Outlook.HELD) for each in obstacles):
        return True
    if refusal.reason.outlook is Outlook.NEVER and refusal.cause is Cause.MISCONFIGURED:
        return False  # it was refused before any node was looked at
    return bool(obstacles)


def _as_stated(stated: Explanation, is_explained: bool) -> Explanation:
    return stated.doubted() if is_explained else stated.doubted(_STALE)


def _combined(decisive: Explanation, obstacles: Sequence[Explanation]) -> Explanation:
    """One explanation of several obstacles, with no advice that another of them would defeat."""
    if not (others := [each for each in obstacles if each is not decisive]):
        return decisive
    found = replace(decisive, command=None)
    if decisive.prospect is Outlook.TURN:
        holders = tuple(holder for each in obstacles for holder in each.holders)
        numbers = (n for each in others if each.holders for n in each.numbers)
        return replace(found, fix=None, holders=holders, numbers=(*found.numbers, *numbers))
    lasting = [each for each in others if each.prospect is Outlook.NEVER]
    if lasting and decisive.reason.family is Cause.QUOTA:
        # More quota would only let it hold GPUs that it cannot use.
        return replace(found, fix=lasting[-1].fix, numbers=(*found.numbers, *lasting[-1].numbers))
    lasting = [each for each in lasting if each.reason is not decisive.reason]
    later = (": ".join(filter(None, (f"it also meets {e.reason}", e.fix))) for e in lasting)
    return replace(found, notes=(*found.notes, *later))


def _with_autoscaler(why: Explanation, outcome: _Outcome, snapshot: Snapshot) -> Explanation:
    pods = [pod for pod, _ in outcome.request.pods if _exists(pod)]
    said = autoscalers.last_word(pods, snapshot)
    if said and autoscalers.says_coming(said) and why.reason is not Reason.NO_SUCH_OBJECT:
        outlook = Outlook.TURN if why.prospect is Outlook.TURN else None
        fix, notes = "wait for the new node", (f"an autoscaler says: {said.get('message')}",)
        return Explanation(Reason.SCALING_UP, fix, None, why.numbers, why.holders, outlook, notes)
    if not outcome.by_nodes or why.prospect is not Outlook.NEVER:
        return why
    if said:
        note = f"an autoscaler says: {said.get('message')}"
        is_final = autoscalers.says_never(said)
        return replace(why, notes=(*why.notes, note)) if is_final else why.doubted(note)
    is_unasked = not pods and snapshot.derive(autoscalers.is_in_a_cloud)
    if is_unasked or snapshot.derive(autoscalers.is_present):
        return why.doubted("an autoscaler may add a node that it fits")
    return why
