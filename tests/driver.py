"""Driving gpulab as a user does: as a command, with a home of its own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gpulab.components.kueue.api import CLUSTER_QUEUE
from gpulab.hardware.gpus import requested
from gpulab.kube.client import connect
from gpulab.kube.objects import NAMESPACE, POD, labels, name, namespace

REPOSITORY = Path(__file__).resolve().parents[1]
#: Long enough for a first command to build what it needs.
PATIENCE = 1800

# A shell starts a background job with SIGINT ignored. Our commands would inherit that, and be deaf
# to a test's Ctrl-C. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Driver:
    def __init__(self, home, name="local", options=(), env=None, command=None):
        self.home, self.name, self.options = home, name, ["--name", name, *options]
        self.env = os.environ | {"GPULAB_HOME": str(home)} | (env or {})
        self.command = command or [sys.executable, "-m", "gpulab"]
        self.folder = home / "labs" / name

    def __call__(self, *arguments, code=0, stdin=""):
        """Run a command, check its exit code, and return all that it printed."""
        with self.started(*arguments) as process:
            output, _ = process.communicate(stdin)
        assert process.returncode == code, output
        return output

    @contextmanager
    def started(self, *arguments):
        with subprocess.Popen(
            [*self.command, *map(str, arguments), *self.options],
            env=self.env,
            cwd=self.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            # A command that hangs fails its test, whether that reads from it or waits for it.
            deadline = threading.Timer(PATIENCE, process.kill)
            deadline.start()
            try:
                yield process
            finally:
                deadline.cancel()
                process.kill()

    def status(self):
        return json.loads(self("status", "--json"))

    @property
    def kube(self):
        return connect(self.folder / "kubeconfig")

    def processes(self):
        """The lab's processes, known by the folder that they work in."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd().removesuffix(" (deleted)")).is_relative_to(self.folder):
                    found.append(process)
        return found

    def process(self, program):
        (found,) = (each for each in self.processes() if each.name() == program)
        return found

    def leftovers(self):
        """Whatever a scenario may have left: namespaces, queues, GPU pods and journals."""
        kube = self.kube
        return [
            *(name(each) for each in kube.items(NAMESPACE) if "gpulab.dev/run" in labels(each)),
            *(name(queue) for queue in kube.items(CLUSTER_QUEUE)),
            *(f"{namespace(pod)}/{name(pod)}" for pod in kube.items(POD) if requested(pod)),
            *(path.name for path in self.folder.glob("runs/*.json")),
        ]


def read_until(process, text):
    """Follow a command's output up to the first line that holds `text`."""
    seen = ""
    for line in process.stdout:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"it ended without saying {text!r}:\n{seen}")


def job(name, gpus=8, pods=1, queue=None, **pod_spec):
    container = {
        "name": "work",
        "image": "busybox:1.37",
        "command": ["sleep", "86400"],
        "resources": {"limits": {"nvidia.com/gpu": gpus}},
    }
    template = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, **pod_spec}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue} if queue else {}},
        "spec": {
            "parallelism": pods,
            "completions": pods,
            "template": {"spec": {**template, "containers": [container]}},
        },
    }


def write_scenario(folder, body, declared="", **manifests):
    """A scenario whose function starts at line 6. Each manifest is text or an object."""
    folder.mkdir(parents=True, exist_ok=True)
    head = f'"""A test."""\nfrom gpulab import Control, scenario\n\n@scenario({declared})\n'
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    (folder / "scenario.py").write_text(f"{head}def run(lab):\n{lines}\n")
    for stem, content in manifests.items():
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
        (folder / f"{stem}.yaml").write_text(text)
    return folder
