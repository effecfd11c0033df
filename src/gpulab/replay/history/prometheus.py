"""Reading jobs from the series that kube-state-metrics gives Prometheus."""

import ipaddress
import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from math import ceil
from urllib.parse import urlsplit

import requests

from gpulab.hardware.labels import GPU, PRODUCT_LABELS
from gpulab.kube.objects import CRON_JOB, JOB
from gpulab.kube.owners import NODE_BOUND_OWNERS
from gpulab.observe.holders import REPLICATED
from gpulab.replay.history.jobs import FoundJob, jobs_among
from gpulab.replay.history.sightings import (
    GROUP_KEYS,
    QUEUE_KEYS,
    Owner,
    Part,
    PodSize,
    Sighting,
    first_of,
)
from gpulab.support import progress
from gpulab.support.errors import InputError, LabError
from gpulab.support.text import duration, single_spaced

TOKEN = "GPULAB_PROMETHEUS_TOKEN"
#: How long Prometheus keeps its data by default.
RETENTION = 15 * 86400
#: A window is halved for as long as Prometheus finds it too large.
_WINDOW, _SMALLEST_WINDOW = 6 * 3600, 300
#: A little more than Prometheus' own limit on a query.
_TIMEOUT = 130
_CANNOT_SHOW = (
    "Prometheus cannot show priorities, GPU fractions, DRA devices, a pod that lived between two "
    "scrapes, or the wait before a queue admits any job but a batch Job."
)
_NO_QUEUES = (
    "Jobs with no queue were given their namespace for one. kube-state-metrics exports queues "
    "only with --metric-labels-allowlist and --metric-annotations-allowlist."
)
_NO_PRODUCTS = "No GPU model is known, since kube-state-metrics does not export that node label."

_Labels = Mapping[str, str]
_REQUESTS = "kube_pod_container_resource_requests"
_OF_PODS = (
    "created|info|status_scheduled_time|start_time|completion_time|deletion_timestamp|labels"
    "|annotations|status_phase|container_resource_requests"
)


def _exported(key: str) -> str:
    """A label's or a resource's name, as kube-state-metrics spells it."""
    return re.sub(r"\W", "_", key)


_GPU_PODS = f'{_REQUESTS}{{resource="{_exported(GPU)}"}}'


class _TooLarge(Exception):
    """A query passed Prometheus' limit on samples or on time."""


