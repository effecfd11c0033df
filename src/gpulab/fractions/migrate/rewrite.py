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
    Level,
    NeedsPerson,
    Remark,
    TextResult,
    line_starts,
    outcome,
)
from gpulab.fractions.migrate.kinds import Place, Template, dotted, objects, templates
from gpulab.fractions.migrate.mentions import list_mentions, other_mentions
from gpulab.fractions.migrate.plans import Plan, Setting
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, PAIR_REFUSED, Form
from gpulab.fractions.migrate.tree import OverLimit, TreeDocument, TreeNode, Unreadable, documents
from gpulab.fractions.migrate.variables import MENTION

_TEMPLATE = re.compile(r"\{\{|\{%|<%|\$\{")
_ALIASED = (
    "an alias shares this text with a place that must not change in the same way; "
    "write the shared part out, and run again"
)
_MOVED = "the comments on the variable move to the annotations; check that they still hold"
_CHOOSE_A_FORM = f"{PAIR_REFUSED}, and --form guide keeps the one in Run:ai's guide"
_ODD_LAYOUT = "gpulab cannot edit this layout without changing more; edit it by hand"


class Refused(InputError):
    """A text that is over a limit, or broken with no mention of the variables to list."""

    def __init__(self, reason: str, line: int, *, over_limit: bool = False) -> None:
        super().__init__(f"line {line}: {reason}")
        self.reason, self.line, self.over_limit = reason, line, over_limit


def concerns(text: str) -> bool:
    """Whether a text can have anything to migrate or refuse. This is much quicker than parsing."""
    return FRACTION in text or MEMORY in text or bool(MENTION.search(text))


@collector_paused()
def migrate_text(text: str, form: Form | None = "guide") -> TextResult:
    """Migrate YAML or JSON. What cannot be migrated stays as it is, and has a finding.

    With no `form` it writes the guide's, and asks for a choice wherever KAI would refuse that.
    """
    edits: list[Edit] = []
    remarks: list[Remark] = []
    try:
        for document in documents(text):
            if document.mentions or concerns(text[document.start : document.end]):
                edits += migrate_document(text, document, form, remarks)
    except Unreadable as error:
        return list_mentions(text, why_unreadable(text, error))
    return outcome(text, edits, remarks)


def why_unreadable(text: str, error: Unreadable) -> str:
    """What to say of each mention in a text that does not parse. Raises if it is bad input."""
    line = bisect_right(line_starts(text), error.at)
    if isinstance(error, OverLimit):
        raise Refused(str(error), line, over_limit=True) from None
    fault = f"(line {line}: {error})"
    if _TEMPLATE.search(text):
        return f"is in what seems a template, not YAML until rendered {fault}; edit it by hand"
    if not MENTION.search(text):
        raise Refused(f"broken YAML: {error}", line) from None
    return f"is in broken YAML {fault}; fix that, and run again"


def migrate_document(
    text: str, document: TreeDocument, form: Form | None, remarks: list[Remark]
) -> list[Edit]:
    """The edits to one document. What there is to say about it is added to `remarks`."""
    found = list(objects(Place(document.root)))
    planned: list[Plan] = []
    settled: set[TreeNode] = set()  # the mentions that go, or have their finding

    def remark(template: Template, place: Place, level: Level, message: str) -> None:
        message = f"{template.owner}: {message}"
        remarks.append(Remark(place.start, level, message, dotted(template.place.keys)))

    def warn(template: Template, place: Place, warnings: list[str]) -> None:
        for warning in warnings:
            if warning == PAIR_REFUSED and form is None:
                remark(template, place, Level.PERSON, _CHOOSE_A_FORM)
            else:
                remark(template, place, Level.WARNING, warning)

    def decline(
        template: Template, settings: list[Setting], request: Place | None, why: str
    ) -> None:
        settled.update(setting.name.node for setting in settings)
        places = [setting.name for setting in settings] or filter(None, [request])
        for place in places:
            remark(template, place, Level.PERSON, why)

    for template in chain.from_iterable(map(templates, found)):
        settings = plans.settings(template)
        if settings or (form == "kai" and plans.in_guide_form(template)):
            try:
                planned.append(plans.plan(template, settings, form or "guide"))
            except NeedsPerson as reason:
                decline(template, settings, template.annotation(MEMORY), str(reason))
        elif request := plans.first_request(template):
            try:
                warn(template, request, plans.review(template))
            except NeedsPerson as reason:
                remark(template, request, Level.PERSON, str(reason))

    moved: set[int] = set()
    edits, done = _safe_edits(text, document, planned)
    for plan in planned:
        template, setting, removed = plan.template, plan.setting, plan.removed
        if id(plan) not in done:
            why = _ALIASED if plan.aliased else _ODD_LAYOUT
            decline(template, [setting] if setting else [], plan.request, why)
            continue
        remark(template, setting.name if setting else plan.request, Level.CHANGE, plan.summary)
        comments = moved_comments(text, plan)
        moved.update(comments)
        warn(template, plan.request, [*plan.warnings, _MOVED] if comments else plan.warnings)
        # If only an alias goes, the mention stays where its anchor is.
        entry = removed.entry if removed else None
        if setting and entry and entry.start <= setting.name.node.start < entry.end:
            settled.add(setting.name.node)
    remarks.extend(other_mentions(text, document, found, settled, moved))
    return edits


def _safe_edits(
    text: str, document: TreeDocument, planned: list[Plan]
) -> tuple[list[Edit], set[int]]:
    """The edits for every plan, or else for those that no alias touches; and which those are."""
    for chosen in (planned, [plan for plan in planned if not plan.aliased]):
        if (edits := proven_edits(text, document, chosen)) is not None:
            return edits, set(map(id, chosen))
    return [], set()
