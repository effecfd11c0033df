"""The queue's guarantee holds, in a case in which `gpulab check` saw otherwise."""

from gpulab import Lab, scenario


@scenario(needs=["volcano"], shape="shape.yaml")
def run(lab: Lab) -> None:
    lab.apply("queues.yaml")

    with lab.step("job-1 arrives: 1 pod of 4 GPUs in blue, with priority 50"):
        lab.submit("jobs/job-1.yaml")
        lab.settle()

    with lab.step("job-2 arrives: 3 pods of 8 GPUs in gold, with priority 90"):
        lab.submit("jobs/job-2.yaml")
        lab.settle()

    with lab.step("job-3 arrives: 5 pods of 8 GPUs in red, with priority 50"):
        lab.submit("jobs/job-3.yaml")
        lab.settle()

    with lab.step("job-4 arrives: 1 pod of 8 GPUs in green, with priority 90"):
        job_4 = lab.submit("jobs/job-4.yaml")
        lab.settle()

    with lab.step("job-5 arrives: 2 pods of 8 GPUs in blue, with priority 50"):
        lab.submit("jobs/job-5.yaml")
        lab.settle()

    with lab.step("job-6 arrives: 2 pods of 4 GPUs in red, with priority 50"):
        lab.submit("jobs/job-6.yaml")
        lab.settle()

    with lab.step("job-7 arrives: 1 pod of 8 GPUs in red, with priority 10"):
        lab.submit("jobs/job-7.yaml")
        lab.settle()

    with lab.step("job-4 ends"):
        lab.delete(job_4)
        lab.settle()

    with lab.step("job-8 arrives: 1 pod of 4 GPUs in green, with priority 90"):
        lab.submit("jobs/job-8.yaml")
        lab.settle()

    with lab.step("job-9 arrives: 3 pods of 1 GPU in green, with priority 50"):
        job_9 = lab.submit("jobs/job-9.yaml")
        lab.settle()

    with lab.step("The queue's guarantee holds"):
        lab.advance("3600s")
        lab.expect(job_9, running=1, timeout=5)
