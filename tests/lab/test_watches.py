"""Watches that freeze, break or fall behind, on a real API server."""

import time

import pytest

from gpulab.kube import watch_cache
from gpulab.kube.client import Kube
from gpulab.kube.objects import CONFIG_MAP, POD, Ref, name, new
from gpulab.kube.watch_cache import WatchCache
from gpulab.support.errors import LabError
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

PATIENCE = 30


class Watched:
    """One ConfigMap, written directly and watched through the proxy."""

    def __init__(self, kube, cache, space):
        self.kube, self.cache, self.ref = kube, cache, Ref(CONFIG_MAP, "watched", space)

    def write(self, value):
        self.kube.apply(new(self.ref, data={"value": value}))

    def cached(self):
        return [found["data"]["value"] for found in self.cache.objects()[CONFIG_MAP]]

    def wait_until_cached(self, value):
        wait_for("the watch", lambda: None if self.cached() == [value] else "stale", PATIENCE)


@pytest.fixture
def history():
    return []


@pytest.fixture
def watched(gpulab, proxy, space, history):
    def note(obj):
        value = obj["data"]["value"]
        if value in ("KeyError", "OSError"):
            raise {"KeyError": KeyError, "OSError": OSError}[value]("from the callback")
        history.append(value)

    with WatchCache(Kube(proxy.kubeconfig), note) as cache:
        watched = Watched(gpulab.kube, cache, space)
        watched.write("listed")
        cache.watch(CONFIG_MAP, space, fields="metadata.name=watched")
        watched.write("first")
        watched.wait_until_cached("first")
        yield watched


@pytest.fixture
def short_watches(monkeypatch):
    monkeypatch.setattr(watch_cache, "WATCH_SECONDS", 1)


@pytest.mark.parametrize("error", ["KeyError", "OSError"])
def test_an_exception_in_the_callback_breaks_the_cache(watched, error):
    watched.write(error)
    with pytest.raises(LabError, match=f"watch of ConfigMap broke: {error}.*from the callback"):
        watched.cache.confirm_current(PATIENCE)
    with pytest.raises(LabError, match=error):
        watched.cache.objects()


def test_a_quiet_watch_is_confirmed_by_one_request_and_no_change(watched, proxy):
    before, version = len(proxy.requests), watched.cache.version
    watched.cache.confirm_current(PATIENCE)
    assert [request.watch for request in proxy.requests[before:]] == [False]
    assert watched.cache.version == version


def test_confirming_repairs_a_frozen_watch_and_loses_no_version(watched, proxy, history):
    proxy.freeze_watches(new_ones_too=False)
    watched.write("evicted")
    watched.write("first")
    assert history == ["listed", "first"]
    watched.cache.confirm_current(PATIENCE)
    assert history == ["listed", "first", "evicted", "first"]


@pytest.mark.parametrize("change", ["edit", "deletion"])
def test_a_watch_that_stays_frozen_is_not_confirmed(watched, proxy, change):
    proxy.freeze_watches()
    watched.write("second") if change == "edit" else watched.kube.delete(watched.ref)
    with pytest.raises(LabError, match="watch of ConfigMap did not catch up"):
        watched.cache.confirm_current(1)
    assert watched.cached() == ["first"]


def test_confirming_ends_in_time_though_the_server_hangs(watched, proxy):
    proxy.inject("configmaps", 1, lambda handler: (time.sleep(3), handler.relay()))
    with pytest.raises(LabError, match=r"did not catch up with the API server in 0\.2 s"):
        watched.cache.confirm_current(0.2)


def test_confirming_repeats_a_pod_that_came_and_went_unseen(gpulab, proxy, space):
    seen, ref = set(), Ref(POD, "brief", space)
    with WatchCache(Kube(proxy.kubeconfig), lambda pod: seen.add(name(pod))) as cache:
        cache.watch(POD, space)
        cache.confirm_current(PATIENCE)
        proxy.freeze_watches(new_ones_too=False)
        gpulab.kube.create(new(ref, spec={"containers": [{"name": "a", "image": "a"}]}))
        gpulab.kube.delete(ref, grace=0)
        cache.confirm_current(PATIENCE)
        wait_for("the pod", lambda: None if seen == {"brief"} else "unseen", PATIENCE)


def test_a_frozen_watch_times_out_and_resumes(short_watches, watched, proxy):
    proxy.freeze_watches(new_ones_too=False)
    watched.write("second")
    watched.wait_until_cached("second")


def test_a_bookmark_moves_the_watch_on_and_is_no_object(watched, proxy, history):
    resumed_from = int(watched.kube.get(watched.ref)["metadata"]["resourceVersion"])
    watched.kube.create(new(Ref(CONFIG_MAP, "unwatched", watched.ref.namespace)))
    with pytest.MonkeyPatch.context() as patch:
        # The server sends a bookmark two seconds before a watch's end.
        patch.setattr(watch_cache, "WATCH_SECONDS", 4)
        proxy.end_watches()

        def not_moved():
            position = int(proxy.seen("configmaps")[-1].query["resourceVersion"])
            return None if position > resumed_from else "it has not moved"

        wait_for("a bookmark", not_moved, PATIENCE)
    assert history == ["listed", "first"]


@pytest.mark.parametrize("fault", ["answer", "end_watch_with"])
def test_a_watch_resumes_through_server_errors(watched, proxy, history, fault):
    getattr(proxy, fault)(503, "configmaps", times=3)
    proxy.end_watches()
    watched.write("second")
    watched.wait_until_cached("second")
    watched.cache.confirm_current(PATIENCE)
    assert history == ["listed", "first", "second"]


def test_lost_history_is_listed_anew_and_never_confirmed(watched, proxy):
    proxy.freeze_watches(new_ones_too=False)
    watched.write("evicted")
    watched.write("second")
    proxy.end_watch_with(410)
    with pytest.raises(LabError, match="has missed changes"):
        watched.cache.confirm_current(PATIENCE)
    assert watched.cached() == ["second"]


def test_lost_history_is_excused_only_in_a_group_that_was_redefined(watched, proxy):
    proxy.freeze_watches(new_ones_too=False)
    watched.write("second")
    proxy.end_watch_with(410)
    with pytest.raises(LabError, match="has missed changes"):
        watched.cache.confirm_current(PATIENCE, redefined_groups=["scheduling.run.ai"])
    watched.cache.confirm_current(PATIENCE, redefined_groups=[CONFIG_MAP.group])
    watched.cache.confirm_current(PATIENCE)
    assert watched.cached() == ["second"]


def test_lost_history_in_which_nothing_changed_is_harmless(watched, proxy):
    version = watched.cache.version
    proxy.end_watch_with(410)
    proxy.end_watches()
    watched.cache.wait(version, PATIENCE)
    assert watched.cache.version > version
    watched.cache.confirm_current(PATIENCE)
