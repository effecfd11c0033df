"""A scenario whose watches freeze, as they do behind a load balancer that drops them."""

import pytest

from driver import job, read_until, write_scenario
from gpulab.kube.objects import JOB, POD, Ref
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

BODY = """
jobs = lab.submit("job.yaml")
lab.expect(jobs, running=1, hold=0)
print("running in", lab.namespace, flush=True)
input()
lab.expect(jobs, running=1, hold=1, timeout=3)
"""


@pytest.mark.parametrize(
    ("lasting", "code", "said"),
    [
        (False, 1, "FAILED"),
        pytest.param(True, 3, "did not catch up with the API server", marks=pytest.mark.slow),
    ],
)
def test_a_hold_does_not_pass_on_frozen_watches(gpulab, proxy, tmp_path, lasting, code, said):
    scenario = write_scenario(tmp_path / "frozen", BODY, job=job("train"))
    with proxy.guest().started("run", scenario, "--yes") as run:
        namespace = read_until(run, "running in").split()[-1]
        proxy.freeze_watches(new_ones_too=lasting)
        gpulab.kube.patch(Ref(JOB, "train", namespace), {"spec": {"suspend": True}})
        wait_for(
            "the pod", lambda: "it is there" if gpulab.kube.items(POD, namespace) else None, 60
        )
        output, _ = run.communicate("\n")
    assert (run.returncode, said in output, "PASSED" in output) == (code, True, False), output
