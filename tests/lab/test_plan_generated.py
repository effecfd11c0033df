"""`gpulab plan` against the same change made for real, on a few of the generated clusters."""

import pytest

from predicts.changes import SHAPE
from predicts.plan_trial import trial
from predicts.trial import original

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(("scheduler", "seed"), [("kueue", 5), ("kai", 3), ("volcano", 104)])
def test_the_change_does_what_was_planned(tmp_path, scheduler, seed):
    with original(tmp_path, scheduler, SHAPE) as lab:
        outcome = trial(lab, seed)
    assert outcome.agrees
    assert outcome.changed
    assert outcome.verdict != "cannot-tell"
