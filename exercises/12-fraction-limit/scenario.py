"""After an upgrade, a fraction's limit is no longer read."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "This job has a quarter of a GPU, and may burst to half. It says so in a variable, which "
    "Run:ai v3.0 no longer reads. Write the limit in the new way, and keep the quarter as it is.",
    edit=["job.yaml"],
    hints=[
        "Deleting the variable loses the limit: the job could no longer burst.",
        "The limit is now an annotation of the pod, with the container's name in its key.",
        "`gpulab fractions migrate --write job.yaml` makes the change. Read the diff that it "
        "shows without `--write` first.",
    ],
)
LIMIT = "kai.scheduler/container.train.gpu-memory.portion.limit"


@scenario(
    needs=["kai"], gpus=1, values={"kai": {"global": {"gpuSharing": True}}}, exercise=EXERCISE
)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    with lab.step("The job runs on a quarter of a GPU, with its limit as an annotation"):
        job = lab.submit("job.yaml")
        lab.expect(job, running=1)
        (pod,) = lab.pods(job)
        notes, container = pod["metadata"]["annotations"], pod["spec"]["containers"][0]
        variables = [each["name"] for each in container.get("env", [])]
        lab.check("it asks for 0.25 of a GPU", lambda: notes.get("gpu-fraction") == "0.25")
        lab.check("the old variable is gone", lambda: "RUNAI_GPU_MEMORY_LIMIT" not in variables)
        lab.check("an annotation lets it burst to 0.5", lambda: notes.get(LIMIT) == "0.5")
