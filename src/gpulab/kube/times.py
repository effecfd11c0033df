"""Times and durations as Kubernetes and its schedulers write them."""

import re
from datetime import datetime
from typing import overload

# cluster/kwok-stages.yaml reads the same forms.
_TERM = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?)(ms|s|m|h)")
_WHOLE = re.compile(f"(?:{_TERM.pattern}){{1,4}}")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(text: object) -> float | None:
    """A duration such as `1h30m` in seconds, or None if the text is not a duration."""
    if not isinstance(text, str) or not _WHOLE.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))


@overload
def moment(time: str) -> float: ...
@overload
def moment(time: None) -> None: ...
def moment(time: str | None) -> float | None:
    """A time such as `2027-01-04T10:22:06Z`, in seconds since 1970."""
    return datetime.fromisoformat(time).timestamp() if time else None
