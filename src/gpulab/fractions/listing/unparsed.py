"""Searches text that cannot be parsed, such as a Helm template, for requests."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from gpulab.fractions.listing.requests import NATIVE_KINDS
from gpulab.fractions.listing.rows import FractionRow, Need
from gpulab.fractions.migrate.findings import line_starts
from gpulab.fractions.migrate.mentions import list_mentions
from gpulab.fractions.migrate.rules import FRACTION, MEMORY
from gpulab.fractions.migrate.variables import MENTION

_NATIVE = re.compile("|".join(NATIVE_KINDS))
_KEY = re.compile(
    r"(?<![\w./~-])(?P<key>[\w./~-]{1,300}+)[\"']?[ \t]*+(?:[:=]|(?=[\r\n,}]|\Z))"
    r"[ \t]*+(?=(?P<value>\{\{[^\r\n}]{0,200}\}\}|[^\r\n#,}]{0,200}))"
)
_ANNOTATION = re.compile(
    r"(?:.*nnotations[./])?(?:gpu-(?:fraction|memory)"
    r"|nvidia\.com(?:/|~1)container\..*\.gpu-memory\.(?:request|limit))"
)
# Under these, `gpu-memory` is a name of the user's own.
_OTHER_MAPS = ("labels", "matchLabels", "nodeSelector", "data", "limits", "requests")
# A key starts a line or follows a separator. Anywhere else, it is prose.
_BEFORE_KEY = re.compile(r"(?:\A|[\r\n{,])[ \t]*[\"']?\Z")
_WHOLE_GPUS = re.compile(r"""[\s{]*"?value"?:\s*["']?[0-9]+(?![\w.])""")
_COMMENT_LINE = re.compile(r"[ \t]*#")


def may_ask(text: str) -> bool:
    """Whether a text can ask for a fraction. This is much quicker than parsing it."""
    return FRACTION in text or MEMORY in text or bool(_NATIVE.search(text) or MENTION.search(text))


def searched_rows(text: str, reason: str) -> list[FractionRow]:
    """A row for each line that seems to ask for a fraction, and for each that names a variable."""
    if not may_ask(text):
        return []
    starts = line_starts(text)
    rows = [
        FractionRow(found.line, Need.PERSON, [found.message])
        for found in list_mentions(text, reason).findings
    ]
    detail = f"the request {reason.rpartition(';')[0]}; list the rendered manifest instead"
    for at, key, value in searched_requests(text):
        line = bisect_right(starts, at)
        if not _COMMENT_LINE.match(text, starts[line - 1]):
            rows.append(FractionRow(line, Need.UNKNOWN, [detail], {key: value}))
    return sorted(rows, key=lambda row: row.line)


def searched_requests(text: str) -> Iterator[tuple[int, str, str]]:
    """The offset, key and value of whatever looks like a request."""
    native, in_annotations = bool(_NATIVE.search(text)), True
    for found in _KEY.finditer(text):
        key, value = found["key"], found["value"].strip(" \t\"'")
        if key.endswith("nnotations") or key in _OTHER_MAPS:
            in_annotations = key not in _OTHER_MAPS
        elif _ANNOTATION.fullmatch(key):
            is_key = bool(_BEFORE_KEY.search(text[max(found.start() - 200, 0) : found.start()]))
            if "nnotations" in key or (in_annotations and value and is_key):
                yield found.start(), key, value
        elif native and key in ("gpu", "gpuMemory"):
            is_key = found[0].rstrip().endswith(":")
            if is_key and not _WHOLE_GPUS.match(text, found.end()):
                yield found.start(), key, value
