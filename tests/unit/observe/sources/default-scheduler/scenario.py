"""The ways to wait with no queue in front of kube-scheduler."""

from gpulab import scenario


@scenario()
def run(lab):
    lab.finish(lab.submit("done.yaml"), 1)
    lab.expect(lab.submit("wide.yaml"), running=1)
    lab.expect(lab.submit("gang.yaml"), pods=3)
    lab.expect(lab.submit("late.yaml"), pending=1)
    lab.expect(lab.submit("nowhere.yaml"), pending=1)
    lab.apply("quota.yaml")
    lab.check("the quota is in force", lambda: lab.objects("v1", "ResourceQuota")[0].get("status"))
    lab.expect(lab.submit("limited.yaml"), pending=1)
