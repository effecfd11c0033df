"""Turns plans into edits, and proves that the edits mean what the plans do and no more."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import getitem
from typing import Any

from gpulab.fractions.migrate import edits
from gpulab.fractions.migrate.edits import Edit
from gpulab.fractions.migrate.plans import Plan
from gpulab.fractions.migrate.tree import ParseError, TreeDocument, TreeNode, data, documents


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
