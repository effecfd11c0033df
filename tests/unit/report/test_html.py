import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from gpulab.audit.compare import Comparison
from gpulab.audit.findings import Audit, Finding
from gpulab.hardware.fake_node import Taint
from gpulab.observe.picture import DeviceRow, NodeRow, Picture, ShareRow, WorkloadRow
from gpulab.observe.types import Cause, Queue
from gpulab.observe.workloads import State
from gpulab.report.html.chapters import Recording, lanes
from gpulab.report.html.page import page
from gpulab.runner import results
from gpulab.runner.results import (
    History,
    Holding,
    Message,
    Report,
    Result,
    Status,
    StepResult,
    StepStatus,
)

MARKUP = '"><script>alert(1)</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)


def run(word="job", values=None, nodes=2, status=Status.PASSED):
    """The events of one run, with `word` wherever a name or a message goes."""
    key = f"team/{word}"
    rows = [
        NodeRow(f"{word}-{n}", word, word, 8, (key,) * 8 * (n == 0), None) for n in range(nodes)
    ]
    holder = WorkloadRow(word, "team", "Job", word, State.RUNNING, 1, 1, 8, None, None, False)
    waiter = WorkloadRow(
        "late", "team", "Job", word, State.PENDING, 0, 1, 0, Cause.QUOTA, word, True
    )
    picture = Picture(tuple(rows), (Queue("kueue", word, 8, 8),), (holder, waiter))
    result = Result(word, status, 1, word, steps=(StepResult(1, word, StepStatus.PASSED),))
    return result, [
        results.ScenarioStarted(word, word, word),
        results.Configured({"kueue": "v0.19.2"}, {"kueue": values or {word: word}}),
        results.Question(f"{word}?"),
        results.StepStarted(1, word),
        results.Expected(f"{word}: 1 running"),
        results.StepSnapshot(word, 1.5, picture, [word]),
        History(2, [Holding(key, f"{word}-0", 8, 0.5, 2)], [Message(1, "team/late", word)]),
        results.ScenarioFinished(result),
    ]


def chapters(*runs):
    recording = Recording()
    for _, told in runs:
        for event in told:
            recording.event(event)
    return recording.chapters


def page_of(*runs):
    return page(Report("local", {}, [result for result, _ in runs]), chapters(*runs))


def test_a_run_shows_its_question_map_timeline_messages_and_values():
    found = Page(page_of(run(values={"replicas": 2})))
    for words in (
        "job? 1. job ok job: 1 running",
        "job-0 A A A A A A A A job-1",
        "kueue queue job 8 GPUs in use, quota 8",
        "late pending quota (inferred) - job",
        "What the scheduler said 1.0 s late job",
        "kueue v0.19.2, with these Helm values replicas: 2",
    ):
        assert words in found.text
    (bar,) = (given for _, given in found.tags if "from 0.5 to 2.0 s" in given.get("title", ""))
    assert bar["style"] == "left:25.00%;width:75.00%"


def audit_page(word):
    finding = Finding(word, word, word, word, word, bad=True)
    return page(Audit(word, word, {word: word}, [finding], [word]), chapters(run(word)))


def comparison_page(word):
    runs = run(word), run(word, status=Status.FAILED)
    reports = {f"{word}{n}": Report("local", {}, [ran[0]]) for n, ran in enumerate(runs)}
    return page(Comparison(word, reports), chapters(*runs))


@pytest.mark.parametrize("make", [lambda w: page_of(run(w), run(w)), audit_page, comparison_page])
def test_names_and_messages_stay_text_and_nothing_is_fetched(make):
    plain, hostile = Page(make("job")), Page(make(MARKUP + "\x00\ud800"))
    assert [(tag, set(given)) for tag, given in hostile.tags] == [
        (tag, set(given)) for tag, given in plain.tags
    ]
    assert f"{MARKUP}??" in hostile.text
    links = [given[key] for _, given in plain.tags for key in ("src", "href") if key in given]
    assert all(link.startswith("#") for link in links)
    assert not re.search(r"url\(|@import|<script", make("job"))


def test_a_comparison_tells_the_versions_apart():
    text = Page(comparison_page("job")).text
    assert "job passed failed differs" in text
    assert "job on job job0 passed" in text and "job on job job1 failed" in text


