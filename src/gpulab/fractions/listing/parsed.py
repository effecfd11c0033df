"""Gives each request in YAML or JSON its row, from what `migrate` would do and say."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpulab.documents.cycles import collector_paused
from gpulab.fractions.listing.requests import NATIVE_KINDS, FractionRequest, requests
from gpulab.fractions.listing.rows import FractionRow, Need
from gpulab.fractions.listing.unparsed import may_ask, searched_requests, searched_rows
from gpulab.fractions.migrate.findings import Finding, Level, line_starts
from gpulab.fractions.migrate.kinds import LAYOUTS, ManifestObject, YamlPath, dotted, objects
from gpulab.fractions.migrate.rewrite import migrate_document, unparsed_reason
from gpulab.fractions.migrate.rules import REFUSALS, Form
from gpulab.fractions.migrate.tree import ParseError, TreeDocument, documents

_UNCHANGED = "delete it before the upgrade, and resubmit it unchanged"
_MAY_BE_REFUSED = "it is migrated, but in a form that the new platform may refuse; try one pod"
_NATIVE = "suspend it before the upgrade, and submit a copy after it; it cannot be resumed"
_MISPLACED = "the request annotates the workload, not its pod template; move it there"
_PATCH = "the request is in a patch; list the output of kubectl kustomize"
_PATCHES = ("patches.*.patch", "patchesJson6902.*.patch", "patchesStrategicMerge.*")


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
        needs, details = Need.COPY, [_NATIVE]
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
