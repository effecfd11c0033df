"""The ways to wait in Kueue, with and without its word."""

from gpulab import scenario


@scenario(needs=["kueue"])
def run(lab):
    lab.apply("queues.yaml")
    lab.expect(lab.submit("held.yaml"), pending=1)
    lab.expect(lab.submit("lost.yaml"), pending=1)
    lab.expect(lab.submit("twin.yaml", copies=2), running=1, pending=1)
    lab.expect(lab.submit("twin.yaml"), pending=1)
    lab.expect(lab.submit("head.yaml"), pending=1)
    lab.expect(lab.submit("behind.yaml"), pending=1)
