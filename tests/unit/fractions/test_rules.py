"""Which annotations are written, and what is left for a person."""

import pytest
import yaml

from gpulab.fractions.migrate import Level, migrate_text

MEMORY = 'gpu-memory: "2000"'
PORTION = 'gpu-fraction: "0.3"'
PORTION_LIMIT = "kai.scheduler/container.app.gpu-memory.portion.limit"
LIMIT = "nvidia.com/container.app.gpu-memory.limit"
REQUEST = "nvidia.com/container.app.gpu-memory.request"
SOURCE = "gpu_sharing_validation.go in kai-scheduler/KAI-Scheduler at d7acf7d"
SIDECAR = "    - {name: logs, image: logs:1}\n"


def annotations(outcome):
    assert outcome.at(Level.PERSON) == []
    assert "RUNAI" not in outcome.text
    return yaml.safe_load(outcome.text)["metadata"]["annotations"]


def declined(text, form="guide"):
    outcome = migrate_text(text, form)
    assert outcome.text == text
    return [f"{finding.line}: {finding.message}" for finding in outcome.at(Level.PERSON)]


def warnings(outcome):
    return [finding.message for finding in outcome.at(Level.WARNING)]


@pytest.mark.parametrize("form", ["guide", "kai"])
@pytest.mark.parametrize("limit", ["0.60", ".6", "0.99999"])
def test_a_portion_keeps_its_spelling_and_has_one_form(pod, form, limit):
    outcome = migrate_text(pod(limit=limit), form)
    assert annotations(outcome) == {"gpu-fraction": "0.3", PORTION_LIMIT: limit}
    (warning,) = warnings(outcome)
    assert "may refuse gpu-fraction" in warning and SOURCE in warning


@pytest.mark.parametrize("limit", ["3G", "2.5Gi", "2000Mi", "3000000000", "3e9", "3000000k"])
def test_the_guide_form_keeps_gpu_memory_and_warns(pod, limit):
    outcome = migrate_text(pod(MEMORY, limit))
    assert annotations(outcome) == {"gpu-memory": "2000", LIMIT: limit}
    (warning,) = warnings(outcome)
    assert SOURCE in warning and "read, not run" in warning
    assert "--form kai" in warning


def test_the_kai_form_replaces_gpu_memory(pod):
    outcome = migrate_text(pod(MEMORY, "3G"), "kai")
    assert annotations(outcome) == {REQUEST: "2000Mi", LIMIT: "3G"}
    assert warnings(outcome) == []


def test_the_guide_form_can_still_become_the_kai_form(pod):
    text = pod(MEMORY, "3G")
    assert migrate_text(migrate_text(text).text, "kai").text == migrate_text(text, "kai").text


def test_a_limit_between_the_two_readings_of_the_request(pod):
    outcome = migrate_text(pod(MEMORY, "2000M"))
    assert annotations(outcome)[LIMIT] == "2000M"
    assert any("raise the limit to 2000Mi" in warning for warning in warnings(outcome))
    assert "raise the limit to 2000Mi" in declined(pod(MEMORY, "2000M"), "kai")[0]


@pytest.mark.parametrize("form", ["guide", "kai"])
@pytest.mark.parametrize("limit", ["0.3", "0.30", ".3", "0.300000"])
def test_a_portion_equal_to_the_request_needs_no_annotation(pod, form, limit):
    outcome = migrate_text(pod(limit=limit, container="c" * 40), form)
    assert annotations(outcome) == {"gpu-fraction": "0.3"}
    assert warnings(outcome) == [] and len(outcome.at(Level.CHANGE)) == 1


def test_an_equal_portion_beside_a_limit_annotation_is_left(pod):
    assert "conflicts with" in declined(pod(limit="0.3", also=[f"{PORTION_LIMIT}: '0.3'"]))[0]


def test_an_equal_portion_in_a_patch_warns_of_the_base(pod):
    (warning,) = warnings(migrate_text(pod(limit="0.3").replace("      image: tagger:4\n", "")))
    assert "check that its base sets no limit" in warning


@pytest.mark.parametrize("form", ["guide", "kai"])
@pytest.mark.parametrize("sidecar", ["", "      restartPolicy: Always\n"])
def test_a_size_limit_on_an_init_container_is_left(pod, form, sidecar):
    text = pod(MEMORY, "3G", also=["gpu-fraction-container-name: app"]) + sidecar
    text = text.replace("containers:\n", f"containers:\n{SIDECAR}  initContainers:\n")
    (finding,) = declined(text, form)
    assert "refuses a size for init container 'app'" in finding and SOURCE in finding


