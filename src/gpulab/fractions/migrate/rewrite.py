"""Migrating one text: the edits for each plan, proof that they mean no more, and what is left."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise
from operator import getitem
from typing import Any

from gpulab.documents.files import collector_paused
from gpulab.fractions.migrate import edits, plans
from gpulab.fractions.migrate.edits import LINE_END, Edit
from gpulab.fractions.migrate.findings import (
    Finding,
    Level,
    NeedsPerson,
    TextResult,
    build_result,
    line_starts,
)
from gpulab.fractions.migrate.kinds import (
    LAYOUTS,
    ManifestObject,
    PodTemplate,
    YamlPath,
    dotted,
    objects,
    templates,
)
from gpulab.fractions.migrate.plans import EnvEntry, Plan
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, PAIR_REFUSED, Form
from gpulab.fractions.migrate.tree import (
    MENTION,
    PORTION_VARIABLE,
    LimitExceeded,
    ParseError,
    TreeDocument,
    TreeNode,
    data,
    documents,
)
from gpulab.support.errors import InputError

_PORTION = "has no documented form in Run:ai v3.0; replace it with a limit annotation by hand"

_TEMPLATE = re.compile(r"\{\{|\{%|<%|\$\{")
_ALIASED = (
    "a YAML alias shares this text with a part that must not change in the same way; "
    "expand the alias, and run again"
)
_MOVED = "the comments on the variable move to the annotations; check that they still hold"
_CHOOSE_A_FORM = f"{PAIR_REFUSED}, and --form guide keeps the one in Run:ai's guide"
_UNEDITABLE_LAYOUT = "gpulab cannot edit this layout without changing other values; edit it by hand"


def proven_edits(text: str, document: TreeDocument, plans: Sequence[Plan]) -> list[Edit] | None:
    """The edits that carry out `plans`, or None if reading them back shows any other change.

    This is what makes aliases safe. Templates that share text and need the same edit get it once;
    an edit that also changes a template which did not ask for it fails here.
    """
    if not plans:
        return []
    # By node, so that templates which share their annotations still need the same edit.
    comments: dict[TreeNode, set[int]] = defaultdict(set)
    for plan in plans:
        comments[plan.annotations.node].update(moved_comments(text, plan))
    ordered = sorted(
        {
            edit
            for plan in plans
            for edit in _edits(text, plan, sorted(comments[plan.annotations.node]))
        }
    )
    if any(first.end > second.start for first, second in pairwise(ordered)):
        return None
    try:
        found = documents(edits.apply(text, ordered, document.start, document.end))
        meaning = [data(parsed.root) for parsed in found]
    except ParseError:
        return None
    return ordered if meaning == [_expected_data(document, plans)] else None


def moved_comments(text: str, plan: Plan) -> list[int]:
    """The offsets of the comments that move from the variable to the annotation."""
    removed = plan.removed
    return edits.comments_on(text, removed.entry) if removed and removed.entry else []


def _edits(text: str, plan: Plan, comments: list[int]) -> list[Edit]:
    found, request = [], plan.request.entry
    if request and plan.new_request:
        found += edits.replace(text, request, *plan.new_request)
    if request and plan.new_limit:
        own = plan.annotations.node.entries or []
        # Where << merges the request in, the limit goes here and not into what it is merged from.
        beside = request if request in own else own[-1]
        found.append(edits.add_beside(text, beside, *plan.new_limit, comments))
    elif comments and plan.limit_annotation.entry:
        found.append(edits.add_above(text, plan.limit_annotation.entry, comments))
    if (removed := plan.removed) and removed.entry:
        found += edits.remove(text, removed.entry)
    return found


def _expected_data(document: TreeDocument, plans: Sequence[Plan]) -> Any:
    """What the document must parse to once the plans have been carried out."""
    root = data(document.root)

    for plan in plans:
        annotations = reduce(getitem, plan.annotations.keys, root)
        if plan.new_request:
            del annotations[plan.request.keys[-1]]
        annotations.update(filter(None, (plan.new_request, plan.new_limit)))
        if removed := plan.removed:
            del reduce(getitem, removed.keys[:-1], root)[removed.keys[-1]]
    return root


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


class InvalidManifest(InputError):
    """A text is over a size limit, or is broken YAML that mentions neither variable."""

    def __init__(self, reason: str, line: int, *, over_limit: bool = False) -> None:
        super().__init__(f"line {line}: {reason}")
        self.reason, self.line, self.over_limit = reason, line, over_limit


def mentions_fractions(text: str) -> bool:
    """Whether a text may have anything to migrate or refuse. Much quicker than parsing."""
    return FRACTION in text or MEMORY in text or bool(MENTION.search(text))


@collector_paused()
def migrate_text(text: str, form: Form | None = "guide") -> TextResult:
    """Migrate YAML or JSON. What cannot be migrated stays as it is, and has a finding.

    With no `form` it writes the guide's, and asks for a choice wherever KAI would refuse that.
    """
    edits: list[Edit] = []
    findings: list[Finding] = []
    try:
        for document in documents(text):
            if document.mentions or mentions_fractions(text[document.start : document.end]):
                edits += migrate_document(text, document, form, findings)
    except ParseError as error:
        return list_mentions(text, unparsed_reason(text, error))
    return build_result(text, edits, findings)


def unparsed_reason(text: str, error: ParseError) -> str:
    """What to say of each mention in a text that does not parse. Raises if it is bad input."""
    line = bisect_right(line_starts(text), error.at)
    if isinstance(error, LimitExceeded):
        raise InvalidManifest(str(error), line, over_limit=True) from None
    fault = f"(line {line}: {error})"
    if _TEMPLATE.search(text):
        return f"is in what looks like an unrendered template {fault}; edit it by hand"
    if not MENTION.search(text):
        raise InvalidManifest(f"broken YAML: {error}", line) from None
    return f"is in broken YAML {fault}; fix that, and run again"


def migrate_document(
    text: str, document: TreeDocument, form: Form | None, findings: list[Finding]
) -> list[Edit]:
    """Return the edits to one document, and add its findings to `findings`."""
    found = list(objects(YamlPath(document.root)))
    planned: list[Plan] = []
    handled: set[TreeNode] = set()  # mentions that are removed, or have a finding already

    def add_finding(template: PodTemplate, path: YamlPath, level: Level, message: str) -> None:
        message = f"{template.owner}: {message}"
        findings.append(Finding(path.start, level, message, dotted(template.path.keys)))

    def warn(template: PodTemplate, path: YamlPath, warnings: list[str]) -> None:
        for warning in warnings:
            if warning == PAIR_REFUSED and form is None:
                add_finding(template, path, Level.PERSON, _CHOOSE_A_FORM)
            else:
                add_finding(template, path, Level.WARNING, warning)

    def decline(
        template: PodTemplate, env_entries: list[EnvEntry], request: YamlPath | None, why: str
    ) -> None:
        handled.update(env_entry.name.node for env_entry in env_entries)
        paths = [env_entry.name for env_entry in env_entries] or filter(None, [request])
        for path in paths:
            add_finding(template, path, Level.PERSON, why)

    for template in chain.from_iterable(map(templates, found)):
        env_entries = plans.env_entries(template)
        if env_entries or (form == "kai" and plans.in_guide_form(template)):
            try:
                planned.append(plans.plan(template, env_entries, form or "guide"))
            except NeedsPerson as reason:
                decline(template, env_entries, template.annotation(MEMORY), str(reason))
        elif request := plans.first_request(template):
            try:
                warn(template, request, plans.review(template))
            except NeedsPerson as reason:
                add_finding(template, request, Level.PERSON, str(reason))

    moved: set[int] = set()
    edits, done = _safe_edits(text, document, planned)
    for plan in planned:
        template, env_entry, removed = plan.template, plan.env_entry, plan.removed
        if id(plan) not in done:
            why = _ALIASED if plan.aliased else _UNEDITABLE_LAYOUT
            decline(template, [env_entry] if env_entry else [], plan.request, why)
            continue
        add_finding(
            template, env_entry.name if env_entry else plan.request, Level.CHANGE, plan.summary
        )
        comments = moved_comments(text, plan)
        moved.update(comments)
        warn(template, plan.request, [*plan.warnings, _MOVED] if comments else plan.warnings)
        # If only an alias goes, the mention stays where its anchor is.
        entry = removed.entry if removed else None
        if env_entry and entry and entry.start <= env_entry.name.node.start < entry.end:
            handled.add(env_entry.name.node)
    findings.extend(other_mentions(text, document, found, handled, moved))
    return edits


def _safe_edits(
    text: str, document: TreeDocument, planned: list[Plan]
) -> tuple[list[Edit], set[int]]:
    """The edits for every plan, or else for the plans with no alias; and those plans' IDs."""
    for chosen in (planned, [plan for plan in planned if not plan.aliased]):
        if (edits := proven_edits(text, document, chosen)) is not None:
            return edits, set(map(id, chosen))
    return [], set()
