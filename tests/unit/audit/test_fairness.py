from itertools import permutations

import pytest

from gpulab.audit.fairness import Share, Span, cut, judge, order, percentages, share


def run(places, on_arrival=None):
    return dict(zip("abc", map(Share, places, on_arrival or places), strict=True))


def judged(*runs, weights=(1, 1, 2), reordered=()):
    """The verdicts by tenant or check, and whether any fails the audit."""
    weights = percentages(dict(zip("abc", weights, strict=True)))
    found = list(judge([run(places) for places in runs], weights, reordered))
    verdicts = {finding.subject or finding.check: finding.verdict for finding in found}
    return verdicts, any(finding.bad for finding in found)


def test_exact_shares_pass():
    found, failed = judged((2, 2, 4), (2, 2, 4))
    assert {found[tenant] for tenant in "abc"} == {"by-weight"} and not failed


def test_a_third_each_is_off_weight_for_every_tenant():
    found, failed = judged((4, 4, 4), (4, 4, 4))
    assert {found[tenant] for tenant in "abc"} == {"off-weight"} and failed
    assert found["reproducible"] == "agree"


@pytest.mark.parametrize("weights", [(1, 1, 2), (3, 3, 4), (1, 2, 3), (100, 100, 101), (0, 1, 1)])
def test_no_equal_split_of_any_number_of_places_passes_for_unequal_weights(weights):
    for places in range(70):
        for split in permutations((places + more) // 3 for more in range(3)):
            assert judged(split, split, weights=weights)[1], split


def test_one_place_too_many_is_off_weight_and_no_mean_hides_it():
    found, _ = judged((3, 1, 4), (1, 3, 4))
    assert [found[tenant] for tenant in "abc"] == ["off-weight", "off-weight", "by-weight"]
    assert found["reproducible"] == "disagree"


def test_a_place_that_the_weights_leave_over_may_go_to_anyone():
    found, failed = judged((3, 3, 2), (2, 3, 3), weights=(1, 1, 1))
    assert found["reproducible"] == "agree" and not failed


@pytest.mark.parametrize(("places", "weights"), [((0, 0, 0), (1, 1, 1)), ((3, 2, 3), (3, 3, 4))])
def test_too_few_places_are_no_pass(places, weights):
    found, failed = judged(places, places, weights=weights)
    assert {found[tenant] for tenant in "abc"} == {"inconclusive"} and failed


def test_dependence_on_order_is_reported_and_is_not_unfairness():
    found, failed = judged((2, 2, 4), (2, 2, 4), reordered=[run((2, 2, 4), on_arrival=(0, 8, 0))])
    assert (found["on arrival"], found["after jobs end"]) == ("dependent", "independent")
    assert not failed


@pytest.mark.parametrize(
    ("free", "weights", "places", "size"),
    [
        ([8] * 8, (1, 1, 2), 8, 8),
        ([8], (1, 1, 2), 8, 1),
        ([8] * 8, (3, 3, 4), 32, 2),
        ([8] * 8, (100, 100, 101), 8, 8),
        ([8] * 100, (1, 1, 2), 100, 8),
    ],
)
def test_close_weights_get_more_places_if_that_helps(free, weights, places, size):
    assert cut(free, percentages(dict(zip("abc", weights, strict=True)))) == (places, size)


def test_only_time_under_contention_counts():
    spans = [Span("a", 0, 1, evicted=True), Span("a", 1, 4), Span("a", 5, 9)]
    assert share(spans, 8, (2, 7), places=1, on_arrival=1) == Share(1, 1, 1, 32, 0, 5, 9)


def test_no_order_is_claimed_more_finely_than_it_was_observed():
    assert order({"c": 1.0, "a": 1.1, "b": 2.0}) == "a = c < b"
    assert order({"a": None, "b": 2.0, "c": None}) == "b < a = c"
