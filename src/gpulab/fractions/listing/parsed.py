"""Gives each request in YAML or JSON its row, from what `migrate` would do and say."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpulab.documents.cycles import collector_paused
from gpulab.fractions.listing.requests import NATIVE_KINDS, FractionRequest, requests
from gpulab.fractions.listing.rows import FractionRow, Need
from gpulab.fractions.listing.unparsed import may_ask, searched_requests, searched_rows
from gpulab.fractions.migrate.findings import Level, Remark, line_starts
from gpulab.fractions.migrate.kinds import LAYOUTS, Object, Place, dotted, objects
from gpulab.fractions.migrate.rewrite import migrate_document, why_unreadable
from gpulab.fractions.migrate.rules import REFUSALS, Form
from gpulab.fractions.migrate.tree import TreeDocument, Unreadable, documents

_UNCHANGED = "delete it before the upgrade, and resubmit it unchanged"
_MAY_BE_REFUSED = "it is migrated, but in a form that the new platform may not take; try one pod"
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
    except Unreadable as error:
        return searched_rows(text, why_unreadable(text, error))
    return sorted(rows, key=lambda row: row.line)


def _document_rows(
    text: str, document: TreeDocument, form: Form | None, starts: list[int]
) -> Iterator[FractionRow]:
    remarks: list[Remark] = []
    migrate_document(text, document, form, remarks)
    by_part: dict[str, list[Remark]] = defaultdict(list)
    loose: list[Remark] = []  # mentions outside any template's own env entry
    for remark in sorted(set(remarks)):
        if remark.template is not None:
            by_part[remark.template].append(remark)
        elif remark.level is Level.PERSON:
            loose.append(remark)
    unclaimed = set(loose)
    for owner in objects(Place(document.root)):
        inside = _within(loose, owner.place)
        unclaimed.difference_update(inside)
        found = requests(owner)
        rows = [
            _row(owner, request, by_part[dotted(request.part.keys)] + inside, starts)
            for request in found
        ]
        if not found:
            rows = [_mention_row(remark, starts, f"{owner}: ") for remark in inside]
        namespace = owner.place.text("metadata.namespace") or None
        for row in [*rows, *_patch_rows(owner, starts)]:
            yield replace(row, kind=owner.kind or None, namespace=namespace, name=owner.name)
    yield from (_mention_row(remark, starts) for remark in loose if remark in unclaimed)


def _within(remarks: list[Remark], place: Place) -> list[Remark]:
    first, last = (
        bisect_right(remarks, at - 1, key=lambda remark: remark.at)
        for at in (place.node.start, place.node.end)
    )
    return remarks[first:last]


def _row(
    owner: Object, request: FractionRequest, remarks: list[Remark], starts: list[int]
) -> FractionRow:
    said: dict[Level, list[str]] = {level: [] for level in Level}
    for remark in remarks:
        said[remark.level].append(remark.message.removeprefix(f"{owner}: "))
    if said[Level.PERSON]:
        needs, details = Need.PERSON, list(dict.fromkeys(said[Level.PERSON]))
    elif said[Level.CHANGE]:
        needs, details = Need.MIGRATE, said[Level.CHANGE]
    elif owner.kind in NATIVE_KINDS:
        needs, details = Need.COPY, [_NATIVE]
    elif owner.kind in LAYOUTS and request.part.keys[-2:] == ("metadata", "annotations"):
        needs, details = Need.PERSON, [_MISPLACED]
    elif any(warning in REFUSALS for warning in said[Level.WARNING]):
        needs, details = Need.UNKNOWN, [_MAY_BE_REFUSED]
    else:
        needs, details = Need.NOTHING, [_UNCHANGED]
    line, part = bisect_right(starts, request.at), request.part.keys[len(owner.place.keys) :]
    return FractionRow(line, needs, details, request.asks, said[Level.WARNING], part=dotted(part))


def _mention_row(remark: Remark, starts: list[int], prefix: str = "") -> FractionRow:
    line = bisect_right(starts, remark.at)
    return FractionRow(line, Need.PERSON, [remark.message.removeprefix(prefix)])


def _patch_rows(owner: Object, starts: list[int]) -> Iterator[FractionRow]:
    """The requests in a kustomization's inline patches, or in an operation of a JSON patch."""
    paths = ("path",) if owner.place.get("op") else _PATCHES
    for patch in (place for path in paths for place in owner.place.find(path)):
        for _, key, value in searched_requests(patch.node.text or ""):
            asks = {key: value or owner.place.text("value") or ""}
            yield FractionRow(bisect_right(starts, patch.start), Need.UNKNOWN, [_PATCH], asks)