def test_a_patch_whose_request_is_in_its_base_keeps_the_limit(pod):
    patch = pod("team: speech").replace("      image: tagger:4\n", "")
    (finding,) = declined(patch)
    assert "copy the request from the file that has it" in finding and "remove" not in finding
    followed = migrate_text(patch.replace("team: speech", PORTION))
    assert annotations(followed)[PORTION_LIMIT] == "0.6"


@pytest.mark.parametrize("request_", [PORTION, "team: speech"])
def test_a_patch_that_deletes_the_variable(pod, request_):
    (finding,) = declined(pod(request_).replace('value: "0.6"', "$patch: delete"))
    assert "set that annotation to null" in finding


@pytest.mark.parametrize(
    ("request_", "limit", "reason"),
    [
        (PORTION, "8Gi", "is a size, but gpu-fraction is a portion"),
        (PORTION, "8000000000", "is a size, but gpu-fraction is a portion"),
        (PORTION, "0.29", "below the request 0.3"),
        (PORTION, "1", "no longer legal"),
        (PORTION, "1.5", "not a portion"),
        (PORTION, "0,6", "not a portion"),
        (PORTION, "NaN", "not a portion"),
        (PORTION, "0.666666", "more than 5 decimals"),
        (PORTION, "", "no literal value"),
        (PORTION, "[1]", "no literal value"),
        (PORTION, "$(BURST)", "a template expression"),
        (PORTION, "'{{ .burst }}'", "a template expression"),
        ("gpu-fraction: ${SHARE}", "0.6", "a template expression"),
        ("gpu-fraction: '1'", "0.6", "between 0 and 1"),
        (MEMORY, "0.6", "is a portion, but gpu-memory is a size"),
        (MEMORY, "1G", "below the request of 2000 MiB"),
        (MEMORY, "4000", "a bare number is bytes"),
        (MEMORY, "4GB", "not a quantity"),
        (MEMORY, "1e999999", "not a quantity"),
        ("gpu-memory: 2Gi", "4G", "whole number of MiB"),
        ("team: speech", "4G", "no gpu-fraction or gpu-memory annotation"),
    ],
)
def test_values_that_need_a_person(pod, request_, limit, reason):
    (finding,) = declined(pod(request_, limit))
    assert finding.startswith("12: Pod 'tagger': ") and reason in finding


@pytest.mark.parametrize(
    ("annotation", "reason"),
    [
        (MEMORY, "are mutually exclusive"),
        ("gpu-fraction-container-name: App", "'App', which gpu-fraction-container-name names, is"),
        (f"{PORTION_LIMIT}: '0.7'", "conflicts with"),
        (f"{LIMIT}: 4G", "conflicts with"),
        ("gpu-fraction.limit: '0.6'", "conflicts with"),
    ],
)
def test_annotations_that_need_a_person(pod, annotation, reason):
    (finding,) = declined(pod(also=[annotation]))
    assert finding.startswith("13: ") and reason in finding


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('value: "0.6"', "valueFrom: {configMapKeyRef: {name: a, key: b}}", "valueFrom"),
        ('"0.6"\n', '"0.6"\n          vaule: x\n', "unknown key 'vaule'"),
        ('"0.6"\n', '"0.6"\n        - {name: RUNAI_GPU_MEMORY_LIMIT, value: a}\n', "than once"),
        ('"0.6"\n', '"0.6"\n      args: [$(RUNAI_GPU_MEMORY_LIMIT)]\n', "also uses the variable"),
        ('"0.6"\n', '"0.6"\n        - {name: RUNAI_GPU_PORTION_LIMIT}\n', "remove that use first"),
        (
            '"0.6"\n',
            '"0.6"\n      resources: {limits: {nvidia.com/gpu: 1}}\n',
            "mutually exclusive",
        ),
        ("containers:\n", f"containers:\n{SIDECAR}", "the fraction belongs to 'logs'"),
        ("  containers:\n", f"  containers:\n{SIDECAR}  initContainers:\n", "belongs to 'logs'"),
        ("name: app", "name: null", "no named first container"),
        ("name: app", "name: My_App", "not a valid container name"),
        ("- name: app\n      image", "- image", "no named first container"),
        ("tagger\n", "tagger\n  ownerReferences: [{kind: Job, name: tag}]\n", "owner, Job 'tag'"),
    ],
)
def test_pods_that_need_a_person(pod, old, new, reason):
    assert reason in declined(pod().replace(old, new))[0]


def test_an_exported_pod_migrates_only_if_its_limit_cannot_be_the_injected_one(pod):
    exported = ("tagger\n", "tagger\n  uid: a1\n")
    assert "exported from a cluster" in declined(pod(limit="0.3").replace(*exported))[0]
    assert annotations(migrate_text(pod().replace(*exported)))[PORTION_LIMIT] == "0.6"


