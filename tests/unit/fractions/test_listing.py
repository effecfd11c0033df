"""What `fractions list` finds and says, and the JSON of `list` and `migrate`."""

import io
import json
import subprocess
import sys

import pytest

from gpulab.fractions.listing import list_fractions
from gpulab.fractions.migrate import migrate_text
from gpulab.report.fractions import listing_text

VARIABLE = "RUNAI_GPU_MEMORY_LIMIT"
PORTION, MEMORY = 'gpu-fraction: "0.3"', 'gpu-memory: "2000"'
PORTION_LIMIT = "kai.scheduler/container.app.gpu-memory.portion.limit"
SIZE = "nvidia.com/container.app.gpu-memory"


def listed(text, form="guide"):
    return list_fractions(["-"], form, io.BytesIO(text.encode()))


def rows(text, form="guide"):
    return [row for _, row in listed(text, form).rows]


def brief(text):
    return [(row.line, row.needs, row.asks) for row in rows(text)]


@pytest.fixture
def static(pod):
    return lambda *args, **options: pod(*args, **options).partition("      env:")[0]


@pytest.fixture
def gpulab(tmp_path):
    def gpulab(*arguments):
        command = [sys.executable, "-m", "gpulab", "fractions", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=tmp_path)

    return gpulab


def test_a_limit_to_migrate_and_then_migrated(pod):
    (row,) = rows(pod())
    assert (row.line, row.kind, row.name, row.needs) == (6, "Pod", "tagger", "migrate")
    assert row.asks == {"gpu-fraction": "0.3", VARIABLE: "0.6"}
    assert row.details == [f'{PORTION_LIMIT}: "0.6"']
    after = migrate_text(pod()).text
    assert brief(after) == [(6, "unknown", {"gpu-fraction": "0.3", PORTION_LIMIT: "0.6"})]
    assert rows(after)[0].warnings == row.warnings != []


@pytest.mark.parametrize(
    "request_", [PORTION, MEMORY, f"{SIZE}.request: 2Gi", f"{SIZE}.limit: 2Gi", "gpu-memory: $SIZE"]
)
def test_a_static_fraction_needs_no_change(static, request_):
    listing = listed(static(request_))
    assert [(row.line, row.needs) for _, row in listing.rows] == [(6, "nothing")]
    assert listing.exit_code == 0


def test_the_form_decides_whether_the_guides_pair_is_done(static):
    text = static(MEMORY, also=[f"{SIZE}.limit: 3G"])
    needs = [rows(text, form)[0].needs for form in (None, "guide", "kai")]
    assert needs == ["person", "unknown", "migrate"]
    assert "--form kai" in rows(text)[0].warnings[0]


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        (["gpu-fraction: '1.5'"], "between 0 and 1"),
        ([PORTION, MEMORY], "are mutually exclusive"),
        ([PORTION, f"{PORTION_LIMIT}: '0.30'"], "equal to the request"),
        ([PORTION, f"{SIZE}.limit: 4G"], "use sizes for both, or portions for both"),
        ([PORTION, f"{SIZE}.limit: '0.6'"], f"rename it to {PORTION_LIMIT}"),
        (["nvidia.com/container.App.gpu-memory.request: 2Gi"], "the pod does not have"),
    ],
)
def test_annotations_that_kai_refuses(static, annotations, reason):
    listing = listed(static(annotations[0], also=annotations[1:]))
    ((_, row),) = listing.rows
    assert (row.needs, listing.exit_code) == ("person", 1) and reason in row.details[0]


def test_a_size_that_was_written_for_an_init_container(static):
    text = static(f"{SIZE}.request: 2Gi").replace("containers", "initContainers")
    assert "init container 'app'" in rows(text)[0].details[0]


def test_each_template_and_each_item_on_one_line_has_its_own_row():
    def template(limit):
        env = [{"name": VARIABLE, "value": limit}] if limit else []
        spec = {"containers": [{"name": "app", "image": "a", "env": env}]}
        return {"template": {"metadata": {"annotations": {"gpu-fraction": "0.3"}}, "spec": spec}}

    roles = {"Master": template(None), "Worker": template("0.6")}
    job = {"kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": roles}}
    other = {"kind": "Job", "metadata": {"name": "a", "namespace": "b"}, "spec": template("0.1")}
    found = rows(json.dumps({"kind": "List", "items": [job, other]}))
    assert [(row.namespace, row.part, row.needs) for row in found] == [
        (None, "spec.pytorchReplicaSpecs.Master.template", "nothing"),
        (None, "spec.pytorchReplicaSpecs.Worker.template", "migrate"),
        ("b", "spec.template", "person"),
    ]