SECRETS = {
    "key": {"registry": {"password": "hunter2-x"}},
    "camel case": {"apiKey": "hunter2-x"},
    "all below a key": {"credentials": {"user": ["hunter2-x"]}},
    "variable": {"env": [{"name": "HF_TOKEN", "value": "hunter2-x"}]},
    "flag": {"args": ["--v=2", "--client-secret=hunter2-x"]},
    "flag and value": {"args": ["--token", "hunter2-x"]},
    "address": {"url": "https://me:hunter2-x@example.com/path"},
    "embedded file": {"config": "qps: 5\nbearerToken: hunter2-x\n"},
    "embedded JSON": {"config": '{"password": "hunter2-x"}'},
    "header": {"headers": ["Bearer hunter2-x"]},
    "PEM": {"data": "-----BEGIN EC PRIVATE KEY-----\nhunter2-x\n-----END EC PRIVATE KEY-----"},
}


@pytest.mark.parametrize("form", SECRETS)
def test_a_secret_among_the_values_is_hidden(form):
    html = page_of(run(values={"replicas": 2, **SECRETS[form]}))
    assert "hunter2" not in html
    assert "(hidden)" in html and "replicas: 2" in html


# A login and a private key are recognised only whole, and this message quotes a part of each.
@pytest.mark.parametrize("form", [form for form in SECRETS if form not in ("address", "PEM")])
def test_a_secret_is_hidden_where_a_message_quotes_it(form):
    html = page_of(run("cannot log in with hunter2-x", SECRETS[form]))
    assert "hunter2" not in html and "cannot log in with (hidden)" in html


def test_settings_that_only_look_like_secrets_stay():
    values = {"tolerations": [{"key": "gpu"}], "topologyKey": "rack", "automountToken": False}
    assert "(hidden)" not in page_of(run(values=values))


def test_a_large_lab_is_summarised():
    found = Page(page_of(run(nodes=1000)))
    assert "1,000 nodes 8 of 8,000 GPUs in use" in found.text
    assert len(found.tags) < 200


def test_holdings_that_overlap_get_lanes_of_their_own():
    a, b, c = (
        Holding(*fields)
        for fields in [("a", "n", 4, 0, 2), ("b", "n", 4, 1, 3), ("c", "n", 4, 2, 3)]
    )
    assert lanes(History(3, [c, b, a], [])) == [("n", [[a, c], [b]])]


def test_a_shared_gpu_is_one_cell_and_devices_have_their_own():
    parts = (ShareRow("team/job", 0.5, None), ShareRow("team/other", 0.37, 30000))
    slices = DeviceRow("nvidia.com/mig-1g.10gb", 7, ("team/sliced",) * 2)
    node = NodeRow("node-1", "", "", 2, ("team/job",), None, (parts,), (slices,))
    result, told = run()
    told[5] = results.StepSnapshot("job", 1.5, Picture((node,), (), ()), [])
    found = Page(page_of((result, told)))
    assert "node-1 A B nvidia.com/mig-1g.10gb 2 of 7 in use node-1 C C" in found.text
    classes = [attributes.get("class") for _, attributes in found.tags]
    assert (classes.count("gpu shared"), classes.count("gpu")) == (1, 1 + 5)
    titles = [attributes.get("title") for _, attributes in found.tags]
    assert "team/other: 0.37 of a GPU, 30000 MiB" in titles


@pytest.mark.parametrize("count", [2, 1000])
def test_the_map_shows_pools_taints_and_dead_nodes_as_text(count):
    result, told = run(nodes=count)
    step = next(event for event in told if isinstance(event, results.StepSnapshot))
    taints = (Taint(key="reserved", effect="NoSchedule"),)
    nodes = [
        replace(node, pool=MARKUP, product="H100", taints=taints, ready=node.name != "job-1")
        for node in step.picture.nodes
    ]
    nodes.append(NodeRow("web", "", "", 0, (), None, allocatable={"cpu": 4}, pool="cpu"))
    told[told.index(step)] = replace(step, picture=replace(step.picture, nodes=tuple(nodes)))
    found = Page(page_of((result, told)))
    for words in (
        f"{MARKUP} {count:,} nodes",
        "H100",
        f"8 of {8 * count:,} GPUs in use",
        "tainted reserved:NoSchedule",
        "0 of 4 CPUs requested",
        "not Ready job-1 (8 GPUs)",
    ):
        assert words in found.text
    assert "script" not in dict(found.tags) and len(found.tags) < 200
