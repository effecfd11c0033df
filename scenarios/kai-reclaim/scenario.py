"""A borrower of the whole cluster gives back a peer's quota, and keeps its own."""

from gpulab import Control, Lab, scenario

NO_SHARE = Control(
    "the peer has no quota or weight",
    replace={"manifests/queues.yaml": "manifests/queues-no-share.yaml"},
    fails_at=2,
    instead=dict(pending=3, because="capacity"),
    settle=5,  # KAI would have evicted within a cycle or two, of a second each
)


@scenario(needs=["kai"], gpus=64, scales=True, fills=True, control=NO_SHARE)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask(
        "Team A has a quota of 40 GPUs and asks for 64. B is idle. How many does A get?",
        ["40", "52", "64"],
        answer="64",
    )
    with lab.step("Alone, team A takes all 64 GPUs"):
        team_a = lab.submit("manifests/team-a.yaml", copies=8)
        lab.expect(team_a, running=8)

    lab.ask(
        "Team B asks for its quota of 24, on a full cluster. What happens?",
        ["B waits", "three of A's jobs are evicted", "all of A's jobs are evicted"],
        answer="three of A's jobs are evicted",
    )
    with lab.step("Team B reclaims the 24 that are its quota"):
        team_b = lab.submit("manifests/team-b.yaml", copies=3)
        lab.expect(team_b, running=3)
        lab.advance("10s", or_wait=True)  # until the evicted Jobs have made new pods
        lab.expect(team_a, running=5, pending=3, evicted=3, evicted_because="reclaim")

    lab.ask("Team B asks for 16 more. Does it get them?", ["yes", "no"], answer="no")
    with lab.step("Team B wants more, but team A keeps its own 40"):
        team_b += lab.submit("manifests/team-b.yaml", copies=2)
        lab.expect(team_b, running=3, pending=2, because="capacity")
        lab.expect(team_a, running=5, pending=3, because="capacity", evicted=3)
