"""Turns plans into edits, and proves that the edits mean what the plans do and no more."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import getitem
from typing import Any

from gpulab.fractions.migrate import edits
from gpulab.fractions.migrate.edits import Edit
from gpulab.fractions.migrate.plans import Plan
from gpulab.fractions.migrate.tree import TreeDocument, Unreadable, data, documents


def proven_edits(text: str, document: TreeDocument, plans: Sequence[Plan]) -> list[Edit] | None:
    """The edits that carry out `plans`, or None if reading them back shows any other change.

    This is what makes aliases safe. Templates that share text and need the same edit get it once;
    an edit that also reaches a place which did not ask for it fails here.
    """
    if not plans:
        return []
    ordered = sorted({edit for plan in plans for edit in _edits(text, plan)})
    if any(first.end > second.start for first, second in pairwise(ordered)):
        return None
    try:
        found = documents(edits.apply(text, ordered, document.start, document.end))
        meaning = [data(parsed.root) for parsed in found]
    except Unreadable:
        return None
    return ordered if meaning == [_intended(document, plans)] else None


def _edits(text: str, plan: Plan) -> list[Edit]:
    found, request = [], plan.request.entry
    if request and plan.new_request:
        found += edits.replace(text, request, *plan.new_request)
    if request and plan.new_limit:
        own = plan.annotations.node.entries or []
        # Where << merges the request in, the limit goes here and not into what it is merged from.
        beside = request if request in own else own[-1]
        found.append(edits.add_beside(text, beside, *plan.new_limit))
    if (removed := plan.removed) and removed.entry:
        found += edits.remove(text, removed.entry)
    return found


def _intended(document: TreeDocument, plans: Sequence[Plan]) -> Any:
    root = data(document.root)

    for plan in plans:
        annotations = reduce(getitem, plan.annotations.keys, root)
        if plan.new_request:
            del annotations[plan.request.keys[-1]]
        annotations.update(filter(None, (plan.new_request, plan.new_limit)))
        if removed := plan.removed:
            del reduce(getitem, removed.keys[:-1], root)[removed.keys[-1]]
    return root
