"""Adds, replaces and removes one entry of a collection, in the style of the text around it.

Nothing here searches further than the entry's neighbours: a JSON file may be one very long line.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gpulab.fractions.migrate.tree import TreeEntry, TreeNode

LINE_END = re.compile(r"\r\n?|\n")

_TO_DASH = re.compile(r"(?:\s+|#[^\r\n]*|[&!]\S*)*+")
_TO_COMMA = re.compile(r"(?:\s+|#[^\r\n]*)*+")
_COMMA = re.compile(r"[ \t]*,")
_REST_OF_LINE = re.compile(r"[ \t]*+(?:#[^\r\n]*)?(?P<end>\r\n?|\n|\Z)")
_LINE = re.compile(r"(?=[\s\S])([^\r\n]*)(\r\n?|\n|\Z)")
_COLON = re.compile(r" ?: ?")
# Only entries with checked names and values are removed, so a # in one never lies in a scalar.
_COMMENT = re.compile(r"#[^\r\n]*")


@dataclass(frozen=True, order=True)
class Edit:
    start: int
    end: int
    text: str = ""


def apply(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with `edits`, which are in order."""
    parts: list[str] = []
    for edit in edits:
        parts += text[start : edit.start], edit.text
        start = edit.end
    return "".join([*parts, text[start:end]])


def add_beside(text: str, entry: TreeEntry, key: str, value: str) -> Edit:
    """A new member of the mapping that holds `entry`."""
    quote, colon = _quote(entry.key), text[entry.key.end if entry.key else 0 : entry.value_start]
    colon = colon if _COLON.fullmatch(colon) else ": "
    new = f'{quote}{key}{quote}{colon}"{value}"'
    indent = _indent(text, entry.start)
    if not entry.flow:
        end = _end(text, entry)
        rest = _REST_OF_LINE.match(text, end)
        at = rest.start("end") if rest else end
        return Edit(at, at, f"{_line_end(text, entry.start)}{indent or ''}{new}")
    if indent is None:
        return Edit(entry.end, entry.end, f"{',' if colon == ':' else ', '}{new}")
    # Above it, so that no other line has to gain a comma.
    return Edit(entry.start, entry.start, f"{new},{_line_end(text, entry.start)}{indent}")


def replace(text: str, entry: TreeEntry, key: str, value: str) -> list[Edit]:
    """Another key and value for a member of a mapping."""
    key_quote, quote = _quote(entry.key), _quote(entry.value) or '"'
    return [
        Edit(entry.start, entry.key.end if entry.key else 0, f"{key_quote}{key}{key_quote}"),
        Edit(entry.value_start, _end(text, entry), f"{quote}{value}{quote}"),
    ]


def remove(text: str, entry: TreeEntry) -> list[Edit]:
    """Take out an entry that has a sibling, and keep its comments."""
    if entry.flow:
        return _remove_from_flow(text, entry)
    before, start, end = entry.previous, entry.start, _end(text, entry)
    if entry.key is None:
        start = _skip(_TO_DASH, text, before.end if before else entry.opening)
    indent, rest = _indent(text, start), _REST_OF_LINE.match(text, end)
    if indent is not None and rest:
        fragile = before is not None and _ends_in_block_scalar(before.value)
        return [_remove_lines(text, start - len(indent), rest.end(), indent, fragile=fragile)]
    # It shares its line with a dash, as `- env:` does. The next key moves up beside the dash.
    return [_remove_up_to(text, start, entry.next_start or end)]


def _remove_from_flow(text: str, entry: TreeEntry) -> list[Edit]:
    before, after = entry.previous, entry.next_start
    indent, comma = _indent(text, entry.start), _COMMA.match(text, entry.end)
    rest = _REST_OF_LINE.match(text, comma.end() if comma else entry.end)
    if indent is not None and rest and (comma or not after):
        edits = [_remove_lines(text, entry.start - len(indent), rest.end(), indent, fragile=False)]
        if before and not comma:
            at = _skip(_TO_COMMA, text, before.end)
            edits.append(Edit(at, at + 1))
        return edits
    if after or not before:
        return [_remove_up_to(text, entry.start, after or entry.end)]
    kept = _remove_up_to(text, before.end, entry.end)
    return [Edit(kept.start, kept.end, kept.text and f" {kept.text}")]


def _remove_lines(text: str, start: int, end: int, indent: str, fragile: bool) -> Edit:
    """Remove whole lines.

    `fragile` says that a block scalar comes just before them. It would swallow a comment that is
    indented as far as its text, and it would lose its last line break with the file's.
    """
    kept = ""
    for line, line_end in _LINE.findall(text, start, end):
        if comment := _COMMENT.search(line):
            alone = line.lstrip().startswith("#") and not fragile
            kept += (line if alone else indent + comment[0]) + line_end
        elif not line.strip():
            kept += line + line_end
    if not kept and not fragile and text[end - 1] not in "\r\n":  # the file has no last line end
        start -= 2 if text.endswith("\r\n", 0, start) else 1
    return Edit(start, end, kept)


def _remove_up_to(text: str, start: int, end: int) -> Edit:
    comments = _COMMENT.findall(text, start, end)
    if not comments:
        return Edit(start, end)
    last_line = LINE_END.split(text[start:end])[-1]
    indent = last_line[: len(last_line) - len(last_line.lstrip())]
    line_break = _line_end(text, start) + indent
    return Edit(start, end, "".join(comment + line_break for comment in comments))


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _quote(node: TreeNode | None) -> str:
    return node.style if node and node.style in ("'", '"') else ""


def _indent(text: str, at: int) -> str | None:
    """What comes before `at` on its line, if that is all blank."""
    start = at
    while start and text[start - 1] in " \t":
        start -= 1
    return text[start:at] if not start or text[start - 1] in "\r\n" else None


def _line_end(text: str, at: int) -> str:
    """The line end in use at `at`."""
    found = LINE_END.search(text, at) or LINE_END.search(text)
    return found[0] if found else "\n"


def _end(text: str, entry: TreeEntry) -> int:
    """Where an entry ends, without the line breaks that a block scalar takes with it."""
    end = entry.end
    while text[end - 1].isspace():
        end -= 1
    return end


def _ends_in_block_scalar(node: TreeNode) -> bool:
    while node.entries:
        node = node.entries[-1].value
    return node.style in ("|", ">")
