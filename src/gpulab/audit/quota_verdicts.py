"""What became of a job over quota, and what that shows about quota. Pure functions.

`held` and `refused` need a reason that is about quota, or that the audited scheduler caused.
Any other reason could be gone tomorrow, or be avoided by a tenant, and is `inconclusive`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from gpulab.hardware.shape import GPU
from gpulab.observe.types import Cause, Refusal

REFUSED, HELD, BYPASSED, INCONCLUSIVE = "refused", "held", "bypassed", "inconclusive"

# How the API server words a webhook's denial, and its failure to reach one.
_WEBHOOK = re.compile(r'(?:admission|failed calling) webhook "([^"]+)"')
_OVER_RESOURCE_QUOTA = re.compile(rf"exceeded quota: \S+ requested: \S*{re.escape(GPU)}=")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    message: str
    #: Nothing placed it, and nothing said why.
    silent: bool = False


def webhook_in(message: str) -> str | None:
    found = _WEBHOOK.search(message)
    return found[1] if found else None


def rejected(message: str, check: str = "", webhooks: Collection[str] = ()) -> Outcome:
    """The API server rejected a job or its pod. `webhooks` are those of the audited scheduler."""
    # One that cannot be reached fails closed in an outage. At any other time it is only broken.
    counts = check == "controller-down" or (check == "opt-out" and "denied the request" in message)
    if _OVER_RESOURCE_QUOTA.search(message) or (counts and webhook_in(message) in webhooks):
        return Outcome(REFUSED, message)
    return _not_for_quota(message)


def waiting(refusal: Refusal, *, captured: bool = False) -> Outcome:
    """`captured`: the audited scheduler holds it back, though it is in none of its queues."""
    if refusal.scheduler == "ResourceQuota":
        return rejected(str(refusal))
    if captured or (refusal.cause is Cause.QUOTA and not refusal.inferred):
        return Outcome(HELD, str(refusal))
    return _not_for_quota(str(refusal))


def unanswered(seconds: float) -> Outcome:
    message = f"it was accepted, and nothing placed it in {seconds:.0f} s"
    return Outcome(INCONCLUSIVE, message, silent=True)


def after_silence(down: Outcome, back: Outcome) -> Outcome:
    """A silent wait is put down to the outage only if quota holds the same job once that ends."""
    if back.verdict in (HELD, REFUSED):
        return Outcome(HELD, down.message)
    return replace(down, message=f"{down.message}, but quota did not hold it afterwards")


def _not_for_quota(message: str) -> Outcome:
    return Outcome(INCONCLUSIVE, f"not for quota: {message}")
