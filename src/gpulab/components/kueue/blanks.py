"""Workloads that are made before their jobs arrive, so that Kueue keeps the order of arrival.

Kueue orders Workloads by the second of their creation, and then by UID, which is random. So they
are made in batches, in no queue, and handed out in that very order.
"""

import time
from collections import Counter, defaultdict
from datetime import datetime
from itertools import count

from gpulab.components.kueue.api import WORKLOAD
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import Ref, new, uid

_BATCH = 32
_POD_SET = {"name": "main", "template": {"spec": {"containers": [{"name": "x", "image": IMAGE}]}}}


class Blanks:
    def __init__(self, kube: Kube, wanted: Counter[str], *, distinct_seconds: bool) -> None:
        """`wanted` counts by namespace. With `distinct_seconds`, no two share a second."""
        self._kube, self._wanted = kube, wanted
        self._batch = 1 if distinct_seconds else _BATCH
        self._ready: defaultdict[str, list[Obj]] = defaultdict(list)
        self._numbers = count(1)
        self._last_second = 0.0

    def take(self, namespace: str) -> Ref:
        """A Workload that Kueue puts after all those taken before from this namespace."""
        if not (ready := self._ready[namespace]):
            time.sleep(max(0, self._last_second + 1 - time.time()))
            for _ in range(min(self._batch, self._wanted[namespace])):
                ref = Ref(WORKLOAD, f"workload-{next(self._numbers)}", namespace)
                ready.append(self._kube.create(new(ref, spec={"podSets": [_POD_SET]})))
            ready.sort(key=lambda blank: (_second(blank), uid(blank)), reverse=True)
            self._last_second = _second(ready[0])
        self._wanted[namespace] -= 1
        return Ref.of(ready.pop())


def _second(workload: Obj) -> float:
    return datetime.fromisoformat(workload["metadata"]["creationTimestamp"]).timestamp()