@pytest.mark.parametrize("kind", ["TrainingWorkload", "DistributedInferenceWorkload"])
@pytest.mark.parametrize("part", ["spec", "workerSpec"])
@pytest.mark.parametrize(
    ("fields", "asks"),
    [
        ("gpu: {value: '0.5'}, gpuLimit: {value: 1}", {"gpu": "0.5", "gpuLimit": "1"}),
        ("gpuMemory: {value: 4G}", {"gpuMemory": "4G"}),
        ("annotations: {items: {gpu-fraction: {value: '0.2'}}}", {"gpu-fraction": "0.2"}),
        ("gpu: {value: '2'}", None),
        ("gpu: {value: 1.0}, gpuMemory: {value: 0M}", None),
        ("gpuDevices: {value: 8}", None),
    ],
)
def test_native_workloads(kind, part, fields, asks):
    assert brief(f"kind: {kind}\n{part}: {{{fields}}}\n") == ([(2, "copy", asks)] if asks else [])


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("kind: Rollout\nspec: {template: {metadata: {annotations: {REQUEST}}}}", "nothing"),
        ("worker:\n  podAnnotations: {REQUEST}", "nothing"),
        (f"worker:\n  podAnnotations: {{REQUEST}}\n  env: {{{VARIABLE}: 0.6}}", "person"),
        ("kind: Job\nmetadata: {annotations: {REQUEST}}\nspec: {template: {}}", "person"),
        ("patches:\n- patch: |\n    annotations:\n      REQUEST\n", "unknown"),
        ("- op: add\n  path: /metadata/annotations/gpu-fraction\n  value: '0.3'", "unknown"),
        ("kind: Notebook\nmetadata: {annotations: {REQUEST}}", "nothing"),
        ("annotations:\n  REQUEST\nimage: {{ .Values.image }}", "unknown"),
    ],
)
def test_requests_outside_the_known_templates(text, needs):
    (row,) = rows(text.replace("REQUEST", PORTION))
    assert (row.line, row.needs, list(row.asks.values())) == (2, needs, ["0.3"])


def test_a_variable_without_a_request(pod):
    assert brief(pod("team: speech")) == [(12, "person", {VARIABLE: "0.6"})]
    assert brief(f"kind: ConfigMap\ndata:\n  {VARIABLE}: 4G\n") == [(3, "person", {})]
    assert brief(f"- {VARIABLE}\n") == [(1, "person", {})]


@pytest.mark.parametrize("template", ["", "\nimage: {{ .a }}\n"])
@pytest.mark.parametrize(
    "text",
    [
        "kind: ConfigMap\ndata:\n  gpu-memory: '100'",
        "note: 'set gpu-fraction: 0.3 to share'",
        "kind: TrainingWorkload\nspec:\n  gpu:\n    value: '2'",
        "kind: Pod\nspec:\n  nodeSelector: {gpu-memory: large}",
        "kind: Pod\nmetadata:\n  annotations:\n    example.com/gpu-memory: '1'",
        "kind: Pod\nmetadata:\n  annotations:\n    # gpu-fraction: '0.3'\n    a: b",
    ],
)
def test_lookalikes(text, template):
    assert rows(text + template) == []


def test_a_folder_is_read_as_migrate_reads_it(write, pod, static, tmp_path):
    write("a.yaml", ("\ufeff" + static().replace("\n", "\r\n")).encode("utf-16-le"))
    write("b.yaml.j2", pod("gpu-fraction: {{ share }}"))
    write("c.yaml", static() + "  - [")
    write("d.yaml", "a: [")
    write(".git/e.yaml", pod())
    listing = list_fractions([str(tmp_path)], "guide", io.BytesIO())
    assert [(path.name, row.line, row.needs) for path, row in listing.rows] == [
        ("a.yaml", 6, "nothing"),
        ("b.yaml.j2", 6, "unknown"),
        ("b.yaml.j2", 12, "person"),
        ("c.yaml", 6, "unknown"),
    ]
    assert listing.messages == ["4 files read: 1 to resubmit unchanged, 1 for a person, 2 unknown."]


def test_broken_input_is_not_said_to_have_no_fractions():
    listing = listed("a: [")
    assert (listing.exit_code, listing.messages[-1]) == (2, "1 file read: 1 error.")


