"""`gpulab plan` against the same change made for real, on a few of the generated clusters."""

import pytest

from predicts.changes import SHAPE
from predicts.plan_trial import trial
from predicts.trial import original

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(("scheduler", "seed"), [("kueue", 107), ("kai", 3), ("volcano", 104)])
def test_the_change_does_what_was_planned(tmp_path, scheduler, seed):
    with original(tmp_path, scheduler, SHAPE) as lab:
        outcome = trial(lab, seed)
    assert outcome.agrees
    assert outcome.changed
    assert outcome.verdict != "cannot-tell"


def test_a_rollout_of_a_stateful_set_that_waits_is_no_pass(tmp_path):
    """With its larger pods, this seed's StatefulSet never starts."""
    with original(tmp_path, "kueue", SHAPE) as lab:
        outcome = trial(lab, 5)
    assert outcome.change == "roll out store with more GPUs" and outcome.agrees


@pytest.mark.slow
def test_a_rollout_whose_second_pod_can_never_start_is_unsafe(tmp_path):
    """Its first new pod only waits its turn, and then takes the one node that would fit either."""
    with original(tmp_path, "kueue", SHAPE) as lab:
        outcome = trial(lab, 124)
    assert (outcome.change, outcome.verdict) == ("roll out serve with more GPUs", "unsafe")
