def pytest_collection_modifyitems(items):
    """Run a set-up's tests together, so that they can share one run."""
    places = [at for at, item in enumerate(items) if "t" in getattr(item, "fixturenames", ())]
    ours = [items[at] for at in places]
    order = list(dict.fromkeys(item.callspec.params["t"] for item in ours))
    ours.sort(key=lambda item: order.index(item.callspec.params["t"]))
    for at, item in zip(places, ours, strict=True):
        items[at] = item