def test_names_stay_text(static):
    text = listing_text(listed(static().replace("tagger\n", '"[red]\\e[2J\\nZoë"\n')))
    assert text.splitlines() == [
        "<stdin>:6: Pod [red]\\x1b[2J\\nZoë: gpu-fraction=0.3",
        "  needs no change: delete it before the upgrade, and resubmit it unchanged",
    ]


def test_the_json_of_list(gpulab, write, static):
    write("a.yaml", static())
    done = gpulab("list", "--json", "a.yaml", "absent.yaml")
    assert done.returncode == 2
    assert json.loads(done.stdout) == {
        "schema": 1,
        "files": 1,
        "fractions": [
            {
                "file": "a.yaml",
                "line": 6,
                "kind": "Pod",
                "namespace": None,
                "name": "tagger",
                "part": "",
                "asks": {"gpu-fraction": "0.3"},
                "needs": "nothing",
                "details": ["delete it before the upgrade, and resubmit it unchanged"],
                "warnings": [],
            }
        ],
        "findings": [],
        "errors": ["absent.yaml: cannot read it: No such file or directory"],
    }


def test_the_json_of_migrate(gpulab, write, pod):
    write("a.yaml", f"{pod(MEMORY, '3G')}---\n{pod(limit='0.1')}")
    report = write("report.json", f'"an earlier report, which names {VARIABLE}"')
    assert gpulab("migrate", ".", "--write", "--form=kai", "--json=report.json").returncode == 1
    body = json.loads(report.read_text())
    findings = [(found["file"], found["line"], found["level"]) for found in body.pop("findings")]
    assert findings == [("a.yaml", 12, "change"), ("a.yaml", 24, "person")]
    assert body == {"schema": 1, "files": 1, "applied": True, "errors": []}


@pytest.mark.parametrize("report", ["a.yaml", "values.yaml", "a.yaml/report.json"])
def test_a_report_never_replaces_a_manifest(gpulab, write, pod, report):
    texts = {"a.yaml": pod(), "b.yaml": pod(), "values.yaml": "a: 1\n"}
    paths = {write(name, text): text for name, text in texts.items()}
    assert gpulab("migrate", "--write", "--json", report, "b.yaml", "values.yaml").returncode == 2
    assert {path: path.read_text() for path in paths} == paths


@pytest.mark.parametrize("form", [None, "guide", "kai"])
@pytest.mark.parametrize(("asks", "limit"), [(MEMORY, "3G"), (PORTION, '"0.6"')])
def test_no_row_needs_no_change_beside_a_refusal(pod, asks, limit, form):
    text = listing_text(listed(migrate_text(pod(asks, limit)).text, form))
    assert "needs no change" not in text
    assert "refuse" in text or (form, asks) == ("kai", MEMORY)


def test_the_pair_that_kai_refuses_passes_only_if_its_form_was_chosen(gpulab, write, pod):
    path = write("pod.yaml", pod(MEMORY, "3G"))
    for options in ([], ["--write"], ["--check"], []):
        done = gpulab("migrate", ".", *options)
        assert done.returncode == 1 and "--form kai writes the pair" in done.stderr
    assert MEMORY in path.read_text() and f"{SIZE}.limit" in path.read_text()

    chosen = gpulab("migrate", ".", "--check", "--form", "guide")
    assert chosen.returncode == 0 and "warning: Pod 'tagger': KAI refuses" in chosen.stderr
    assert gpulab("migrate", ".", "--write", "--form", "kai").returncode == 0
    assert gpulab("migrate", ".", "--check").returncode == 0


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        (['gpu-fraction: "1.5"'], "between 0 and 1"),
        ([PORTION, MEMORY], "are mutually exclusive"),
        ([PORTION, f'{PORTION_LIMIT}: "0.3"'], "equal to the request"),
        ([PORTION, f"{SIZE}.limit: 3G"], "is a size"),
        (["nvidia.com/container.other.gpu-memory.request: 1Gi"], "does not have"),
        ([f"{SIZE}.request: 2Gi", f"{SIZE}.limit: 2G"], "below the request"),
        ([f"{SIZE}.request: 2Gi", "gpu-fraction-container-name: other"], "one container only"),
        (["gpu-memory: $SIZE", f"{SIZE}.limit: $LIMIT"], "KAI refuses gpu-memory"),
    ],
)
def test_what_a_validator_refuses_fails_the_check_though_it_sets_no_variable(
    gpulab, write, static, annotations, cause
):
    write("pod.yaml", static(annotations[0], also=annotations[1:]))
    done = gpulab("migrate", "--check", ".")
    assert done.returncode == 1 and "pod.yaml:6: needs a person" in done.stderr
    assert cause in done.stderr
