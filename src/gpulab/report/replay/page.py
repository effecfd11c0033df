"""A replay as one page, which needs no script and no network."""

from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gpulab.replay.results import Replay
from gpulab.report.replay import conclusion, plots
from gpulab.report.replay.tables import tables
from gpulab.support.text import one_line, printable


def replay_page(found: Replay) -> str:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("gpulab.report.html")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = {
        "found": found,
        "conclusion": conclusion.conclusion(found, one_line),
        "scope": conclusion.scope(found, one_line),
        "findings": list(conclusion.findings(found, one_line)),
        "notes": conclusion.notes(found, one_line),
        "tables": tables(found, one_line),
        # Each plot shows the first of a configuration's repeats.
        "runs": [repeats[0] for repeats in found.repeats],
        "plots": plots,
        "release": version("gpulab"),
    }
    return printable(templates.get_template("replay.html").render(names))
