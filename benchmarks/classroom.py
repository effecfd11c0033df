"""A wrong attempt at an exercise to its verdict, and a change in the lab to the live page."""

import re
import subprocess
import sys
import time
from contextlib import chdir

import requests
from large import add_job
from measure import Bench, Figure, open_bench, report

from gpulab.kube.client import connect

ROUNDS = 3
#: One for each scheduler.
EXERCISES = ("take-it-back", "idle-gpus", "deserved-share")
_GPULAB = [sys.executable, "-m", "gpulab"]


def attempt(bench: Bench, name: str) -> float:
    started = time.monotonic()
    done = subprocess.run([*_GPULAB, "learn", name], env=bench.env, capture_output=True, text=True)
    if done.returncode != 1:
        sys.exit(f"the attempt did not fail:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started


def delays(bench: Bench) -> list[float]:
    """From the request that makes a Job, until the server gives the page that Job."""
    kube, found = connect(bench.home / "labs/local/kubeconfig"), []
    command = [*_GPULAB, "status", "--web"]
    with subprocess.Popen(command, env=bench.env, stdout=subprocess.PIPE, text=True) as status:
        url = re.search(r"http\S+", status.stdout.readline())[0]
        for number in range(11):
            started, seen, html = time.monotonic(), 0, ""
            add_job(kube, name := f"new-{number:02}", 0)
            while name not in html:
                answer = requests.get(url, {"after": seen}, timeout=60)
                seen, html = answer.headers["Gpulab-Version"], answer.text
            found.append(time.monotonic() - started)
        status.terminate()
    return found[1:]  # the first includes the command's start


if __name__ == "__main__":
    figures = []
    with open_bench() as opened, chdir(opened.home):
        for exercise in EXERCISES:
            opened.seconds("learn", exercise)
            attempt(opened, exercise)  # which installs its scheduler
            seconds = [attempt(opened, exercise) for _ in range(ROUNDS)]
            figures.append(Figure(f"A wrong attempt at {exercise}", seconds, "s", 10))
        figures.append(Figure("A change to the page, 8 nodes", delays(opened), "s", 1))
    with open_bench() as opened:
        opened.seconds("up", "kueue", "--shape", "large")
        figures.append(Figure("A change to the page, 1,000 nodes", delays(opened), "s", 1))
    sys.exit(report(figures))
