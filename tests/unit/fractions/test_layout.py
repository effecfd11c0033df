"""Only the necessary text changes, aliases included, and limits are kept."""

import json

import pytest
import yaml

from gpulab import InputError
from gpulab.fractions.migrate import Level, migrate_text, tree

KEY = "kai.scheduler/container.app.gpu-memory.portion.limit"
HEAD = "kind: Pod\nmetadata:\n  annotations:\n    gpu-fraction: '0.3'  # ours\n{}spec:\n"
ITEM = "{name: RUNAI_GPU_MEMORY_LIMIT, value: '0.6'}"
BLOCK = "    - name: RUNAI_GPU_MEMORY_LIMIT\n      value: '0.6'\n"
APP = "  - name: app\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{APP}    env:\n{BLOCK}\n# end\n", f"{APP}\n# end\n"),
        (f"{APP}    env:\n{BLOCK}".rstrip(), APP.rstrip()),
        (f"  - env:\n{BLOCK}    name: app\n", APP),
        (f"{APP}    env:\n{BLOCK}    - name: A\n", f"{APP}    env:\n    - name: A\n"),
        (
            f"{APP}    env:\n    - name: A  # a - b\n    -\n      {ITEM}\n",
            f"{APP}    env:\n    - name: A  # a - b\n",
        ),
        (f"{APP}    env:\n" + BLOCK.replace("'0.6'", ">-\n        0.6") + "\n", f"{APP}\n"),
        (f"{APP}    env: [{ITEM}]\n", APP),
        (f"{APP}    env: [{ITEM}, {{name: A}}]\n", f"{APP}    env: [{{name: A}}]\n"),
        (f"{APP}    env: [{{name: A}}, {ITEM}]\n", f"{APP}    env: [{{name: A}}]\n"),
        (f"  - {{name: app, env: [{ITEM}], tty: true}}\n", "  - {name: app, tty: true}\n"),
        (
            f"{APP}    env: [\n      {{name: A}},  # a, b\n      {ITEM}\n    ]\n",
            f"{APP}    env: [\n      {{name: A}}  # a, b\n    ]\n",
        ),
        (
            f"{APP}    env: [\n      {{name: A}},\n      {ITEM},\n    ]\n",
            f"{APP}    env: [\n      {{name: A}},\n    ]\n",
        ),
    ],
)
def test_yaml_layouts(before, after, line_end):
    before = HEAD.format("") + "  containers:\n" + before
    after = HEAD.format(f'    {KEY}: "0.6"\n') + "  containers:\n" + after
    assert migrate_text(before.replace("\n", line_end)).text == after.replace("\n", line_end)


LIMIT = f'    {KEY}: "0.6"'
OTHER = "    - name: A\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("before", "annotation", "after"),
    [
        (
            f"{APP}    env:\n{OTHER}{BLOCK[:-1]}  # peak\n",
            f"{LIMIT}  # peak",
            f"{APP}    env:\n{OTHER}",
        ),
        (f"  - env:  # why\n{BLOCK}    name: app\n", f"{LIMIT}  # why", APP),
        (
            f"{APP}    env:  # one\n      # two\n    - {ITEM}  # three\n",
            f"    # one\n    # two\n{LIMIT}  # three",
            APP,
        ),
        (
            f"{APP}    env:\n    # all\n\n    # one\n    # two\n{BLOCK}    # of A\n{OTHER}",
            f"    # one\n    # two\n{LIMIT}",
            f"{APP}    env:\n    # all\n\n    # of A\n{OTHER}",
        ),
        (
            f"{APP}    run: |\n      # go\n    env:\n      # why\n      - {ITEM}\n",
            f"    # why\n{LIMIT}",
            f"{APP}    run: |\n      # go\n",
        ),
        (
            f"{APP}    env:\n    # - name: B\n    #   value: b\n    # why\n{BLOCK}",
            f"    # why\n{LIMIT}",
            f"{APP}    # - name: B\n    #   value: b\n",
        ),
        (
            f"{APP}    env: [\n      {{name: A}},  # of A\n      {ITEM}  # why\n    ]\n",
            f"{LIMIT}  # why",
            f"{APP}    env: [\n      {{name: A}}  # of A\n    ]\n",
        ),
    ],
)
def test_comments_on_the_variable_move_with_the_limit(before, annotation, after, line_end):
    before = HEAD.format("") + "  containers:\n" + before
    after = HEAD.format(annotation + "\n") + "  containers:\n" + after
    outcome = migrate_text(before.replace("\n", line_end))
    assert outcome.text == after.replace("\n", line_end)
    assert any("comments on the variable move" in found.message for found in outcome.findings)


@pytest.mark.parametrize(
    ("limit", "also", "expected"),
    [
        ("0.3", [], '    # peak\n    gpu-fraction: "0.3"\nspec'),
        ("0.6", [LIMIT.strip()], f'"0.3"\n    # peak\n{LIMIT}\nspec'),
    ],
)
def test_with_no_new_annotation_a_comment_goes_above_the_limit(pod, limit, also, expected):
    text = migrate_text(pod(limit=f"{limit}  # peak", also=also)).text
    assert expected in text and text.endswith("image: tagger:4\n")


def test_a_comment_moves_into_annotations_on_one_line(pod):
    text = pod(limit="0.6  # peak").replace('\n    gpu-fraction: "0.3"', " {gpu-fraction: 0.3}")
    lines = ["  annotations: {gpu-fraction: 0.3,", "# peak", f'{KEY}: "0.6"}}']
    assert ("\n" + " " * 16).join(lines) in migrate_text(text).text


