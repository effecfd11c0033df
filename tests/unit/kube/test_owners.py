from gpulab.kube.objects import uid
from gpulab.kube.owners import dependents, owner_chain, parent_among


def graph(**owners):
    """Each object is named by its UID, and given the letters of its owners."""
    return {
        key: {"metadata": {"uid": key, "ownerReferences": [{"uid": each} for each in above]}}
        for key, above in owners.items()
    }


def test_a_chain_skips_unknown_owners_and_ends_at_a_circle():
    objects = graph(a="xb", b="c", c="b")
    assert list(map(uid, owner_chain(objects["a"], parent_among(objects.get)))) == ["a", "b", "c"]


def test_an_object_goes_only_with_the_last_of_its_owners():
    objects = graph(c="ab", d="c", e="ak", f="ax", g="ad", k="")
    going = dependents("ab", objects.values(), lambda reference, _: reference["uid"] in objects)
    assert set(going) == set("abcdfg") and going["f"] == "a"
    assert set(dependents("a", objects.values())) == set("acdefg")
