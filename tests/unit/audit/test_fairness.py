from gpulab.audit.fairness import judge
from gpulab.audit.timeline import Share, Span, order, shares


def verdicts(*runs):
    made = [{t: Share(0, 0, 0, seconds, 0) for t, seconds in run.items()} for run in runs]
    found = judge(made, {"a": 25, "b": 75})
    return {finding.subject or finding.check: finding.verdict for finding in found}


def test_only_time_under_contention_counts():
    spans = [
        Span("a", "a1", 0, 1),  # evicted
        Span("a", "a1", 4, 7, completed=True),
        Span("b", "b1", 1, 4, completed=True),
        Span("b", "b2", 7, 10, completed=True),
    ]
    assert shares(spans, gpus=8) == {"a": Share(0, 4, 7, 8, 1), "b": Share(1, 6, 10, 24, 0)}
    late = shares(spans, gpus=8, submitted=2)
    assert (late["a"].gpu_seconds, late["b"].gpu_seconds) == (0, 16)


def test_no_order_is_claimed_more_finely_than_it_was_observed():
    assert order({"c": 1.0, "a": 1.1, "b": 2.0}) == "a = c < b"


def test_runs_can_agree_and_still_be_unfair():
    found = verdicts({"a": 50, "b": 50}, {"a": 52, "b": 48})
    assert (found["reproducible"], found["a"]) == ("agree", "off-weight")


def test_runs_can_be_fair_on_average_and_disagree():
    found = verdicts({"a": 10, "b": 90}, {"a": 40, "b": 60})
    assert (found["reproducible"], found["a"]) == ("disagree", "by-weight")
