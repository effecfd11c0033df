"""kubectl's output, however it was saved, gives one capture."""

import json
import os

import pytest
import yaml

from gpulab.capture.dumps import capture_dumps, kubectl_command
from gpulab.capture.model import NotCopied
from gpulab.documents.files import MAX_BULK_MIB
from gpulab.kube.objects import NAMESPACE, NODE, name
from gpulab.support.errors import InputError


def as_list(objects):
    return {"apiVersion": "v1", "items": objects, "kind": "List", "metadata": {}}


def as_yaml(*documents):
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper)


def as_json(body):
    return json.dumps(body, indent=4) + "\n"


def by_kind(objects):
    kinds = sorted({obj["kind"] for obj in objects})
    return {kind: [obj for obj in objects if obj["kind"] == kind] for kind in kinds}


def typed_lists(objects):
    for kind, found in by_kind(objects).items():
        items = [{k: v for k, v in obj.items() if k not in ("apiVersion", "kind")} for obj in found]
        yield {"kind": f"{kind}List", "apiVersion": found[0]["apiVersion"], "items": items}


def older_copies(objects):
    return [
        obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}, "status": {}}
        for obj in objects
    ]


def with_managed_fields(objects):
    fields = {"managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}]}
    return [obj | {"metadata": obj["metadata"] | fields} for obj in objects]


SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"a": "Yg=="}}
SAVED = {
    "a YAML List": lambda o: as_yaml(as_list(o)),
    "a JSON List": lambda o: as_json(as_list(o)),
    "documents": lambda o: as_yaml(*o),
    "appended YAML Lists": lambda o: "".join(as_yaml(as_list(v)) for v in by_kind(o).values()),
    "appended YAML objects": lambda o: "".join(map(as_yaml, o)),
    "appended JSON": lambda o: "".join(as_json(as_list(v)) for v in by_kind(o).values()),
    "JSON lines": lambda o: "".join(json.dumps(obj) + "\n" for obj in o),
    "JSON with nothing between": lambda o: "".join(map(json.dumps, o)),
    "the API's own lists": lambda o: "".join(map(as_json, typed_lists(o))),
    "an empty List too": lambda o: as_yaml(as_list([]), as_list(o)),
    "another order": lambda o: as_json(as_list(o[::-1])),
    "older duplicates": lambda o: as_json(as_list(older_copies(o) + o + older_copies(o))),
    "managedFields": lambda o: as_yaml(as_list(with_managed_fields(o))),
    "other kinds": lambda o: as_json(as_list([SECRET, *o])),
    "the items alone": as_yaml,
    "the items, and then a List": lambda o: as_yaml(o[:5], as_list(o[5:])),
    "keys in another order": lambda o: yaml.safe_dump_all(
        [dict(sorted(obj.items(), reverse=True)) for obj in o], sort_keys=False
    ),
    "CRLF": lambda o: (as_yaml(*o[:5]) + as_json(o[5]) + as_yaml(as_list(o[6:]))).replace(
        "\n", "\r\n"
    ),
    "a BOM": lambda o: as_yaml(as_list(o)).encode("utf-8-sig"),
    "UTF-16": lambda o: as_json(as_list(o)).replace("\n", "\r\n").encode("utf-16"),
    "appended BOMs": lambda o: b"".join(as_yaml(obj).encode("utf-8-sig") for obj in o),
}


@pytest.fixture
def objects(recorded):
    return recorded("kueue-partial-admission")


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_capture(form, objects, captured, write):
    clean = captured(objects)
    assert [len(workload.pods) for workload in clean.workloads] == [5]
    assert capture_dumps([write("saved.txt", SAVED[form](objects))])[0] == clean


def test_several_files_or_a_folder(objects, captured, write, tmp_path):
    files = [write(f"d/a/{k}.YAML", as_yaml(as_list(v))) for k, v in by_kind(objects).items()]
    write("d/notes.md", "taken on Tuesday")
    write("d/empty.yaml", "")
    write("d/._Pod.yaml", b"\0\5\x16\7")
    assert capture_dumps(files)[0] == capture_dumps([tmp_path / "d"])[0] == captured(objects)


def test_objects_without_uids_still_find_their_owners(objects, captured):
    for obj in objects:
        del obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]
    (workload,) = captured(objects).workloads
    assert (workload.state, len(workload.pods), len(workload.records)) == ("running", 5, 1)


