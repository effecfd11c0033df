"""One PodCliqueSet becomes cliques, a scaling group, PodGangs and pods that start in order."""

from gpulab import Control, Lab, scenario

NO_SUCH_GPU = Control(
    "decode selects a GPU that no node has",
    replace={"manifests/chat.yaml": "manifests/chat-no-such-gpu.yaml"},
    fails_at=2,
    instead=dict(running=0, pods=3),
)

FRONTEND, PREFILL, DECODE = "chat-0-frontend", "chat-0-model-0-prefill", "chat-0-model-0-decode"
#: The cliques of each PodGang.
GANGS = {
    "chat-0": {FRONTEND, PREFILL, DECODE},
    "chat-0-model-0": {"chat-0-model-1-prefill", "chat-0-model-1-decode"},
}


def names(lab: Lab, kind: str) -> set[str]:
    return {obj["metadata"]["name"] for obj in lab.objects("grove.io/v1alpha1", kind)}


def gangs(lab: Lab) -> dict[str, set[str]]:
    return {
        gang["metadata"]["name"]: {clique["name"] for clique in gang["spec"]["podgroups"]}
        for gang in lab.objects("scheduler.grove.io/v1alpha1", "PodGang")
    }


def statuses(lab: Lab, clique: str) -> list[dict]:
    pods = lab.objects("v1", "Pod")
    return [
        pod["status"] for pod in pods if pod["metadata"]["labels"]["grove.io/podclique"] == clique
    ]


def started_after(lab: Lab, later: str, earlier: str) -> bool:
    """No container of one clique started before every pod of another was Ready."""
    ready = [
        condition["lastTransitionTime"]
        for status in statuses(lab, earlier)
        for condition in status["conditions"]
        if condition["type"] == "Ready"
    ]
    started = [
        status["containerStatuses"][0]["state"]["running"]["startedAt"]
        for status in statuses(lab, later)
    ]
    return min(started) >= max(ready)


@scenario(needs=["grove"], gpus=48, scales=True, control=NO_SUCH_GPU)
def run(lab: Lab) -> None:
    lab.ask("A set has a frontend and two copies of a model, and needs one. How many gangs is it?")
    with lab.step("One set becomes five cliques, a scaling group and two PodGangs"):
        chat = lab.submit("manifests/chat.yaml")
        cliques = set().union(*GANGS.values())
        lab.check("there are five cliques", lambda: names(lab, "PodClique") == cliques)
        lab.check(
            "the model is one scaling group",
            lambda: names(lab, "PodCliqueScalingGroup") == {"chat-0-model"},
        )
        lab.check("the second copy is a PodGang of its own", lambda: gangs(lab) == GANGS)

    lab.ask("A copy of the model is two prefill pods and one decode pod. How many pods run?")
    with lab.step("Both PodGangs run"):
        lab.expect(chat, running=2, pods=7)

    lab.ask("The pods of the first PodGang got their nodes together. Did they start together?")
    with lab.step("The frontend starts first, then prefill, then decode", needs="containers"):
        lab.expect(chat, ready=7)
        lab.check("prefill waited for the frontend", lambda: started_after(lab, PREFILL, FRONTEND))
        lab.check("decode waited for prefill", lambda: started_after(lab, DECODE, PREFILL))
