"""Adds, replaces and removes one entry of a collection, in the style of the text around it.

Nothing here searches further than the entry's neighbours: a JSON file may be one very long line.
"""

import re
from collections.abc import Iterable, Sequence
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
_COMMENTED_OUT = re.compile(r"#+\s*(?:- |(?:name|value|valueFrom|\w+Ref|key):)")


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


def add_beside(
    text: str, entry: TreeEntry, key: str, value: str, comments: Sequence[int] = ()
) -> Edit:
    """A new member of the mapping that holds `entry`, with the comments at those offsets."""
    quote, colon = _quote(entry.key), text[entry.key.end if entry.key else 0 : entry.value_start]
    colon = colon if _COLON.fullmatch(colon) else ": "
    new = f'{quote}{key}{quote}{colon}"{value}"'
    indent = _indent(text, entry.start)
    if entry.flow and indent is None and not comments:
        return Edit(entry.end, entry.end, f"{',' if colon == ':' else ', '}{new}")
    line_break, lines = _line_break(text, entry.start), [_comment(text, at) for at in comments]
    if entry.flow and indent is None:
        return Edit(entry.end, entry.end, line_break.join([",", *lines, new]))
    if entry.flow:
        new += ","
    if comments and _indent(text, comments[-1]) is None:  # it ended a line, and still does
        new += f"  {lines.pop()}"
    if entry.flow:  # above it, so that no other line has to gain a comma
        return Edit(entry.start, entry.start, line_break.join([*lines, new, ""]))
    end = _end(text, entry)
    rest = _REST_OF_LINE.match(text, end)
    at = rest.start("end") if rest else end
    return Edit(at, at, line_break.join(["", *lines, new]))


def add_above(text: str, entry: TreeEntry, comments: Sequence[int]) -> Edit:
    """The comments at those offsets, on lines of their own above `entry`."""
    line_break = _line_break(text, entry.start)
    lines = "".join(_comment(text, at) + line_break for at in comments)
    gap = " " if entry.flow and not text[entry.start - 1].isspace() else ""
    return Edit(entry.start, entry.start, gap + lines)


def replace(text: str, entry: TreeEntry, key: str, value: str) -> list[Edit]:
    """Another key and value for a member of a mapping."""
    key_quote, quote = _quote(entry.key), _quote(entry.value) or '"'
    return [
        Edit(entry.start, entry.key.end if entry.key else 0, f"{key_quote}{key}{key_quote}"),
        Edit(entry.value_start, _end(text, entry), f"{quote}{value}{quote}"),
    ]


def comments_on(text: str, entry: TreeEntry) -> list[int]:
    """Where an entry's comments start: those on its lines, and those directly above it.

    Other entries that are commented out are not its comments.
    """
    start, end = _start(text, entry), _end(text, entry)
    indent, comma = _indent(text, start), _COMMA.match(text, end)
    rest = _REST_OF_LINE.match(text, comma.end() if comma else end)
    if rest and (indent is not None or not entry.flow):
        end = rest.end()
    found = [
        comment.start()
        for comment in _COMMENT.finditer(text, start, end)
        if _indent(text, comment.start()) is None or not _COMMENTED_OUT.match(comment[0])
    ]
    # What looks like a comment inside the entry before may be part of a scalar.
    floor = entry.previous.end if entry.previous else 0
    while indent is not None and (line := start - len(indent)) > floor:
        above = _line_start(text, line - (2 if text.endswith("\r\n", 0, line) else 1))
        start = above + len(indent)
        if above < floor or not text.startswith(f"{indent}#", above):
            break
        if _COMMENTED_OUT.match(text, start):
            break
        found.append(start)
    return sorted(found)


def remove(text: str, entry: TreeEntry) -> list[Edit]:
    """Take out an entry that has a sibling, with its own comments and no others."""
    own = comments_on(text, entry)
    if entry.flow:
        return _remove_from_flow(text, entry, own)
    before, start, end = entry.previous, _start(text, entry), _end(text, entry)
    indent, rest = _indent(text, start), _REST_OF_LINE.match(text, end)
    if indent is not None and rest:
        fragile = before is not None and _ends_in_block_scalar(before.value)
        return [_remove_lines(text, start, rest.end(), indent, own, fragile=fragile)]
    # It shares its line with a dash, as `- env:` does. The next key moves up beside the dash.
    return [_remove_up_to(text, start, entry.next_start or end, own)]


def _remove_from_flow(text: str, entry: TreeEntry, own: list[int]) -> list[Edit]:
    before, after = entry.previous, entry.next_start
    indent, comma = _indent(text, entry.start), _COMMA.match(text, entry.end)
    rest = _REST_OF_LINE.match(text, comma.end() if comma else entry.end)
    if indent is not None and rest and (comma or not after):
        edits = [_remove_lines(text, entry.start, rest.end(), indent, own, fragile=False)]
        if before and not comma:
            at = _skip(_TO_COMMA, text, before.end)
            edits.append(Edit(at, at + 1))
        return edits
    if after or not before:
        return [_remove_up_to(text, min([entry.start, *own]), after or entry.end, own)]
    kept = _remove_up_to(text, before.end, entry.end, own)
    return [Edit(kept.start, kept.end, kept.text and f" {kept.text}")]


def _remove_lines(
    text: str, start: int, end: int, indent: str, own: list[int], fragile: bool
) -> Edit:
    """Remove whole lines, and keep the comments in them that are not `own`.

    `fragile` says that a block scalar comes just before them. It would swallow a comment that is
    indented as far as its text, and it would lose its last line break with the file's.
    """
    kept, start, moved = "", min([start, *own]) - len(indent), set(own)
    for line in _LINE.finditer(text, start, end):
        comment = _COMMENT.search(text, *line.span())
        if comment and comment.start() not in moved:
            kept += indent + comment[0] + line[2] if fragile else line[0]
        elif not line[1].strip():
            kept += line[0]
    if not kept and not fragile and text[end - 1] not in "\r\n":  # the file has no last line end
        start -= 2 if text.endswith("\r\n", 0, start) else 1
    return Edit(start, end, kept)


def _remove_up_to(text: str, start: int, end: int, own: list[int]) -> Edit:
    moved = set(own)
    kept = [found[0] for found in _COMMENT.finditer(text, start, end) if found.start() not in moved]
    if not kept:
        return Edit(start, end)
    last_line = LINE_END.split(text[start:end])[-1]
    indent = last_line[: len(last_line) - len(last_line.lstrip())]
    line_break = _line_end(text, start) + indent
    return Edit(start, end, "".join(comment + line_break for comment in kept))


def _comment(text: str, at: int) -> str:
    return text[at : _skip(_COMMENT, text, at)].rstrip()


def _start(text: str, entry: TreeEntry) -> int:
    """Where an entry starts, with its dash if it has one."""
    if entry.flow or entry.key is not None:
        return entry.start
    return _skip(_TO_DASH, text, entry.previous.end if entry.previous else entry.opening)


def _line_start(text: str, at: int) -> int:
    while at and text[at - 1] not in "\r\n":
        at -= 1
    return at


def _line_break(text: str, at: int) -> str:
    """A line end, and the indent that leads to the column of `at`."""
    indent = _indent(text, at)
    return _line_end(text, at) + (" " * (at - _line_start(text, at)) if indent is None else indent)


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
