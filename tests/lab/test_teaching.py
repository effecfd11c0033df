"""A class's day: step through a lesson, follow the lab, hand out a page, write a scenario."""

import codecs
import json
import re
import shlex
import signal
import subprocess

import pytest
import yaml

from driver import REPOSITORY, job, read_until, write_scenario
from gpulab.kube.objects import JOB, Ref
from gpulab.runner.cleanup import remove_workloads

pytestmark = pytest.mark.thorough


def press_enter(run, typed=""):
    run.stdin.write(f"{typed}\n")
    run.stdin.flush()


def test_a_lesson_pauses_on_a_live_lab_and_its_commands_work(gpulab, tmp_path):
    gpulab_new = [*gpulab.command, "new", tmp_path / "my lesson"]
    subprocess.run(gpulab_new, check=True, capture_output=True)
    handout = tmp_path / "handout.html"
    with gpulab.started("run", tmp_path / "my lesson", "--step", "--html", handout) as run:
        asked = read_until(run, "Type a letter")
        assert "How many of four 8-GPU jobs run?" in asked and "Four routine" not in asked
        assert gpulab.status()["workloads"] == []

        press_enter(run, "many\nC")
        assert "32 GPUs in use, quota 32" in read_until(run, "Right. What happened: 4.")
        read_until(run, "Type a letter")
        assert [each["state"] for each in gpulab.status()["workloads"]] == ["running"] * 4

        press_enter(run, "they wait")
        shown = read_until(run, "still live")
        assert "Wrong. You said: they wait. What happened: they evict two jobs." in shown
        commands = "\n".join(re.findall(r"(?m)^    ((?:export|kubectl) .*)", shown))
        printed = subprocess.run(
            ["sh", "-ec", commands], capture_output=True, text=True, check=True
        )
        for words in ("urgent-1", "Nominal Quota", "insufficient unused quota"):
            assert words in printed.stdout
        assert "insufficient unused quota" in shown

        press_enter(run)
        assert re.search(r"(?s)PASSED my lesson.*Your score: 1 of 2", run.stdout.read())
    html = handout.read_text()
    assert html.count('class="map"') == 2 and "evicted: preemption" in html
    spans = re.findall(r'/(\w+)-\d: on 8 of its GPUs, from ([\d.]+) to ([\d.]+) s"', html)
    ends = sorted(float(end) for name, _, end in spans if name == "routine")
    starts = [float(start) for name, start, _ in spans if name == "urgent"]
    assert (len(ends), len(starts)) == (4, 2)
    assert ends[1] <= max(starts) < ends[2]


def test_a_failed_step_is_shown_live_and_ctrl_c_there_cleans_up(gpulab):
    with gpulab.started("run", "kueue-preemption", "--control", "--step") as run:
        press_enter(run)
        press_enter(run)
        assert "urgent: 0 running, 2 pending (quota: quota-in-use)" in read_until(run, "still live")
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130


def test_watch_explains_workloads_that_were_applied_by_hand(gpulab):
    suspended = job("forgotten")
    suspended["spec"]["suspend"] = True
    by_hand = {
        "8 GPUs": job("fine"),
        "Insufficient nvidia.com/gpu": job("greedy", gpus=9),
        "LocalQueue nowhere doesn't exist": job("lost", queue="nowhere"),
        "no scheduler named kai-sheduler has answered": job("typo", schedulerName="kai-sheduler"),
        "it is suspended, and names no queue": suspended,
    }
    with gpulab.started("status", "--watch") as watch:
        read_until(watch, "node-8")
        try:
            for words, workload in by_hand.items():
                workload["metadata"]["namespace"] = "default"
                gpulab.kube.create(workload)
                assert workload["metadata"]["name"] in read_until(watch, words).splitlines()[-1]
        finally:
            refs = [Ref(JOB, each["metadata"]["name"], "default") for each in by_hand.values()]
            remove_workloads(gpulab.kube, list(filter(None, map(gpulab.kube.get, refs))))
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0


def test_repeat_counts_the_round_that_failed(gpulab, tmp_path):
    body = f"""
        import pathlib
        seen = pathlib.Path({str(tmp_path / "seen")!r})
        first = not seen.exists()
        seen.touch()
        assert not first
    """
    output = gpulab("run", write_scenario(tmp_path / "flaky", body), "--repeat", 3, code=1)
    assert "flaky  passed 2 of 3" in output


def test_the_example_in_the_manual_runs_as_it_is_written(gpulab, tmp_path):
    text = (REPOSITORY / "docs" / "scenarios.md").read_text()
    example = text.partition("## A complete example")[2].partition("\n## ")[0]
    files = re.findall(r"(?ms)^`(two-of-three/[\w.-]+)`.*?^```\w+\n(.*?)^```", example)
    assert len(files) == 3
    (tmp_path / "two-of-three").mkdir()
    for name, content in files:
        (tmp_path / name).write_text(content)
    (commands,) = re.findall(r"(?ms)^```sh\n(.*?)^```", example)
    script = f'gpulab() {{ {shlex.join(gpulab.command)} "$@"; }}\n{commands}'
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=gpulab.env, capture_output=True, text=True
    )
    assert done.stdout.count("PASSED two-of-three") == 2, done.stdout + done.stderr
    assert "failed as it should" in done.stdout


def test_files_work_as_people_save_them(gpulab, tmp_path):
    text = {name: yaml.safe_dump(job(name)) for name in ("crlf", "bom", "gaps")}
    saved = {
        "with crlf.yaml": text["crlf"].replace("\n", "\r\n").encode(),
        "bom.yml": codecs.BOM_UTF8 + text["bom"].encode(),
        "gaps.yaml": f"---\n# nothing\n---\n{text['gaps']}---\n\n---\n".encode(),
        "job.json": json.dumps(job("json"), indent="\t").encode(),
    }
    body = f"""
        first, *others = (lab.submit("my manifests/" + name) for name in {list(saved)})
        lab.expect(sum(others, first), running=4)
    """
    folder = write_scenario(tmp_path / "week 1" / "my lesson", body)
    script = folder / "scenario.py"
    script.write_bytes(codecs.BOM_UTF8 + script.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "my manifests").mkdir()
    for name, content in saved.items():
        (folder / "my manifests" / name).write_bytes(content)
    assert "crlf + bom + gaps + json: 4 running" in gpulab("run", folder)
