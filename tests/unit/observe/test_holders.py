"""Who is named as holding what a workload lacks."""

from gpulab.observe.placement import holders_covering


def test_only_holders_of_what_is_still_short_are_named():
    holding = [("a", {"gpu": 2}), ("b", {"gpu": 1}), ("c", {"cpu": 4}), ("d", {"cpu": 4})]
    assert holders_covering(holding, {"gpu": 2, "cpu": 3}) == ("a", "c")


def test_a_long_list_of_holders_is_not_read_to_its_end():
    holding = ((number, {"gpu": 1}) for number in range(1000))
    assert holders_covering(holding, {"gpu": 2}) == (0, 1)
    assert len(list(holding)) > 990
