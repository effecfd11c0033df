"""Kueue does not see a GPU fraction, and admits it against a full quota."""

from gpulab import Control, Lab, scenario

WHOLE = Control(
    "the later jobs ask for whole GPUs",
    replace={"manifests/half.yaml": "manifests/half-as-whole.yaml"},
    fails_at=2,
    instead=dict(pending=4, because="quota"),
    settle=5,  # Kueue admits in the same cycle that would otherwise refuse
)


@scenario(
    needs=["kueue", "kai"], values={"kai": {"global": {"gpuSharing": True}}}, gpus=3, control=WHOLE
)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask("The quota is one GPU. How many of two 1-GPU jobs does Kueue admit?")
    with lab.step("One whole GPU fills the quota"):
        whole = lab.submit("manifests/whole.yaml", copies=2)
        lab.expect(whole, running=1, pending=1, because="quota")

    lab.ask("Four more jobs in that queue ask for half of a GPU each. How many run?")
    with lab.step("Four halves run beside it, and Kueue counts none of them"):
        halves = lab.submit("manifests/half.yaml", copies=4)
        lab.expect(halves, running=4)
        lab.check("Kueue has admitted five jobs, and counts one GPU", lambda: use(lab) == (5, "1"))
        lab.expect(whole, running=1, pending=1, because="quota")


def use(lab: Lab) -> tuple[int, str]:
    """The team's admitted workloads and their GPUs, by Kueue's own count."""
    queues = lab.objects("kueue.x-k8s.io/v1beta2", "ClusterQueue")
    (status,) = (queue["status"] for queue in queues if queue["metadata"]["name"] == "team")
    return status["admittedWorkloads"], status["flavorsUsage"][0]["resources"][0]["total"]
