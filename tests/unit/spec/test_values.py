import pytest
import yaml

from gpulab.hardware.shape import load_shape
from gpulab.spec.lab import Choices
from gpulab.spec.values import fingerprint, merge, nest


@pytest.mark.parametrize(
    ("old", "new", "merged"),
    [
        ({"a": 1, "b": 1}, {"b": 2}, {"a": 1, "b": 2}),
        ([1, 2], [3], [3]),
        ({"a": 1}, None, None),
        ("a: 1\n", "b: 2\n", "b: 2\n"),
        ("plain text", {"a": 1}, {"a": 1}),
        ("broken: [", {"a": 1}, {"a": 1}),
    ],
)
def test_mappings_merge_and_anything_else_replaces(old, new, merged):
    assert merge({"key": old, "other": 0}, {"key": new}) == {"key": merged, "other": 0}


def test_a_mapping_merges_into_yaml_held_in_a_string():
    merged = merge({"config": "a: 1\nb: {c: 1}\n"}, nest("config.b.d", 2), nest("config.a", 3))
    assert yaml.safe_load(merged["config"]) == {"a": 3, "b": {"c": 1, "d": 2}}


def test_merging_changes_neither_side():
    base, override = {"a": {"b": 1}}, {"a": {"c": 2}}
    merge(base, override, {"a": {"d": 3}})
    assert (base, override) == ({"a": {"b": 1}}, {"a": {"c": 2}})


def test_a_fingerprint_follows_content_and_not_key_order():
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
    assert fingerprint({"a": 1}) != fingerprint({"a": "1"})


def test_later_choices_replace_pins_and_add_a_layer_of_values():
    small = load_shape("small")
    first = Choices(small, {"kueue": "v1.0.0", "kwok": "v1.0.0"}, {"kueue": ({"a": 1},)})
    later = Choices(None, {"kueue": "v2.0.0"}, {"kueue": ({"a": 2},)})
    assert first.then(later) == Choices(
        small, {"kueue": "v2.0.0", "kwok": "v1.0.0"}, {"kueue": ({"a": 1}, {"a": 2})}
    )
