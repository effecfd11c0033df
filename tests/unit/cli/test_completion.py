import pytest

OFFERS = {
    "ru": ["run"],
    "run kueue-pre": ["kueue-preemption"],
    "run kueue-preemption --st": ["--step"],
    "new mine --from volcano-g": ["volcano-gang"],
    "up vol": ["volcano"],
    "up -i k": ["kind"],
    "up --shape s": ["single", "small"],
    "down --name cl": ["class"],
    "audit quota --scheduler k": ["kueue", "kai"],
}


@pytest.mark.parametrize("typed", OFFERS)
def test_tab_offers_what_may_come_next(gpulab, monkeypatch, write, typed):
    write("home/labs/class/lab.json", "{}")
    monkeypatch.setenv("_GPULAB_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"gpulab {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert gpulab().stdout.split() == OFFERS[typed]