def test_the_version_is_the_servers_or_else_the_kubelets(objects, captured, write):
    assert captured(objects).kubernetes == "v1.34.3"
    version = {
        "clientVersion": {"gitVersion": "v1.35.0"},
        "serverVersion": {"gitVersion": "v1.33.1"},
    }
    dump = write("a.yaml", as_yaml(version) + as_yaml(as_list(objects)))
    assert capture_dumps([dump])[0].kubernetes == "v1.33.1"


def test_missing_kinds_are_named_with_the_command_that_gets_them(objects, write):
    some = [obj for obj in objects if obj["kind"] in ("Node", "Pod", "Job")]
    capture, missing = capture_dumps([write("a.json", as_json(as_list(some)))])
    command = kubectl_command(missing).split()
    assert command[:2] + command[3:] == ["kubectl", "get", "-A", "-o", "yaml"]
    named = set(command[2].split(","))
    assert {"namespaces", "workloads.kueue.x-k8s.io", "topologies.kueue.x-k8s.io"} <= named
    assert not {"nodes", "pods", "jobs.batch", "queues.scheduling.volcano.sh"} & named
    assert NotCopied("every Namespace", "the dump has none") in capture.left_out
    assert list(map(name, capture.all(NAMESPACE))) == [capture.workloads[0].namespace]


def cut(text):
    return text[: text.index("\n", len(text) // 2)]


def a_pod(objects, **metadata):
    pod = next(obj for obj in objects if obj["kind"] == "Pod")
    return pod | {"metadata": pod["metadata"] | metadata}


OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": ""}
BROKEN = {
    "no namespace": (lambda o: as_json(a_pod(o, namespace=None)), ":1: Pod .* metadata.namespace"),
    "a number as namespace": (lambda o: as_json(a_pod(o, namespace=7)), "namespace must be text"),
    "no owner's name": (lambda o: as_json(a_pod(o, ownerReferences=[OWNER])), ":1: an owner of"),
    "no containers": (lambda o: as_json(a_pod(o) | {"spec": {}}), ":1: Pod .* no spec.containers"),
    "a local time": (
        lambda o: as_json(a_pod(o, creationTimestamp="01/02/2026 09:00:00")),
        ":1: in Pod .*, metadata.creationTimestamp must be a time",
    ),
    "a table": (lambda o: "NAME  STATUS\nnode-1  Ready\n", ":1: expected .* `kubectl get -o yaml`"),
    "no nodes": (lambda o: as_json(as_list([SECRET])), r"no nodes; .*`kubectl get nodes "),
    "cut YAML": (lambda o: cut(as_yaml(as_list(o))), r"a\.txt:1: .* cut short"),
    "cut JSON": (lambda o: cut(as_json(as_list(o))), r"a\.txt:\d+: broken JSON: .* cut short"),
    "bad YAML": (lambda o: "kind: A\napiVersion: v1\nkind: A\na: b: c\n", r"a\.txt:4: broken YAML"),
    "a terminal": (lambda o: "$ kubectl get nodes\n" + as_yaml(*o), r"a\.txt:2: broken YAML"),
    "a Markdown fence": (lambda o: f"```yaml\n{as_yaml(*o)}```\n", r"a\.txt:1: broken YAML"),
    "no kind": (lambda o: "apiVersion: v1\nitems: [{}]\nkind: List\n", "no apiVersion or no kind"),
    "no name": (lambda o: "apiVersion: v1\nkind: Pod\nmetadata: {}\n", "metadata.name"),
    "no metadata": (lambda o: "apiVersion: v1\nkind: Pod\n", "metadata.name"),
    "a number": (lambda o: "apiVersion: v1\nitems: [3]\nkind: List\n", "expected a Kubernetes"),
    "a wrong type": (
        lambda o: as_json(o[0] | {"spec": {"taints": "none"}}),
        "in Node control-plane, spec.taints must be a list",
    ),
    "no spec": (
        lambda o: as_json([{k: v for k, v in obj.items() if k != "spec"} for obj in o]),
        "not as an API server gives it",
    ),
    "deep JSON": (lambda o: '{"a":' * 100_000, "nested more than"),
    "deep YAML": (lambda o: "kind: " + "[" * 100_000, "nested more than"),
    "aliases": (
        lambda o: (
            "kind: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
        ),
        "aliases expand",
    ),
}


@pytest.mark.parametrize("form", BROKEN)
def test_a_broken_dump_is_refused_with_its_cause(form, objects, write):
    make, message = BROKEN[form]
    with pytest.raises(InputError, match=message):
        capture_dumps([write("a.txt", make(objects))])


def test_a_dump_may_be_larger_than_a_manifest_up_to_a_limit(objects, write):
    path = write("a.json", as_json(as_list(objects)) + " " * 17 * 2**20)
    assert len(capture_dumps([path])[0].all(NODE)) == 9
    os.truncate(path, MAX_BULK_MIB * 2**20 + 1)
    with pytest.raises(InputError, match="larger than the limit of 512 MiB"):
        capture_dumps([path])


NAMELESS = {"apiVersion": "v1", "kind": "Node", "metadata": {"labels": {"this": "one"}}}
AROUND = {
    "a YAML List": lambda o: as_yaml(as_list(o)),
    "a JSON List": lambda o: as_json(as_list(o)),
    "a second YAML List": lambda o: as_json(o[0]) + as_yaml(as_list(o[:2])) + as_yaml(as_list(o)),
    "a second JSON List": lambda o: as_yaml(o[0]) + as_json(as_list(o)),
    "a List in a List": lambda o: as_yaml(as_list([o[0], as_list(o)])),
    "a JSON array": as_json,
}


@pytest.mark.parametrize("form", AROUND)
def test_a_bad_item_is_reported_at_its_own_line(form, objects, write):
    text = AROUND[form]([*objects[:3], NAMELESS, objects[3]])
    with pytest.raises(InputError, match=r"metadata\.name") as raised:
        capture_dumps([write("a.txt", text)])
    label = text.count("\n", 0, text.index("this")) + 1
    first = label - (5 if "JSON" in form else 4)
    assert f"a.txt:{first}: " in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "lacking"), [("Job", "template"), ("Workload", "podSets"), ("Pod", "containers")]
)
def test_an_item_without_a_required_field_has_a_line(kind, lacking, objects, write):
    index, obj = next((n, obj) for n, obj in enumerate(objects, 1) if obj["kind"] == kind)
    del obj["spec"][lacking]
    with pytest.raises(InputError, match=rf"a\.json:{index}: {kind}.* no spec\.{lacking}"):
        capture_dumps([write("a.json", "\n".join(map(json.dumps, objects)))])


