"""Two teams split a third queue's idle quota by their weights."""

from gpulab import Control, Lab, scenario

EQUAL_WEIGHTS = Control(
    "the weights are equal",
    replace={"manifests/queues.yaml": "manifests/queues-equal.yaml"},
    fails_at=3,
    instead=dict(running=3, pending=2, because="quota"),
)


@scenario(
    needs=["kueue"],
    gpus=48,
    scales=True,
    values={"kueue": "kueue-values.yaml"},
    control=EQUAL_WEIGHTS,
)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask("Team A owns 8 of a cohort's 48 GPUs, and asks for all. How many does it get?")
    with lab.step("Alone, team A borrows the whole cohort"):
        team_a = lab.submit("manifests/team-a.yaml", copies=6)
        lab.expect(team_a, running=6)

    lab.ask("Team B asks for the 8 that it owns. Does it wait for A to finish?")
    with lab.step("Team B wins back the 8 GPUs that it owns"):
        team_b = lab.submit("manifests/team-b.yaml", copies=1)
        lab.expect(team_b, running=1)
        lab.expect(team_a, running=5, pending=1, because="quota", evicted_because="reclaim")

    lab.ask("B asks for 32 more. A's weight is 3 and B's is 1: how many jobs does each run?")
    with lab.step("Both want more, and the spare 32 GPUs split 24 to 8"):
        team_b += lab.submit("manifests/team-b.yaml", copies=4)
        lab.expect(team_b, running=2, pending=3, because="quota")
        lab.expect(team_a, running=4, pending=2, because="quota", evicted=2)