class _Server:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or parts.scheme not in ("http", "https"):
            raise InputError("--prometheus takes an address such as https://prometheus.example.com")
        self._url = url.rstrip("/") + "/api/v1/query"
        #: For messages, which must not show a password.
        self.name = f"Prometheus at {parts.netloc.rpartition('@')[2]}"
        self._session = requests.Session()
        if token := os.environ.get(TOKEN, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{TOKEN} has a character that no token has")
            if parts.scheme == "http" and not _is_loopback(host):
                raise InputError(f"http would send {TOKEN} in the clear; use https, or a tunnel")
            self._session.auth = _Bearer(token)

    def now(self) -> float:
        return self.query("vector(time())", None)[0][1]

    def query(self, expression: str, at: float | None) -> list[tuple[_Labels, float]]:
        try:
            form = {"query": expression, "time": at}
            response = self._session.post(self._url, form, timeout=_TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:
            raise LabError(f"no answer from {self.name}: {type(error).__name__}") from None
        if response.status_code in (401, 403):
            raise LabError(f"{self.name} answered {response.status_code}; set {TOKEN} to a token")
        try:
            answer = response.json()
            if answer["status"] == "success":
                return [(s["metric"], float(s["value"][1])) for s in answer["data"]["result"]]
            problem = single_spaced(answer["error"])
        except (ValueError, LookupError, TypeError):
            found = f"answered {response.status_code}, and not as its query API does"
            raise LabError(f"{self.name} {found}; check the address") from None
        if response.status_code in (422, 503):
            raise _TooLarge(problem)
        raise LabError(f"{self.name} refused a query: {problem}")


@dataclass(frozen=True, repr=False)
class _Bearer(requests.auth.AuthBase):
    token: str

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(slots=True)
class _Pod:
    #: The labels that are read of all its series, and the last value of each series.
    labels: dict[str, str] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    #: By container and resource. A pod has a second series of each once it has a node.
    requests: dict[tuple[str, str], float] = field(default_factory=dict)
    last_seen: float | None = None
    exists: bool = False


class _Series:
    """All that the windows have shown, oldest first."""

    def __init__(self) -> None:
        self.pods = defaultdict[str, _Pod](_Pod)
        #: By namespace and name: when each Job of that name was made, the name of its owner,
        #: and the queue that it names.
        self.jobs = defaultdict[tuple[str, str], set[float]](set)
        self.job_owners: dict[tuple[str, str], str] = {}
        self.job_queues: dict[tuple[str, str], str | None] = {}
        self.products: dict[str, str | None] = {}

    def read_window(self, server: _Server, end: float, length: int) -> None:
        def last(selector: str) -> str:
            return f"last_over_time({selector}[{length}s])"

        of_pods = last(f'{{__name__=~"kube_pod_({_OF_PODS})",phase=~"Failed|"}}')
        if not (found := server.query(f"{of_pods} and on (uid) {last(_GPU_PODS)}", end)):
            return
        for labels, value in found:
            pod = self.pods[labels["uid"]]
            if labels["__name__"] == _REQUESTS:
                pod.requests[_label(labels, "container"), labels["resource"]] = value
            else:
                pod.values[labels["__name__"].removeprefix("kube_pod_")] = value
                pod.labels |= {key: text for key in _READ if (text := _label(labels, key))}
        seen = f"max by (uid) (max_over_time(timestamp({_GPU_PODS})[{length}s:1m]))"
        for labels, value in server.query(seen, end):
            self.pods[labels["uid"]].last_seen = value
        # A name may be used again within one window, and its series then changes its value.
        values = f'last_over_time(count_values without () ("at", kube_job_created)[{length}s:1m])'
        for labels, value in server.query(f"{values} or {last('kube_job_created')}", end):
            self.jobs[_job_key(labels)].add(float(labels.get("at", value)))
        owned = last(f'kube_job_owner{{owner_kind!~"{CRON_JOB.name}|<none>|"}}')
        for labels, _ in server.query(owned, end):
            self.job_owners[_job_key(labels)] = labels["owner_name"]
        for labels, _ in server.query(last("kube_job_labels"), end):
            self.job_queues[_job_key(labels)] = first_of(labels, _QUEUES)
        for labels, _ in server.query(last("kube_node_labels"), end):
            self.products[_label(labels, "node")] = first_of(labels, _PRODUCTS)

    def sightings(self) -> Iterator[Sighting]:
        created = {key: sorted(times) for key, times in self.jobs.items()}
        for uid, pod in self.pods.items():
            labels, values = pod.labels, pod.values
            kind, space = labels.get("created_by_kind"), labels.get("namespace", "")
            if "created" not in values or kind in {each.name for each in NODE_BOUND_OWNERS}:
                continue
            called = labels.get("created_by_name", "")
            times = created.get((space, called), []) if kind == JOB.name else []
            made = times[: bisect_right(times, values["created"])]
            if not kind or kind in ("<none>", *(each.name for each in REPLICATED)):
                yield self._pod(uid, pod, ())
            elif not made or (space, called) in self.job_owners:
                called = self.job_owners.get((space, called), called)
                yield self._pod(uid, pod, (Owner(f"{space}/{called}", called),))
            else:
                key, at = f"{space}/{called}/{made[-1]}", made[-1]
                yield self._pod(uid, pod, (Owner(key, called),))
                # With an end before its start, only its pods say when and how it ended.
                yield Sighting(
                    part=Part.JOB, uid=key, name=called, namespace=space, created=at, ended=at - 1
                )

    def queue_of(self, pod: _Pod) -> str | None:
        job = pod.labels.get("namespace", ""), pod.labels.get("created_by_name", "")
        return first_of(pod.labels, _QUEUES) or self.job_queues.get(job)

    def _pod(self, uid: str, pod: _Pod, owners: tuple[Owner, ...]) -> Sighting:
        def asked(resource: str) -> Decimal:
            amounts = (n for (_, each), n in pod.requests.items() if each == _exported(resource))
            return sum((Decimal(str(amount)) for amount in amounts), Decimal(0))

        labels, values = pod.labels, pod.values
        started = values.get("status_scheduled_time") or values.get("start_time")
        gone = pod.last_seen or values.get("deletion_timestamp") or started or values["created"]
        return Sighting(
            part=Part.POD,
            uid=uid,
            name=labels.get("pod", uid),
            namespace=labels.get("namespace", ""),
            created=values["created"],
            owners=owners,
            group=first_of(labels, _GROUPS) or uid,
            queue=self.queue_of(pod) or labels.get("namespace"),
            product=self.products.get(labels.get("node", "")),
            sizes=((PodSize(int(asked(GPU)), asked("cpu"), asked("memory")), 1),),
            started=started,
            ended=values.get("completion_time"),
            failed=values.get("status_phase") == 1,
            is_deleted="deletion_timestamp" in values,
            gone=None if pod.exists else gone,
        )


def _marks(keys: tuple[str, ...]) -> list[str]:
    return [f"{where}_{_exported(key)}" for key in keys for where in ("label", "annotation")]


_QUEUES, _GROUPS, _PRODUCTS = _marks(QUEUE_KEYS), _marks(GROUP_KEYS), _marks(PRODUCT_LABELS)
_READ = ("namespace", "pod", "node", "created_by_kind", "created_by_name", *_QUEUES, *_GROUPS)


def _label(labels: _Labels, key: str) -> str:
    """Unless a scrape honours labels, its own take these names."""
    return labels.get(f"exported_{key}") or labels.get(key, "")


def _job_key(labels: _Labels) -> tuple[str, str]:
    return _label(labels, "namespace"), labels.get("job_name", "")


def prometheus_jobs(url: str, since: float) -> tuple[list[FoundJob], float, list[str]]:
    """The jobs with GPUs of the last `since` seconds, Prometheus' time, and what they lack."""
    server, series, length = _Server(url), _Series(), _WINDOW
    now = server.now()
    start = now - since
    progress.say(f"Read {duration(since)} from {server.name}")
    try:
        for labels, _ in server.query(f"group by (uid) ({_GPU_PODS})", now):
            series.pods[labels.get("uid", "")].exists = True
        while start < now:
            try:
                series.read_window(server, end := min(start + length, now), ceil(end - start) + 1)
                start = end
            except _TooLarge:
                if (length := length // 2) < _SMALLEST_WINDOW:
                    raise
    except _TooLarge as error:
        raise LabError(f"{server.name} refuses even the smallest window: {error}") from None
    if not (sightings := {each.uid: each for each in series.sightings()}):
        raise LabError(
            f"{server.name} has no pod with GPUs in the last {duration(since)}; "
            f"it needs the series {_REQUESTS} of kube-state-metrics v2"
        )
    notes = [_CANNOT_SHOW]
    notes += [_NO_QUEUES] * (not all(map(series.queue_of, series.pods.values())))
    notes += [_NO_PRODUCTS] * (not any(series.products.values()))
    return list(jobs_among(sightings, now)), now, notes
