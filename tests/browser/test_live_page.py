"""The live page in a real browser. With PICTURES=FOLDER, each size's picture is kept there."""

import os
import re
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from driver import Driver, job, read_until
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import EVENT, Ref, new

SIZES = {"phone": (360, 740), "projector": (1920, 1080), "old-projector": (1024, 768)}
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's package chromium"
    # The browser's own requests, such as for updates, go nowhere.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        requested, errors = [], []
        opened.on("request", lambda request: requested.append(request.url))
        opened.on("pageerror", errors.append)
        yield opened
    assert errors == [] and all(url.startswith("http://127.0.0.1:") for url in requested)


@pytest.fixture
def lab(tmp_path):
    yield (driver := Driver(tmp_path))
    driver("down")


@contextmanager
def opened(page, lab, *arguments):
    with lab.started(*arguments, "--web") as process:
        page.goto(re.search(r"http\S+", read_until(process, "The live page"))[0])
        yield process


def check_sizes(page, title):
    for name, (width, height) in SIZES.items():
        page.set_viewport_size({"width": width, "height": height})
        if folder := os.environ.get("PICTURES"):
            page.screenshot(path=Path(folder, f"{title}-{name}.png"), full_page=name == "phone")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    # Colour is never the only sign of a GPU in use.
    assert all(map(str.strip, page.locator("i.gpu[title]").all_text_contents()))


def placed(obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": "default"}}


def test_a_lesson_on_eight_nodes(page, lab):
    with opened(page, lab, "run", "kueue-preemption", "--step") as run:
        expect(page.locator(".asked")).to_contain_text("How many of four 8-GPU jobs run?")
        print("c\n", file=run.stdin, flush=True)
        expect(page.locator(".lesson")).to_contain_text("they evict two jobs (right)")
        expect(page.locator(".why").first).to_contain_text("is waiting its turn: quota-in-use")
        expect(page.locator("i.gpu[title]")).to_have_count(32 + 4)
        check_sizes(page, "lesson")
        page.set_viewport_size({"width": 1920, "height": 1080})
        size = page.locator(".asked").evaluate(
            "each => parseFloat(getComputedStyle(each).fontSize)"
        )
        assert size >= 1080 / 25
        run.communicate("\n")
    expect(page.locator("#stopped")).to_be_visible()


def test_a_thousand_nodes_until_the_lab_goes(page, lab):
    lab("up", "kueue", "--shape", "large")
    with opened(page, lab, "status") as status:
        expect(page.locator("main")).to_contain_text("No workload is waiting")
        concurrently(lab.kube.create, [placed(job(f"train-{n}", pods=2)) for n in range(70)])
        lab.kube.create(placed(job("too-large", gpus=16)))
        stray = job("stray")
        stray["spec"]["suspend"] = True
        about = lab.kube.create(placed(stray))
        named = {"apiVersion": "batch/v1", "kind": "Job", **about["metadata"]}
        subject = {key: named[key] for key in ("apiVersion", "kind", "name", "namespace", "uid")}
        expect(page.locator("main")).to_contain_text("70 running")
        said = {"involvedObject": subject, "type": "Warning", "reason": "Odd", "message": MARKUP}
        latest = "2100-01-01T00:00:00Z"
        lab.kube.create(new(Ref(EVENT, "odd", "default"), lastTimestamp=latest, **said))
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main")).to_contain_text("will never start: too-large")
        check_sizes(page, "large")
        lab("down")
        expect(page.get_by_role("alert").last).to_contain_text("The lab has gone")
        status.send_signal(signal.SIGINT)
        assert status.wait() == 0
