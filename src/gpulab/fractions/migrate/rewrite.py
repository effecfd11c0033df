"""Migrates one text, a document at a time."""

import re
from bisect import bisect_right
from itertools import chain

from gpulab.documents.cycles import collector_paused
from gpulab.errors import InputError
from gpulab.fractions.migrate import plans
from gpulab.fractions.migrate.changes import moved_comments, proven_edits
from gpulab.fractions.migrate.edits import Edit
from gpulab.fractions.migrate.findings import (
    Finding,
    Level,
    NeedsPerson,
    TextResult,
    build_result,
    line_starts,
)
from gpulab.fractions.migrate.kinds import PodTemplate, YamlPath, dotted, objects, templates
from gpulab.fractions.migrate.mentions import list_mentions, other_mentions
from gpulab.fractions.migrate.plans import EnvEntry, Plan
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, PAIR_REFUSED, Form
from gpulab.fractions.migrate.tree import (
    LimitExceeded,
    ParseError,
    TreeDocument,
    TreeNode,
    documents,
)
from gpulab.fractions.migrate.variables import MENTION

_TEMPLATE = re.compile(r"\{\{|\{%|<%|\$\{")
_ALIASED = (
    "a YAML alias shares this text with a part that must not change in the same way; "
    "expand the alias, and run again"
)
_MOVED = "the comments on the variable move to the annotations; check that they still hold"
_CHOOSE_A_FORM = f"{PAIR_REFUSED}, and --form guide keeps the one in Run:ai's guide"
_UNEDITABLE_LAYOUT = "gpulab cannot edit this layout without changing other values; edit it by hand"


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
