"""A job that waits on a tainted ResourceFlavor starts when the taint is removed."""

from gpulab import Lab, scenario


@scenario(needs=["kueue"], gpus=8)
def run(lab: Lab) -> None:
    with lab.step("The job does not tolerate the flavor's taint, so it waits"):
        lab.apply("manifests/queue.yaml")
        job = lab.submit("manifests/job.yaml")
        lab.expect(job, pending=1, hold=3)

    with lab.step("With the taint gone, it runs"):
        lab.apply("manifests/untainted.yaml")
        lab.expect(job, running=1)
