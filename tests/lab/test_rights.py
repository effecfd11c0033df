"""A user with rights in one namespace, under the real authorizer."""

import json

import pytest

from driver import job, read_until
from gpulab.kube.client import Forbidden, Kube
from gpulab.kube.objects import POD, Kind, Ref, condition, new, phase
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

RBAC = "rbac.authorization.k8s.io"
READ = ["get", "list", "watch"]


@pytest.fixture
def grant(gpulab, proxy, space):
    """Lets the proxy's user read these resources, in the namespace or everywhere."""
    proxy.user, made = space, []

    def allow(resources, everywhere=False):
        prefix, where = ("Cluster", None) if everywhere else ("", space)
        role = Ref(Kind(f"{RBAC}/v1", f"{prefix}Role"), f"{space}-{len(made)}", where)
        binding = Ref(Kind(f"{RBAC}/v1", f"{prefix}RoleBinding"), role.name, where)
        rules = [{"apiGroups": ["*"], "resources": resources, "verbs": READ}]
        to = {"apiGroup": RBAC, "kind": role.kind.name, "name": role.name}
        gpulab.kube.create(new(role, rules=rules))
        gpulab.kube.create(new(binding, roleRef=to, subjects=[{"kind": "User", "name": space}]))
        made.extend([role, binding])

    yield allow
    for ref in made:
        gpulab.kube.delete(ref)


def submit(gpulab, namespace, *arguments):
    manifest = job(*arguments)
    manifest["metadata"]["namespace"] = namespace
    gpulab.kube.create(manifest)


@pytest.fixture
def team(gpulab, space):
    """The namespace, with a Job that runs and one that fits no node."""
    submit(gpulab, space, "runs", 1)
    submit(gpulab, space, "waits", 9)

    def undecided():
        pods = gpulab.kube.items(POD, space)
        states = {condition(pod, "PodScheduled").get("reason") or phase(pod) for pod in pods}
        return None if states == {"Running", "Unschedulable"} else str(states)

    wait_for("the Jobs", undecided, 60)
    return space


def states(status):
    return {row["name"]: (row["state"], row["because"]) for row in status["workloads"]}


def hidden(status):
    return {part["what"]: part["needs"] for part in status["hidden"]}


BOTH = {"runs": ("running", None), "waits": ("pending", "capacity")}


def test_status_shows_the_kubeconfigs_namespace_and_names_the_rest(proxy, grant, team):
    grant(["*"])
    proxy.write_kubeconfig(namespace=team)
    status = proxy.guest().status()
    assert (status["namespace"], states(status)) == (team, BOTH)
    assert "no node lists" not in status["workloads"][1]["message"]
    assert (status["nodes"], status["queues"], status["problems"]) == ([], [], {})
    assert hidden(status)["other namespaces"] == ["list pods in all namespaces"]
    assert hidden(status)["nodes"] == ["list nodes", "list pods in all namespaces"]
    assert "list clusterqueues.kueue.x-k8s.io" in hidden(status)["queues"]
    assert "components" in hidden(status) and "some workloads" not in hidden(status)


def test_no_map_is_drawn_without_the_pods_of_other_namespaces(proxy, grant, team):
    grant(["pods", "jobs"])
    grant(["nodes"], everywhere=True)
    output = proxy.guest()("status", "-n", team)
    assert "waits  pending  capacity" in output and "[" not in output
    assert f"Workloads of namespace {team} only" in output
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "nodes list pods in all namespaces" in lines
    assert f"list deployments.apps in namespace {team}" in output


def test_status_watch_follows_one_namespace(gpulab, proxy, grant, team):
    grant(["*"])
    with proxy.guest().started("status", "--watch", "-n", team) as watching:
        assert "list nodes" in read_until(watching, "waits")
        submit(gpulab, team, "later", 1)
        read_until(watching, "later")


def test_a_command_says_which_right_it_needs(proxy, grant, space):
    grant(["*"])
    guest = proxy.guest()
    assert "list pods in namespace default; name a namespace of yours" in guest("status", code=3)
    output = guest("run", "kueue-preemption", "--yes", code=3)
    assert f'User "{space}" cannot' in output and "Traceback" not in output
    with pytest.raises(Forbidden) as raised:
        Kube(proxy.kubeconfig).delete(Ref(POD, "any", space))
    assert raised.value.right == f"delete pods in namespace {space}"


def test_a_probe_that_the_user_may_not_make_is_no_broken_component(proxy, grant, team):
    grant(["*"], everywhere=True)
    status = proxy.guest().status()
    assert (status["problems"], status["namespace"], states(status)) == ({}, None, BOTH)
    assert "kueue" in status["versions"] and status["nodes"]
    ((what, (right,)),) = hidden(status).items()
    assert what == "components" and right.startswith("create ")


def test_a_namespace_filters_only_the_workloads_of_a_full_user(gpulab, team):
    ours, other = (json.loads(gpulab("status", "--json", "-n", n)) for n in (team, "default"))
    assert (states(ours), states(other), other["hidden"]) == (BOTH, {}, [])
    assert [held for node in other["nodes"] for held in node["holders"]] == [f"{team}/runs"]