@pytest.mark.parametrize(
    ("request_", "limit", "form", "longest"),
    [(PORTION, "0.6", "guide", 28), (MEMORY, "3G", "kai", 34), (MEMORY, "3G", "guide", 36)],
)
def test_the_longest_container_name(pod, request_, limit, form, longest):
    written = annotations(migrate_text(pod(request_, limit, "c" * longest), form))
    assert max(len(key.partition("/")[2]) for key in written) == 63
    (finding,) = declined(pod(request_, limit, "c" * (longest + 1)), form)
    assert finding.endswith(f"from {longest + 1} to {longest}")


@pytest.mark.parametrize("group", ["", "  initContainers:\n"])
def test_the_named_container_is_used_and_its_annotation_stays(pod, group):
    text = pod(also=["gpu-fraction-container-name: app"])
    outcome = migrate_text(text.replace("containers:\n", f"containers:\n{SIDECAR}{group}"))
    assert list(annotations(outcome)) == [
        "gpu-fraction",
        PORTION_LIMIT,
        "gpu-fraction-container-name",
    ]


def test_a_limit_that_is_already_there_is_not_written_twice(pod):
    outcome = migrate_text(pod(also=[f"{PORTION_LIMIT}: '0.6'"]))
    assert outcome.text.count(PORTION_LIMIT) == 1
    assert annotations(outcome)[PORTION_LIMIT] == "0.6"


def test_what_looks_like_a_patch_warns(pod):
    outcome = migrate_text(pod().replace("      image: tagger:4\n", ""))
    assert any("if this is a patch" in warning for warning in warnings(outcome))


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("kind: ConfigMap\ndata:\n  RUNAI_GPU_MEMORY_LIMIT: 4G\n", "3: ConfigMap: RUNAI_GPU_MEM"),
        ("kind: TaskRun\nrun: |\n  a\n  export RUNAI_GPU_MEMORY_LIMIT=4G\n", "4: TaskRun: RUNAI"),
        ("worker:\n  env: {RUNAI_GPU_MEMORY_LIMIT: 4G}\n", "2: RUNAI_GPU_MEMORY_LIMIT is not in"),
        ("kind: Pod\nx: RUNAI_GPU_PORTION_LIMIT\n", "2: Pod: RUNAI_GPU_PORTION_LIMIT has no"),
        ('kind: Pod\nx: "RUNAI_GPU_\\x4dEMORY_LIMIT"\n', "2: Pod: RUNAI_GPU_MEMORY_LIMIT appears"),
        (
            "a: {{ .a }}\nb: RUNAI_GPU_MEMORY_LIMIT\n",
            "2: RUNAI_GPU_MEMORY_LIMIT is in what looks like an unrendered",
        ),
        ("a: [\nb: RUNAI_GPU_MEMORY_LIMIT\n", "2: RUNAI_GPU_MEMORY_LIMIT is in broken YAML"),
        ("a: 1\na: RUNAI_GPU_MEMORY_LIMIT\n", "(line 2: the key 'a' appears twice)"),
        ("a: é\nb: \x00RUNAI_GPU_MEMORY_LIMIT\n", "broken YAML (line 2: "),
    ],
)
def test_every_other_mention_is_listed(text, finding):
    (found,) = declined(text)
    assert finding in found


def test_the_record_of_an_earlier_apply_is_listed_and_the_rest_migrates(pod):
    record = "kubectl.kubernetes.io/last-applied-configuration: '{RUNAI_GPU_MEMORY_LIMIT}'"
    outcome = migrate_text(pod(also=[record]))
    (finding,) = outcome.at(Level.PERSON)
    assert (finding.line, finding.line_after) == (7, 8)
    assert "the last-applied-configuration annotation; delete" in finding.message
    assert PORTION_LIMIT in outcome.text


def test_a_comment_only_warns():
    (finding,) = migrate_text("kind: Pod\n# RUNAI_GPU_MEMORY_LIMIT was here\n").findings
    assert (finding.level, finding.line) == (Level.WARNING, 2)


@pytest.mark.parametrize("form", ["guide", "kai"])
@pytest.mark.parametrize("name", ["OLD_RUNAI_GPU_MEMORY_LIMIT", "RUNAI_GPU_MEMORY_LIMIT_2", "A"])
def test_lookalikes_and_requests_without_a_limit_stay(pod, name, form):
    text = pod(MEMORY).replace("RUNAI_GPU_MEMORY_LIMIT", name) + "  nodeSelector: {gpu-memory: a}\n"
    outcome = migrate_text(text, form)
    assert (outcome.text, list(outcome.findings)) == (text, [])
