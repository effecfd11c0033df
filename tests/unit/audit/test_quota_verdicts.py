import pytest

from gpulab.audit import quota as verdicts
from gpulab.audit.quota import Outcome
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Refusal

IN_USE = Explanation(Reason.QUOTA_IN_USE)
GPUS = 'pods "x" is forbidden: exceeded quota: most, requested: requests.nvidia.com/gpu=1, used: 3'
PODS = 'pods "x" is forbidden: exceeded quota: most, requested: pods=1, used: pods=4'
DOWN = 'Internal error occurred: failed calling webhook "{}": failed to call webhook'
DENIED = 'admission webhook "{}" denied the request: name a queue'
OWN = "mjob.kb.io"


@pytest.mark.parametrize(
    ("check", "message", "verdict"),
    [
        ("over-quota", GPUS, "refused"),
        ("opt-out", GPUS, "refused"),
        ("over-quota", PODS, "inconclusive"),
        ("controller-down", DOWN.format(OWN), "refused"),
        ("controller-down", DOWN.format("policy.example.com"), "inconclusive"),
        ("controller-down", 'jobs.batch "over" already exists', "inconclusive"),
        ("opt-out", DOWN.format(OWN), "inconclusive"),
        ("recovery", DOWN.format(OWN), "inconclusive"),
        ("opt-out", DENIED.format(OWN), "refused"),
        ("opt-out", DENIED.format("policy.example.com"), "inconclusive"),
        ("opt-out", 'pods is forbidden: User "x" cannot create resource "pods"', "inconclusive"),
        ("over-quota", DENIED.format(OWN), "inconclusive"),
    ],
)
def test_only_a_gpu_quota_or_the_schedulers_webhook_refuses(check, message, verdict):
    outcome = verdicts.outcome_of_rejection(message, check, [OWN])
    assert outcome.verdict == verdict and message in outcome.message


@pytest.mark.parametrize(
    ("refusal", "verdict"),
    [
        (Refusal("kueue", IN_USE, "insufficient unused quota"), "held"),
        (Refusal("ResourceQuota", Explanation(Reason.RESOURCE_QUOTA), GPUS), "refused"),
        (Refusal("ResourceQuota", Explanation(Reason.RESOURCE_QUOTA), PODS), "inconclusive"),
        (Refusal("volcano", IN_USE, "pod group is not ready", inferred=True), "inconclusive"),
        *(
            (Refusal("kai", Explanation(r), "no"), "inconclusive")
            for r in Reason
            if r.family != "quota"
        ),
    ],
)
def test_only_a_stated_quota_holds(refusal, verdict):
    assert verdicts.outcome_of_wait(refusal).verdict == verdict


@pytest.mark.parametrize(
    ("back", "verdict"),
    [
        ("held", "held"),
        ("refused", "held"),
        ("inconclusive", "inconclusive"),
        ("bypassed", "inconclusive"),
    ],
)
def test_silence_is_held_only_if_quota_holds_the_job_after_the_outage(back, verdict):
    silence = verdicts.outcome_of_silence(2)
    assert silence.verdict == "inconclusive"
    assert verdicts.after_silence(silence, Outcome(back, "")).verdict == verdict