@pytest.mark.parametrize("style", [{"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}, {}])
def test_json_keeps_its_style(style):
    def text(annotations, env):
        container = {"name": "app", "args": ["\U0001f680 # \x7f"], "env": [{"name": "A"}, *env]}
        metadata = {"annotations": annotations}
        pod = {"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}
        return 2 * (json.dumps(pod, **style) + "\n")

    request, limit = {"gpu-fraction": "0.3"}, {KEY: "0.6"}
    expected = text(limit | request if "indent" in style else request | limit, [])
    assert migrate_text(text(request, [yaml.safe_load(ITEM)])).text == expected


def test_documents_are_migrated_each_on_its_own(pod):
    good, bad = pod(), pod(limit="0.1")
    outcome = migrate_text(f"%YAML 1.1\n---\n{good}...\n---\n---  # é\n{bad}---\n{good}")
    done = migrate_text(good).text
    assert outcome.text == f"%YAML 1.1\n---\n{done}...\n---\n---  # é\n{bad}---\n{done}"
    assert [(finding.line, finding.line_after) for finding in outcome.at(Level.PERSON)] == [
        (30, 28)
    ]


def job(*templates):
    roles = "".join(
        f"    R{n}:\n      template: {template}\n" for n, template in enumerate(templates)
    )
    return f"kind: PyTorchJob\nspec:\n  pytorchReplicaSpecs:\n{roles}"


def template(annotations="{gpu-fraction: '0.3'}", env=f"[{ITEM}]", name="app"):
    container = f"{{name: {name}, image: a, env: {env}}}"
    return f"{{metadata: {{annotations: {annotations}}}, spec: {{containers: [{container}]}}}}"


@pytest.mark.parametrize(
    "text",
    [
        job(f"&t {template()}", "*t"),
        job(template(env=f"&e [{ITEM}]"), template(env="*e")),
        job(template(env=f"&e [{ITEM}, {{name: A}}]"), template(env="*e")),
        job(template(env=f"[&i {ITEM}]"), template(env="[*i, {name: A}]")),
        job(template("&a {gpu-fraction: '0.3'}"), template("*a")),
        "common: &a {gpu-fraction: '0.3'}\n" + job(template("{<<: *a}"), template("{<<: [*a]}")),
    ],
)
def test_shared_text_migrates_when_all_who_share_it_agree(text):
    outcome = migrate_text(text)
    assert outcome.at(Level.PERSON) == [] and "RUNAI" not in outcome.text
    roles = yaml.safe_load(outcome.text)["spec"]["pytorchReplicaSpecs"].values()
    annotations = [role["template"]["metadata"]["annotations"] for role in roles]
    assert annotations == 2 * [{"gpu-fraction": "0.3", KEY: "0.6"}]


@pytest.mark.parametrize(
    "sharing",
    [
        (template("&a {gpu-fraction: '0.3'}"), template("*a", env="[]")),
        (template("&a {gpu-fraction: '0.3'}"), template("*a", name="other")),
        (template(env=f"&e [{ITEM}, {{name: A}}]"), template("{}", env="*e")),
        (template(env="[{name: RUNAI_GPU_MEMORY_LIMIT, value: &v '0.6'}]"), "{x: *v}"),
    ],
)
def test_shared_text_stays_when_they_differ_and_the_rest_migrates(sharing):
    outcome = migrate_text(job(*sharing, template()))
    assert outcome.text.startswith(job(*sharing)) and outcome.text.count(KEY) == 1
    assert any(
        "a YAML alias shares this text" in finding.message for finding in outcome.at(Level.PERSON)
    )
    assert migrate_text(outcome.text).text == outcome.text


def test_an_anchor_that_outlives_its_aliases_is_listed():
    outcome = migrate_text(f"burst: &i {ITEM}\n" + job(template(env="[*i]")))
    assert KEY in outcome.text
    assert [finding.line for finding in outcome.at(Level.PERSON)] == [1]


def test_an_edit_that_would_uncover_a_merged_env_is_not_made(pod):
    text = pod().replace("image:", "<<: {env: [{name: A}]}\n      image:")
    outcome = migrate_text(text)
    assert outcome.text == text
    assert "cannot edit this layout" in outcome.at(Level.PERSON)[0].message


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BOMB, "aliases expand to more than 1,000,000 nodes"),
        (f"- &a {'x' * 2**20}\n" + "- *a\n" * 1000, "aliases expand to more than"),
        (CHAIN, "more than 100 levels"),
        ("[" * 200_000 + "]" * 200_000, "more than 100 levels"),
        ("a: &a [*a]\n", "no complete anchor"),
    ],
    ids=["bomb", "long", "chain", "deep", "cycle"],
)
def test_limits(text, reason):
    with pytest.raises(InputError, match=reason):
        migrate_text(text)


def test_the_limit_on_nodes(monkeypatch):
    monkeypatch.setattr(tree, "MAX_NODES", 10)
    with pytest.raises(InputError, match="line 10: a document has more than 10 nodes"):
        migrate_text("- a\n" * 20)


def test_the_parser_in_python_gives_the_same_result(pod, monkeypatch):
    text = "\ufeff# \U0001f680\r\n" + pod().replace("\n", "\r\n")
    expected = migrate_text(text)
    monkeypatch.setattr(tree, "_LOADER", yaml.SafeLoader)
    assert expected.edits and migrate_text(text) == expected
