"""One node missed the driver upgrade. It still takes whole-GPU pods, so only a check shows it."""

from gpulab import Control, Lab, scenario
from gpulab.fractions import rehearsal

R615, R580 = ("615.71.09", "13.4"), ("580.126.20", "13.0")
MISSED = {"example.com/missed": "true"}


def driver(version: str, cuda: str) -> dict[str, str]:
    """The labels by which GPU Feature Discovery reports a driver."""
    return {
        "nvidia.com/cuda.driver-version.full": version,
        "nvidia.com/cuda.runtime-version.full": cuda,
    }


def named(rows: list) -> set[str]:
    """The nodes that fail a check."""
    return {row.where for row in rows if row.failed and row.where.startswith("Node ")}


def every_driver_passes(lab: Lab) -> bool:
    drivers = [row for row in rehearsal.check(lab) if row.subject == "driver"]
    return bool(drivers) and all(row.fix is None for row in drivers)


ALL_UPGRADED = Control(
    "every node is on r615",
    vary={"one node's driver": R615},
    fails_at=2,
    instead=every_driver_passes,
    settle=3,  # the check reads labels that are already set
)


@scenario(needs=["kai"], values={"kai": {"global": {"gpuSharing": True}}}, control=ALL_UPGRADED)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")
    lab.nodes(labels=driver(*R615))
    (node,) = lab.nodes(count=1, labels=MISSED | driver(*lab.vary("one node's driver", R580)))

    lab.ask("One node is still on r580. Does a job that is sent there notice?")
    with lab.step("The node takes a whole-GPU job like any other"):
        whole = lab.submit("manifests/whole.yaml")
        lab.expect(whole, running=1)

    lab.ask("The nodes are Ready, and jobs run. What would show the difference?")
    with lab.step("fractions check names that node, and no other"):
        lab.check(f"only {node} fails", lambda: named(rehearsal.check(lab)) == {f"Node {node}"})

    lab.ask("verify also runs a small fraction on each node. Does that alone find the old driver?")
    with lab.step("fractions verify names it too"):
        rows = rehearsal.verify(lab)
        lab.check(f"only {node} fails", lambda: named(rows) == {f"Node {node}"}, hold=0)
