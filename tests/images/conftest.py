import itertools

import pytest

from rig.archives import layer
from standins import caches
from standins.artifacts import Store
from standins.registry import serving
from standins.upstream import ARCHITECTURE


@pytest.fixture
def registry():
    with serving() as empty:
        yield empty


@pytest.fixture
def cache(tmp_path):
    return caches.new_cache(tmp_path / "cache")


@pytest.fixture
def new_lab(tmp_path, cache, registry):
    """Makes labs that share the new cache and the registry, and removes them afterwards."""
    made = []

    def make(source=None, name="local", address=registry.address):
        made.append(caches.lab(tmp_path, cache, address, source, name))
        return made[-1]

    yield make
    for lab in made:
        if lab.folder.exists():
            lab("down")


@pytest.fixture
def publish(tmp_path, registry):
    """Serve a small image whose entrypoint is /app. Layers follow the one that holds it."""
    stores = (Store(tmp_path / f"store-{number}") for number in itertools.count())

    def publish(reference, *layers, program="a program", architectures=(ARCHITECTURE,)):
        store, layers = next(stores), [layer({"app": program}), *layers]
        images = (store.image(each, layers, Entrypoint=["/app"]) for each in architectures)
        registry.publish(reference, store.index(*images), store.folder)

    return publish
