"""The v3.0 upgrade, rehearsed: fractions stop, are migrated, and run again with their limits."""

from gpulab import Control, Lab, scenario
from gpulab.fractions import rehearsal

SIZE = "nvidia.com/container.model.gpu-memory.limit"
PORTION = "kai.scheduler/container.tune.gpu-memory.portion.limit"
OLD_DRIVER = {
    "nvidia.com/cuda.driver-version.full": "580.126.20",
    "nvidia.com/cuda.runtime-version.full": "13.0",
}


def limits(pods: list[dict], key: str) -> list[str | None]:
    return [pod["metadata"]["annotations"].get(key) for pod in pods]


def one_runs_without_its_limit(lab: Lab) -> bool:
    pods = lab.objects("v1", "Pod")
    nightly = [pod for pod in pods if pod["metadata"]["name"].startswith("nightly")]
    return limits(nightly, PORTION) == [None] and nightly[0]["status"]["phase"] == "Running"


NOT_MIGRATED = Control(
    "the team's own manifests are not migrated",
    replace={"manifests/nightly-migrated.yaml": "manifests/nightly.yaml"},
    fails_at=3,
    instead=one_runs_without_its_limit,
    settle=3,  # a pod has its annotations from the start
)


@scenario(
    needs=["kai"],
    pins={"kai": "v0.15.2"},
    values={"kai": {"global": {"gpuSharing": True}}},
    control=NOT_MIGRATED,
)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")
    lab.nodes(labels=OLD_DRIVER)

    lab.ask("Three pods may burst past their fraction. Where does each say how far?")
    with lab.step("Before the upgrade, the limit is a variable"):
        serve, tune = lab.submit("manifests/serve.yaml"), lab.submit("manifests/tune.yaml")
        lab.expect(serve + tune, running=3)
        lab.check("no pod has the annotation", lambda: limits(lab.pods(tune), PORTION) == [None])

    lab.ask("The drivers and KAI are upgraded. Which of the three pods can keep running?")
    with lab.step("All stop, and run again with the limit as an annotation"):
        before = {pod["metadata"]["uid"] for pod in lab.pods(serve + tune)}
        outcome = rehearsal.upgrade(lab, "stack-first", kai="v0.16.9")
        lab.expect(serve + tune, running=3)
        lab.check(
            "each is a new pod, and carries its limit",
            lambda: (
                before.isdisjoint(pod["metadata"]["uid"] for pod in lab.pods(serve + tune))
                and limits(lab.pods(serve), SIZE) == ["16G", "16G"]
                and limits(lab.pods(tune), PORTION) == ["0.5"]
            ),
        )
        lab.check(
            f"verify passes; fractions were unavailable for {outcome.unavailable_seconds} s",
            lambda: outcome.exit_code == 0,
            hold=0,
        )

    lab.ask("That night a job comes from the team's repository. Did the upgrade migrate it?")
    with lab.step("A later job has its limit only if its file was migrated"):
        nightly = lab.submit("manifests/nightly-migrated.yaml")
        lab.expect(nightly, running=1)
        lab.check("it carries its limit", lambda: limits(lab.pods(nightly), PORTION) == ["0.5"])
