import codecs
import json

import pytest

from gpulab.documents import read_document, read_documents, read_nodes, read_versioned
from gpulab.documents.bulk import bulk_documents, bulk_text
from gpulab.support.errors import InputError

TEXT = "kind: Job\nmetadata:\n  name: café\n"
BODY = {"kind": "Job", "metadata": {"name": "café"}}
FORMS = {
    "UTF-8": TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "BOM": codecs.BOM_UTF8 + TEXT.encode(),
    "UTF-16 LE": codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "UTF-16 with no mark": TEXT.encode("utf-16-le"),
    "UTF-32": TEXT.encode("utf-32"),
    "PowerShell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "tabs between words": TEXT.replace(": ", ":\t").replace("\n", "\t\n"),
    "JSON with tabs": '{"kind": "Job",\n\t"metadata": {\n\t\t"name": "café"}}',
}
BROKEN = {
    "indent": ("a: 1\nb: 2\n  c: 3\n", 3, "broken YAML"),
    "CRLF": ("a: 1\r\nb: 2\r\n  c: 3\r\n", 3, "broken YAML"),
    "tab": ("a:\n\tb: 1\n", 2, "this line has a tab; use spaces"),
    "later document": ("a: 1\n---\nb: 1\nc: ]\n", 4, "broken YAML"),
    "repeated key": ("a:\n  b: 1\n  b: 2\n", 3, "the key 'b' appears twice"),
    "control character": ("a: 1\nb: \x00\n", 2, "broken YAML"),
    "Python tag": ("a: 1\nb: !!python/name:len ''\n", 2, "broken YAML"),
    "Latin-1": (TEXT.encode("latin-1"), 3, "save it as UTF-8"),
    "bare list": ("# queues\n- a\n", 2, "expected a mapping"),
    "loop of aliases": ("a: &a [*a]\n", 1, "the alias .a has no complete anchor"),
    "mapping merged into itself": ("a: &a\n  <<: *a\n", 2, "the alias .a has no complete anchor"),
    "merged text": ("a: 1\nb: {<<: x}\n", 2, "expected a mapping or list of mappings"),
    "one key in two spellings": ("on: 1\n'true': 2\n", 2, "the key 'true' appears twice"),
    "Markdown": ("```yaml\na: 1\n```\n", 1, "broken YAML"),
    "no-break space after a key": ("a: 1\nb:\xa01\nc: 2\n", 3, "broken YAML"),
    "no-break indent": ("a:\n\xa0\xa0b: 1\n", 2, "no-break space"),
    "template": ("a: 1\nb: {{ .Values.b }}\n", 2, "a key is not text; .* render it first"),
    "infinity": ("a: 1\nb: .inf\n", 2, "JSON cannot hold .inf"),
    "not a number": ("a: 1\nb: [.nan]\n", 2, "JSON cannot hold .nan"),
    "set": ("a: 1\nb: !!set {c}\n", 2, "JSON cannot hold a value tagged !!set"),
    "another tool's tag": ("a: 1\nb: !Ref c\n", 2, "JSON cannot hold a value tagged !Ref"),
    "control character after an accent": ("a: éééééé\nb: \x00\nc: 1\n", 2, "broken YAML"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_body_and_lines(write, form):
    document = read_document(write("job.yaml", FORMS[form]))
    assert document.body == BODY
    assert document.line("metadata", "name") == 3


def test_a_key_that_overrides_a_merged_one_is_no_repeat_and_has_its_own_line(write):
    text = "a: &a {x: 1}\nb:\n  c: &c\n    <<: *a\n    x: 2\nd: {<<: *c}\n"
    document = read_document(write("merged.yaml", text))
    assert document.body["d"] == {"x": 2}
    assert document.line("b", "c", "x") == 5


@pytest.mark.parametrize(
    "text",
    ["a: 0x_", "a: !!int x", "a: !!bool x", "a: !!float", "a: " + "9" * 5000, "a: 0x" + "f" * 5000],
    ids=lambda text: text[:12],
)
def test_what_the_parser_trips_over_is_bad_input(write, text):
    with pytest.raises(InputError, match=r"odd\.yaml:1: broken YAML: this is not a valid"):
        read_documents(write("odd.yaml", text))


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_blamed_by_path_and_line(write, fault):
    content, line, words = BROKEN[fault]
    path = write("broken.yaml", content)
    with pytest.raises(InputError, match=words) as raised:
        read_documents(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")


@pytest.mark.parametrize("fault", sorted(BROKEN.keys() - {"Latin-1", "bare list"}))
def test_a_capture_file_is_refused_as_a_manifest_is(write, fault):
    text = BROKEN[fault][0]
    with pytest.raises(InputError) as as_manifest:
        read_documents(path := write("broken.yaml", text))
    with pytest.raises(InputError) as as_capture:
        list(bulk_documents(text, path))
    assert str(as_capture.value) == str(as_manifest.value)


def test_a_manifest_and_a_capture_file_agree_on_merges_and_keys(write):
    text = "a: &a {x: 1, y: 1}\nb: {y: 2, <<: [{x: 3}, *a]}\nc: {on: 1, 'on': 2, '<<': 3}\n"
    body = {"a": {"x": 1, "y": 1}, "b": {"x": 3, "y": 2}, "c": {"true": 1, "on": 2, "<<": 3}}
    assert read_document(path := write("a.yaml", text)).body == body
    assert list(bulk_documents(text, path)) == [(1, body)]
    assert list(bulk_documents(bulk_text([body]), path)) == [(1, body)]


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read it"):
        read_documents(tmp_path / "absent.yaml")


def test_empty_documents_are_dropped(write):
    documents = read_documents(write("a.yaml", "---\n# nothing\n---\na: 1\n---\n---\nb: 2\n---\n"))
    assert [(each.body, each.line()) for each in documents] == [({"a": 1}, 4), ({"b": 2}, 7)]


def test_an_empty_file_is_an_empty_mapping(write):
    assert read_document(write("a.yaml", "# nothing\n")).body == {}


def test_a_second_document_is_refused_where_one_is_expected(write):
    with pytest.raises(InputError, match=":3: expected one document"):
        read_document(write("a.yaml", "a: 1\n---\nb: 2\n"))


def test_a_list_gives_its_members_with_their_own_lines(write):
    text = "kind: List\nitems:\n  - kind: Job\n    spec: {}\n  - kind: Pod\n"
    items = read_document(write("a.yaml", text)).items()
    assert [(each.body["kind"], each.line()) for each in items] == [("Job", 3), ("Pod", 5)]


@pytest.mark.parametrize("items", ["3", "[3]"])
def test_a_list_must_hold_objects(write, items):
    with pytest.raises(InputError, match=r"a\.yaml:2: "):
        read_document(write("a.yaml", f"kind: List\nitems: {items}\n")).items()


def test_dates_stay_text_and_merged_keys_may_be_overridden(write):
    text = "a: &a {day: 2026-01-02, op: =}\nb: {<<: *a, op: In}\n"
    assert read_document(write("a.yaml", text)).body == {
        "a": {"day": "2026-01-02", "op": "="},
        "b": {"day": "2026-01-02", "op": "In"},
    }


def test_a_missing_field_is_placed_at_its_nearest_parent(write):
    document = read_document(write("a.yaml", "kind: Pod\nspec:\n  containers:\n  - {}\n  - {}\n"))
    assert document.line("spec", "containers", 1, "image") == 5


def test_keys_become_text_and_none_is_lost(write):
    document = read_document(write("a.yaml", "1: a\ntrue: b\n1.0: c\n2026-01-02: d\n"))
    assert document.body == {"1": "a", "true": "b", "1.0": "c", "2026-01-02": "d"}


def test_what_only_looks_like_a_number_stays_text(write):
    text = "at: 12:30\ncommit: 123e4567\nsmall: 1e-05\nmode: 0644\n"
    body = read_document(write("a.yaml", text)).body
    assert body == {"at": "12:30", "commit": "123e4567", "small": 0.00001, "mode": 0o644}


def test_a_no_break_space_may_be_part_of_a_text(write):
    body = read_document(write("a.yaml", "a: 8\xa0GPUs\nb: |\n  \xa0c\n")).body
    assert body == {"a": "8\xa0GPUs", "b": "\xa0c\n"}


def test_an_emoji_as_json_writes_it_is_one_character(write):
    body = {"a": "🚀", "b": json.dumps("🚀")}
    assert read_document(write("a.json", json.dumps(body, indent="\t"))).body == body


def test_an_alias_is_a_copy_of_the_latest_anchor_of_its_name(write):
    body = read_document(write("a.yaml", "a: &x [1]\nb: &x [2]\nc: *x\n")).body
    assert body == {"a": [1], "b": [2], "c": [2]}
    assert body["c"] is not body["b"]


def test_files_with_marks_can_be_joined(write):
    joined = b"---\n".join([FORMS["BOM"]] * 2)
    assert [each.body for each in read_documents(write("a.yaml", joined))] == [BODY, BODY]


def test_nodes_need_not_be_kubernetes_objects(write):
    rules, board = read_nodes(write("a.yaml", "- !Ref a\n---\nb: 1\nb: .inf\n"))
    assert [item.value for item in rules.value] == ["a"]
    assert [(key.value, value.value) for key, value in board.value] == [("b", ".inf")]


@pytest.mark.parametrize("version", ['"1"', "true", "0", "1.5", "[1]", "v1", ""])
def test_a_version_that_is_no_whole_number_is_not_blamed_on_gpulabs_age(write, version):
    with pytest.raises(InputError, match=r":2: version must be a whole number with no quotes"):
        read_versioned(write("a.yaml", f"a: 1\nversion: {version}\n"), 1, ["a"])
