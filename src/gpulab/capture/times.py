"""When a cluster was read, going by the times in its objects."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from gpulab.documents import Obj, dig
from gpulab.kube.fields import TIME

#: The fields that say when something happened. Others, such as a deadline, can be in the future.
_PAST = {
    *("creationTimestamp", "time", "lastTransitionTime", "lastHeartbeatTime", "lastProbeTime"),
    *("lastUpdateTime", "startTime", "startedAt", "finishedAt", "completionTime", "eventTime"),
    *("lastScheduleTime", "firstTimestamp", "lastTimestamp", "lastObservedTime"),
}
_USERS_OWN = ("labels", "annotations", "fieldsV1", "spec", "data")


def past_times(obj: Obj) -> Iterator[str]:
    """Of an object of any kind."""
    if isinstance(renewed := dig(obj, "spec", "renewTime"), str):  # a Lease
        yield renewed
    waiting: list[Any] = [obj]
    while waiting:
        if type(value := waiting.pop()) is list:
            waiting += value
        elif type(value) is dict:
            for key, item in value.items():
                if type(item) is str:
                    if key in _PAST:
                        yield item
                elif key not in _USERS_OWN:
                    waiting.append(item)


def newest(times: Iterable[str]) -> str | None:
    """In whole seconds of UTC. A text that is no time is passed over."""
    moments = (datetime.fromisoformat(time) for time in set(times) if TIME.holds(time))
    if (latest := max((each for each in moments if 1 < each.year < 9999), default=None)) is None:
        return None
    return latest.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
