"""Jobs of a higher priority get fewer GPUs."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "To get ahead, a team gave its training jobs a higher priority. Since then only two of its "
    "four jobs run, in an idle cluster. Make all four run. The team's quota stays at 16 GPUs.",
    edit=["queue.yaml", "job.yaml"],
    hints=[
        "Read KAI's own message in `gpulab why`.",
        "KAI lends idle GPUs only to jobs that it can evict. From a priority of 100 up, it cannot.",
        "`kubectl get priorityclasses` shows the values. Go back to `train`.",
    ],
)


def quotas(lab: Lab) -> dict[str, float]:
    return {queue.name: queue.quota or 0 for queue in lab.queues()}


def gpus(pod: dict) -> int:
    return int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))


@scenario(needs=["kai"], gpus=32, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    with lab.step("Four jobs run, two of them on borrowed GPUs"):
        jobs = lab.submit("job.yaml", copies=4)
        lab.expect(jobs, running=4)
        lab.check("the quota is still 16", lambda: quotas(lab).get("speech") == 16)
        lab.check("they hold 32 GPUs", lambda: sum(map(gpus, lab.pods(jobs))) == 32)
