"""A replay as one page, which needs no script and no network."""

from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gpulab.replay.results import Replay
from gpulab.report.replay import plots, text
from gpulab.support.text import printable


def replay_page(found: Replay) -> str:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("gpulab.report.html")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = {"found": found, "plots": plots, "tables": text, "release": version("gpulab")}
    return printable(templates.get_template("replay.html").render(names))
