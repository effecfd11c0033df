"""Which of a chart's CRDs are applied."""

import pytest

from bundled_chart import bundle, crd, write
from gpulab.provision import crds
from gpulab.support.errors import InputError

DEFAULT = {"own", "folderon", "archiveon", "undeclared"}


@pytest.fixture
def chart(tmp_path):
    write(tmp_path / "chart", {"crds/own.json": crd("own"), "crds/embed.go": "no CRD"})
    return bundle(tmp_path / "chart", "chart")


@pytest.mark.parametrize(
    ("values", "applied"),
    [
        ({}, DEFAULT),
        ({"folder-on": {"enabled": False}}, DEFAULT - {"folderon"}),
        ({"optional": {"folder": True}}, DEFAULT | {"folderoff"}),
        ({"unset": {"enabled": False}, "optional": {"folder": True}}, DEFAULT),
        ({"renamed": {"enabled": False}}, DEFAULT - {"archiveon"}),
        ({"archive-off": {"enabled": True}}, DEFAULT | {"archiveoff"}),
        ({"tags": {"extras": True}}, DEFAULT | {"tagged"}),
    ],
)
def test_the_crds_of_a_disabled_subchart_are_left_out(chart, values, applied):
    found = [each["spec"]["names"]["plural"] for each in crds.read_from_chart(chart, values)]
    assert sorted(found) == sorted(applied)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("crds/own.json", "a: [", "broken YAML"),
        ("crds/own.json", "kind: CustomResourceDefinition", "apiVersion"),
        ("values.yaml", "a: [", "broken YAML"),
        ("Chart.yaml", "dependencies: [jobset]", "dependencies"),
        ("charts/archive-on-1.0.0.tgz", "cut short", "not a complete chart archive"),
    ],
)
def test_a_broken_file_is_named(chart, file, content, message):
    (chart / file).write_text(content)
    with pytest.raises(InputError, match=message) as raised:
        crds.read_from_chart(chart, {})
    assert raised.value.path == chart / file
