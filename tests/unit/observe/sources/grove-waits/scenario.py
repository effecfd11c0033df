"""The ways for a PodGang to wait, under kube-scheduler."""

from gpulab import scenario


@scenario(needs=["grove"])
def run(lab):
    lab.expect(lab.submit("wide.yaml"), pending=1, because="held", pods=1)
    lab.apply("quota.yaml")
    lab.check("the quota is in force", lambda: lab.objects("v1", "ResourceQuota")[0].get("status"))
    lab.expect(lab.submit("limited.yaml"), pending=2, pods=0)
