"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable

from gpulab.support.text import single_spaced

_LONGEST = 300


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cell(text: str) -> str:
    """Plain words stay prose. A name goes into a code span, and so does all of any other text."""
    text = _one_line(text)
    if not re.fullmatch(r"(?:[\w ,;:.()'/-]|->)*", text, re.ASCII):
        return code(text)
    coded = re.sub(r"[\w:/.-]*(?:\w[/.:]+\w|_)[\w/.-]*(?<![.])", lambda name: code(name[0]), text)
    return coded.replace("->", "→")


def code(text: str) -> str:
    """In a code span, nothing is a link, a mention or HTML."""
    if not (text := _one_line(text)):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text else ""
    return fence + pad + re.sub(r"\\*\|", r"\\|", text) + pad + fence


def _one_line(text: str) -> str:
    return single_spaced(text)[:_LONGEST]
