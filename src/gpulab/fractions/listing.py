"""`fractions list`: each manifest that asks for a GPU fraction, and what Run:ai v3.0 needs."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import BinaryIO

from gpulab.documents.files import collector_paused
from gpulab.fractions.migrate.files import ManifestReader
from gpulab.fractions.migrate.findings import FileFinding, Finding, Level, line_starts
from gpulab.fractions.migrate.kinds import LAYOUTS, ManifestObject, YamlPath, dotted, objects
from gpulab.fractions.migrate.rewrite import list_mentions, migrate_document, unparsed_reason
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, REFUSALS, Form
from gpulab.fractions.migrate.tree import MENTION, ParseError, TreeDocument, documents
from gpulab.fractions.requests import NATIVE_KINDS, FractionRequest, requests
from gpulab.support.errors import InputError
from gpulab.support.text import counted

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

_UNCHANGED = "delete it before the upgrade, and resubmit it unchanged"
_MAY_BE_REFUSED = "it is migrated, but in a form that the new platform may refuse; try one pod"
_COPY_NATIVE = "suspend it before the upgrade, and submit a copy after it; it cannot be resumed"
_MISPLACED = "the request annotates the workload, not its pod template; move it there"
_PATCH = "the request is in a patch; list the output of kubectl kustomize"
_PATCHES = ("patches.*.patch", "patchesJson6902.*.patch", "patchesStrategicMerge.*")


class Need(StrEnum):
    NOTHING = "nothing"
    MIGRATE = "migrate"
    COPY = "copy"
    PERSON = "person"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class FractionRow:
    line: int
    needs: Need
    #: What to do, or why nothing has to be done.
    details: Sequence[str]
    #: Annotations, fields and the variable, as the manifest spells them.
    asks: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    #: The dotted path, in its object, of the pod template or other part that asks.
    part: str = ""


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


@collector_paused()
def parsed_rows(text: str, form: Form | None) -> list[FractionRow]:
    starts = line_starts(text)
    rows: list[FractionRow] = []
    try:
        for document in documents(text):
            if document.mentions or may_ask(text[document.start : document.end]):
                rows += _document_rows(text, document, form, starts)
    except ParseError as error:
        return searched_rows(text, unparsed_reason(text, error))
    return sorted(rows, key=lambda row: row.line)


def _document_rows(
    text: str, document: TreeDocument, form: Form | None, starts: list[int]
) -> Iterator[FractionRow]:
    findings: list[Finding] = []
    migrate_document(text, document, form, findings)
    by_part: dict[str, list[Finding]] = defaultdict(list)
    stray: list[Finding] = []  # mentions outside any template's own env entry
    for finding in sorted(set(findings)):
        if finding.template is not None:
            by_part[finding.template].append(finding)
        elif finding.level is Level.PERSON:
            stray.append(finding)
    unclaimed = set(stray)
    for owner in objects(YamlPath(document.root)):
        inside = _within(stray, owner.path)
        unclaimed.difference_update(inside)
        found = requests(owner)
        rows = [
            _row(owner, request, by_part[dotted(request.part.keys)] + inside, starts)
            for request in found
        ]
        if not found:
            rows = [_mention_row(finding, starts, f"{owner}: ") for finding in inside]
        namespace = owner.path.text("metadata.namespace") or None
        for row in [*rows, *_patch_rows(owner, starts)]:
            yield replace(row, kind=owner.kind or None, namespace=namespace, name=owner.name)
    yield from (_mention_row(finding, starts) for finding in stray if finding in unclaimed)


def _within(findings: list[Finding], path: YamlPath) -> list[Finding]:
    first, last = (
        bisect_right(findings, at - 1, key=lambda finding: finding.at)
        for at in (path.node.start, path.node.end)
    )
    return findings[first:last]


def _row(
    owner: ManifestObject, request: FractionRequest, findings: list[Finding], starts: list[int]
) -> FractionRow:
    messages: dict[Level, list[str]] = {level: [] for level in Level}
    for finding in findings:
        messages[finding.level].append(finding.message.removeprefix(f"{owner}: "))
    if messages[Level.PERSON]:
        needs, details = Need.PERSON, list(dict.fromkeys(messages[Level.PERSON]))
    elif messages[Level.CHANGE]:
        needs, details = Need.MIGRATE, messages[Level.CHANGE]
    elif owner.kind in NATIVE_KINDS:
        needs, details = Need.COPY, [_COPY_NATIVE]
    elif owner.kind in LAYOUTS and request.part.keys[-2:] == ("metadata", "annotations"):
        needs, details = Need.PERSON, [_MISPLACED]
    elif any(warning in REFUSALS for warning in messages[Level.WARNING]):
        needs, details = Need.UNKNOWN, [_MAY_BE_REFUSED]
    else:
        needs, details = Need.NOTHING, [_UNCHANGED]
    line, part = bisect_right(starts, request.at), request.part.keys[len(owner.path.keys) :]
    return FractionRow(
        line, needs, details, request.asks, messages[Level.WARNING], part=dotted(part)
    )


def _mention_row(finding: Finding, starts: list[int], prefix: str = "") -> FractionRow:
    line = bisect_right(starts, finding.at)
    return FractionRow(line, Need.PERSON, [finding.message.removeprefix(prefix)])


def _patch_rows(owner: ManifestObject, starts: list[int]) -> Iterator[FractionRow]:
    """The requests in a kustomization's inline patches, or in an operation of a JSON patch."""
    patterns = ("path",) if owner.path.get("op") else _PATCHES
    for patch in (path for pattern in patterns for path in owner.path.find(pattern)):
        for _, key, value in searched_requests(patch.node.text or ""):
            asks = {key: value or owner.path.text("value") or ""}
            yield FractionRow(bisect_right(starts, patch.start), Need.UNKNOWN, [_PATCH], asks)


_TOTALS = {
    Need.NOTHING: "to resubmit unchanged",
    Need.MIGRATE: "to migrate",
    Need.COPY: "to suspend and copy",
    Need.PERSON: "for a person",
    Need.UNKNOWN: "unknown",
}


@dataclass(frozen=True)
class Listing:
    files: int
    rows: list[tuple[Path, FractionRow]]
    #: The files and folders that were not searched.
    warnings: list[FileFinding]
    errors: list[InputError]

    @property
    def exit_code(self) -> int:
        if self.errors:
            return InputError.exit_code
        return 1 if any(row.needs is Need.PERSON for _, row in self.rows) else 0

    @property
    def messages(self) -> list[str]:
        """For standard error: what was not read, then a summary."""
        counts = Counter(row.needs for _, row in self.rows)
        totals = [f"{counts[need]:,} {words}" for need, words in _TOTALS.items() if counts[need]]
        if self.errors:
            totals.append(counted(len(self.errors), "error"))
        summary = f"{counted(self.files, 'file')} read: {', '.join(totals) or 'no fractions'}."
        return [*map(str, self.warnings), *(f"error: {error}" for error in self.errors), summary]


def list_fractions(paths: Sequence[str], form: Form | None, stdin: BinaryIO) -> Listing:
    """The requests in files and folders, or in `stdin` for `-`, judged as `migrate` would."""
    reader = ManifestReader(may_ask, partial(parsed_rows, form=form), searched_rows)
    rows = [(source.path, row) for source, _, found in reader.read(paths, stdin) for row in found]
    return Listing(reader.files, rows, reader.warnings, reader.errors)
