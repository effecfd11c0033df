"""Gives a finding to each mention of the variables that no plan accounts for."""

from bisect import bisect_right
from collections.abc import Iterator

from gpulab.fractions.migrate.edits import LINE_END
from gpulab.fractions.migrate.findings import Finding, Level, TextResult, build_result
from gpulab.fractions.migrate.kinds import LAYOUTS, ManifestObject
from gpulab.fractions.migrate.tree import TreeDocument, TreeNode
from gpulab.fractions.migrate.variables import MENTION, PORTION_VARIABLE

_PORTION = "has no documented form in Run:ai v3.0; replace it with a limit annotation by hand"


def list_mentions(text: str, reason: str) -> TextResult:
    """Leave a text alone, with a finding for each line that names a variable."""
    found = MENTION.finditer(text)
    return build_result(
        text, [], (Finding(m.start(), Level.PERSON, f"{m[0]} {reason}") for m in found)
    )


def other_mentions(
    text: str,
    document: TreeDocument,
    found: list[ManifestObject],
    handled: set[TreeNode],
    moved: set[int],
) -> Iterator[Finding]:
    """A finding for each mention that is not in `handled`.

    `moved` has the offsets of the comments that move, which have their own warning.
    """
    owners = sorted(found, key=lambda owner: owner.path.node.start)
    seen = {m.start() for at in moved for m in MENTION.finditer(text, at, _line_end(text, at))}
    for node in document.mentions:
        names = {m.start(): m[0] for m in MENTION.finditer(text, node.start, node.end)}
        seen.update(names)
        if node in handled:
            continue
        index = bisect_right(owners, node.start, key=lambda owner: owner.path.node.start)
        owner = owners[index - 1] if index else None
        # An escape in a quoted scalar can hide the name from a search of the text.
        for at, name in (names or {node.start: MENTION.findall(node.text or "")[0]}).items():
            yield Finding(at, Level.PERSON, _why_not_migrated(name, node, owner))
    for mention in MENTION.finditer(text, document.start, document.end):
        if mention.start() not in seen:
            message = f"a comment names {mention[0]}, which Run:ai v3.0 ignores"
            yield Finding(mention.start(), Level.WARNING, message)


def _line_end(text: str, at: int) -> int:
    return found.start() if (found := LINE_END.search(text, at)) else len(text)


def _why_not_migrated(name: str, node: TreeNode, owner: ManifestObject | None) -> str:
    if owner is None or not owner.kind or node.start >= owner.path.node.end:
        return f"{name} is not in a Kubernetes object; migrate this setting by hand"
    if name == PORTION_VARIABLE:
        return f"{owner}: {name} {_PORTION}"
    if owner.kind not in LAYOUTS:
        return f"{owner}: {name} is in a kind that gpulab cannot rewrite; edit it by hand"
    records = owner.path.find("metadata.managedFields") + [
        path
        for annotations in owner.path.find("metadata.annotations")
        if (path := annotations.get("kubectl.kubernetes.io/last-applied-configuration"))
    ]
    if any(path.node.start <= node.start < path.node.end for path in records):
        where = "managedFields or the last-applied-configuration annotation"
        return f"{owner}: {name} is in {where}; delete that field"
    return f"{owner}: {name} appears outside a container's own env entry; edit it by hand"
