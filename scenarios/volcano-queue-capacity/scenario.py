"""A queue borrows the cluster, and the capacity plugin reclaims a peer's deserved share."""

from gpulab import Control, Lab, scenario

NOT_RECLAIMABLE = Control(
    "the borrower is not reclaimable",
    replace={"manifests/queues.yaml": "manifests/queues-not-reclaimable.yaml"},
    fails_at=2,
    instead=dict(pending=3, because="capacity"),
    settle=5,  # Volcano would have reclaimed within a cycle or two, of a second each
)


@scenario(needs=["volcano"], gpus=64, scales=True, fills=True, control=NOT_RECLAIMABLE)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask("Team A deserves 48 GPUs and asks for 64. B is idle. How many does A get?")
    with lab.step("Alone, team A takes all 64 GPUs"):
        team_a = lab.submit("manifests/team-a.yaml", copies=8)
        lab.expect(team_a, running=8)

    lab.ask("Team B deserves 16 and submits three jobs of 8. How many run?")
    with lab.step("Team B asks for 24, and reclaims the 16 that it deserves"):
        team_b = lab.submit("manifests/team-b.yaml", copies=3)
        lab.expect(team_b, running=2, pending=1, because="capacity")
        lab.expect(
            team_a, running=6, pending=2, because="capacity", evicted=2, evicted_because="reclaim"
        )