def test_a_misspelt_kind_is_not_dropped_in_silence(objects, captured):
    with pytest.raises(InputError, match="unknown kind 'node'; did you mean 'Node'"):
        captured([*objects, objects[0] | {"kind": "node"}])


def test_a_repeated_uid_is_named_where_it_comes_again(objects, write):
    first, second = write("a.json", as_json(objects)), a_pod(objects, name="twin")
    with pytest.raises(InputError, match=r"b\.yaml:3: Pod .*/twin has the same metadata\.uid as"):
        capture_dumps([first, write("b.yaml", as_yaml(as_list([second])))])


STRAYS = {
    "errors.json": '["pods is forbidden"]',
    "groups.json": '[{"name": "apps", "versions": []}]',
    "analysis.json": '{"items": [1], "about": {"apiVersion": "v1", "kind": "Pod"}}',
    "values.yaml": "kind: small\nreplicas: 2\n",
    "log.json": '{"level": "info"}\nconnection lost: {retry: 1\n',
    "number.yml": "3",
    "packed.json": b"\x1f\x8b\x08\xff\xfe",
}


@pytest.mark.parametrize("file", STRAYS)
def test_a_stray_file_is_skipped_in_a_folder_and_refused_by_name(file, objects, captured, write):
    folder = write("d/all.json", as_json(objects)).parent
    stray = write(f"d/more/{file}", STRAYS[file])
    capture, _ = capture_dumps([folder])
    assert capture.workloads == captured(objects).workloads
    assert any(each.why.endswith(f"objects: more/{file}") for each in capture.left_out)
    with pytest.raises(InputError):
        capture_dumps([folder, stray])


@pytest.mark.parametrize("form", ["cut YAML", "cut JSON", "no name", "a number", "a terminal"])
def test_a_broken_part_of_the_cluster_is_no_stray(form, objects, write):
    folder = write("d/all.json", as_json(objects)).parent
    write("d/more.yaml", BROKEN[form][0](objects))
    with pytest.raises(InputError, match=r"more\.yaml:\d+: "):
        capture_dumps([folder])
