"""Filling the templates. Every name and message is scrubbed of secrets, and then escaped."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import yaml
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gpulab.audit.compare import Comparison
from gpulab.audit.findings import Audit
from gpulab.documents import Obj
from gpulab.report import gpu_map, node_groups
from gpulab.report.html import chapters
from gpulab.report.html.chapters import Chapter
from gpulab.runner.redaction import scrubbed, without_secrets
from gpulab.runner.results import Report
from gpulab.support.text import some

# A controller's log may hold these, and neither HTML nor UTF-8 has a place for them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_TEMPLATES = {Report: "run.html", Audit: "audit.html", Comparison: "compare.html"}


def page(found: Report | Audit | Comparison, runs: Sequence[Chapter]) -> str:
    known: set[str] = set()
    without_secrets([run.configured.values for run in runs if run.configured], known)
    secrets = sorted(known, key=len, reverse=True)
    template = templates(secrets).get_template(_TEMPLATES[type(found)])
    return template.render(found=found, chapters=runs)


def templates(secrets: Sequence[str] = (), package: str = __package__) -> Environment:
    """Those of the handout, and those of a `package` that builds on them."""

    def text(value: Any) -> Any:
        if isinstance(value, Markup) or not isinstance(value, str):
            return value
        return _UNPRINTABLE.sub("?", scrubbed(value, secrets))

    made = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        finalize=text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals.update(
        figures=chapters, gpu_map=gpu_map, node_groups=node_groups, release=version("gpulab")
    )
    made.filters.update(as_yaml=_as_yaml, short=lambda key: key.rpartition("/")[2], some=some)
    return made


class _Dumper(yaml.SafeDumper):
    """Writes an embedded configuration file as its lines."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _as_yaml(values: Obj) -> str:
    hidden = without_secrets(values, set())
    return yaml.dump(hidden, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
