"""Pods that succeed after a time, which an annotation gives."""

from collections.abc import Iterable, Iterator

from gpulab.documents import Document, Obj, dig
from gpulab.kube.objects import POD, Kind, annotations_of, deleting, phase
from gpulab.kube.times import moment, seconds

DURATION = "gpulab.dev/duration"

_Keys = tuple[str | int, ...]


def check_durations(document: Document) -> None:
    """Refuse an annotation that would have no effect."""
    for keys, value in _mentions(document.body, ()):
        if keys[-2] == "labels":
            raise document.error(f"{DURATION} is an annotation, not a label", *keys)
        if keys[:-2] == ("metadata",) and Kind.of(document.body) != POD:
            kind = document.body["kind"]
            message = f"{DURATION} is read from pods; move it to this {kind}'s pod template"
            raise document.error(message, *keys)
        if seconds(value) is None:
            message = (
                f"{DURATION} must be a time with its unit, such as 90s, 5m or 1h30m, "
                f"of at most six digits each; not {str(value)[:60]!r}"
            )
            raise document.error(message, *keys)


def _mentions(value: object, keys: _Keys) -> Iterator[tuple[_Keys, object]]:
    if keys[-2:] in (("annotations", DURATION), ("labels", DURATION)):
        yield keys, value
    elif isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in children:
            yield from _mentions(item, (*keys, key))


def overdue(pods: Iterable[Obj], now: float) -> list[Obj]:
    """The running pods whose time is up. `now` is in seconds since 1970."""
    return [pod for pod in pods if (end := _end_time(pod)) is not None and end <= now]


def _end_time(pod: Obj) -> float | None:
    duration = seconds(annotations_of(pod).get(DURATION))
    if duration is None or phase(pod) != "Running" or deleting(pod):
        return None
    # The pod's own start time comes before its images are pulled.
    statuses = dig(pod, "status", "containerStatuses", default=[])
    starts = filter(None, (dig(status, "state", "running", "startedAt") for status in statuses))
    start: str | None = min(starts, default=None)
    if not start:
        return None
    return moment(start) + 1 + duration  # it was rounded down
