"""Requests to one API server."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from gpulab.documents import Obj
from gpulab.kube import retries
from gpulab.kube.kubeconfig import Login, LoginFailed, log_in
from gpulab.kube.objects import SERVICE_ACCOUNT, Kind, Ref, new
from gpulab.support import timeouts
from gpulab.support.errors import LabError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_WRITE_OPTIONS = {"fieldManager": "gpulab", "fieldValidation": "Strict"}
_NOT_AUTHORIZED = re.compile(
    r'User ".*" cannot (\w+) resource "(.*?)" in API group "(.*?)"(?: in the namespace "(.*?)")?'
)
#: How many objects one request lists.
PAGE = 500


class Unreachable(LabError):
    """No answer came from the API server."""


class ApiError(LabError):
    """The API server answered, with an error."""

    def __init__(self, code: int, status: Obj) -> None:
        super().__init__(status.get("message") or f"the API server answered {code}")
        self.code = code
        self.status = status


class Forbidden(ApiError):
    """The user lacks a right. An admission check that refuses an object is a plain ApiError."""

    def __init__(self, status: Obj, right: str) -> None:
        super().__init__(403, status)
        self.right = right


def missing_right(message: str) -> str | None:
    """The right that the API server says is missing, such as `list jobs.batch in namespace a`."""
    if not (found := _NOT_AUTHORIZED.search(message)):
        return None
    verb, resource, group, namespace = found.groups()
    right = f"{verb} {resource}.{group}" if group else f"{verb} {resource}"
    return f"{right} in namespace {namespace}" if namespace else right


class UnknownKind(ApiError):
    """The cluster does not serve this kind."""

    def __init__(self, kind: Kind) -> None:
        super().__init__(404, {"message": f"the cluster has no {kind.name} in {kind.api_version}"})


@dataclass(frozen=True)
class Resource:
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]


@dataclass(frozen=True)
class ObjectList:
    items: list[Obj]
    #: The resource version at which these were all the objects.
    version: str


class Kube:
    """A connection made from one kubeconfig file. No other kubeconfig is ever consulted."""

    def __init__(self, kubeconfig: Path) -> None:
        if not kubeconfig.exists():
            raise Unreachable("the lab is not up; start it with `gpulab up`")
        self.kubeconfig = kubeconfig
        self._login, self._logging_in = log_in(kubeconfig), threading.Lock()
        #: The namespace that the kubeconfig names.
        self.namespace = self._login.namespace
        self._resources: dict[Kind, Resource] = {}

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
        retry_for: float = timeouts.TRANSPORT,
        read_timeout: float = timeouts.REQUEST,
    ) -> BaseHTTPResponse:
        """Send a request, and retry it where `retries` allows.

        `retry_for` is how long a connection may keep failing. With 0, a 5xx is final too.
        """
        from urllib3 import Timeout
        from urllib3.exceptions import HTTPError

        options = urlencode({k: v for k, v in (query or {}).items() if v}, doseq=True)
        given = {"Accept": _JSON, "Content-Type": _JSON, **(headers or {})}
        backoff, renewed = retries.Backoff(), False
        login = self._renew(self._login) if self._login.expired else self._login
        while True:
            try:
                response = login.pool.request(
                    method,
                    f"{login.host}{path}?{options}",
                    body=None if body is None else json.dumps(body),
                    headers=login.headers() | given,
                    timeout=Timeout(connect=timeouts.REQUEST, read=read_timeout),
                    preload_content=not stream,
                    retries=False,
                )
                if response.status < 400:
                    return response
                refusal = _api_error(response.status, response.data)
            except HTTPError as error:
                if retries.repeatable_failure(method, error) and backoff.pause(retry_for):
                    continue
                cause = error.__cause__ or error
                message = f"no answer from the API server at {login.host}: {cause}"
                raise Unreachable(message) from None
            if refusal.code == 401:
                if renewed:
                    raise LoginFailed(
                        f"the API server at {login.host} does not accept the kubeconfig's "
                        f"credentials (401: {refusal}); your login has expired or was revoked, "
                        "so log in again"
                    )
                login, renewed = self._renew(login), True
            elif (seconds := retries.retry_after(response)) is not None:
                if not backoff.pause(timeouts.REQUEST, at_least=seconds):
                    raise refusal
            elif not (
                retry_for
                and retries.repeatable_answer(method, path, refusal.code, str(refusal))
                and backoff.pause(retries.SERVER_ERRORS)
            ):
                raise refusal

    def _renew(self, stale: Login) -> Login:
        """Log in again, once for all the threads that found this login stale."""
        with self._logging_in:
            if self._login is stale:
                self._login = log_in(self.kubeconfig)
            return self._login

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Obj:
        answer: Obj = json.loads(self.send(method, path, body, **options).data)
        return answer

    def not_ready_reason(self, excluding: Sequence[str] = ()) -> str | None:
        """Why the API server is not ready, if it is not, ignoring the checks in `excluding`."""
        try:
            self.send("GET", "/readyz", query={"exclude": excluding}, retry_for=0)
        except (Unreachable, LoginFailed, ApiError) as error:
            # Its answer has a line for each of some thirty checks, including those that pass.
            failed = ", ".join(re.findall(r"(?m)^\[-\](\S+)", str(error)))
            return f"the API server's readiness checks fail: {failed}" if failed else str(error)
        return None

    def version(self, retry_for: float = timeouts.TRANSPORT) -> str:
        return str(self.call("GET", "/version", retry_for=retry_for)["gitVersion"])

    def now(self) -> datetime:
        """The API server's time, in whole seconds. A lab's may be ahead of this machine's."""
        from email.utils import parsedate_to_datetime

        date = self.send("GET", "/version").headers.get("Date")
        return parsedate_to_datetime(date) if date else datetime.now(UTC).replace(microsecond=0)

    def preferred_versions(self) -> list[str]:
        """The preferred version of each API group."""
        groups = self.call("GET", "/apis")["groups"]
        return ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]

    def discover(self, api_version: str) -> dict[Kind, Resource]:
        """The kinds that one API group and version serves now."""
        try:
            listed = self.call("GET", _api_root(api_version))["resources"]
        except ApiError as error:
            if error.code != 404:
                raise
            return {}
        found = {
            Kind(api_version, row["kind"]): Resource(
                row["name"], row["namespaced"], tuple(row["verbs"])
            )
            for row in listed
            if "/" not in row["name"]
        }
        self._resources.update(found)
        return found

    def resource(self, kind: Kind) -> Resource:
        if kind not in self._resources and kind not in self.discover(kind.api_version):
            raise UnknownKind(kind)
        return self._resources[kind]

    def serves(self, kind: Kind) -> bool:
        return kind in self._resources or kind in self.discover(kind.api_version)

    def collection(self, kind: Kind, namespace: str | None = None) -> str:
        resource = self.resource(kind)
        scope = f"/namespaces/{quote(namespace, '')}" if namespace and resource.namespaced else ""
        return f"{_api_root(kind.api_version)}{scope}/{resource.plural}"

    def path(self, ref: Ref, subresource: str = "") -> str:
        path = f"{self.collection(ref.kind, ref.namespace)}/{quote(ref.name, '')}"
        return f"{path}/{subresource}" if subresource else path

    def get(self, ref: Ref) -> Obj | None:
        try:
            return self.call("GET", self.path(ref))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def items(
        self,
        kind: Kind,
        namespace: str | None = None,
        labels: Mapping[str, str] | None = None,
        metadata_only: bool = False,
    ) -> list[Obj]:
        """Every object of a kind; none where the cluster does not serve that kind."""
        if not self.serves(kind):
            return []
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        return self.listing(kind, namespace, {"labelSelector": selector}, metadata_only).items

    def listing(
        self,
        kind: Kind,
        namespace: str | None = None,
        selectors: Mapping[str, str] | None = None,
        metadata_only: bool = False,
        enough: Callable[[str], bool] = lambda _: False,
        reduce: Callable[[Obj], Obj] = lambda obj: obj,
    ) -> ObjectList:
        """List a kind's objects page by page, stopping early if `enough(resource_version)`.

        Only what `reduce` makes of each object is kept.
        """
        path, items = self.collection(kind, namespace), list[Obj]()
        headers = {"Accept": _METADATA_ONLY if metadata_only else _JSON}
        paging: Obj = {"limit": PAGE}
        while True:
            try:
                page = self.call(
                    "GET", path, query={**(selectors or {}), **paging}, headers=headers
                )
            except ApiError as error:
                if error.code != 410 or "continue" not in paging:
                    raise
                # The continue token has expired. A list without paging needs none.
                items, paging = [], {}
                continue
            items += (reduce(with_kind(item, kind)) for item in page["items"] or [])
            version = str(page["metadata"].get("resourceVersion", ""))
            paging["continue"] = page["metadata"].get("continue")
            if not paging["continue"] or enough(version):
                return ObjectList(items, version)

    def create(self, obj: Obj, dry_run: bool = False) -> Obj:
        path = self.collection(Kind.of(obj), obj["metadata"].get("namespace"))
        return self.call("POST", path, obj, query=_WRITE_OPTIONS | {"dryRun": dry_run and "All"})

    def apply(self, obj: Obj, dry_run: bool = False) -> Obj:
        """Create or update an object with a server-side apply."""
        headers = {"Content-Type": "application/apply-patch+yaml"}
        query = _WRITE_OPTIONS | {"force": "true", "dryRun": dry_run and "All"}
        return self.call("PATCH", self.path(Ref.of(obj)), obj, query=query, headers=headers)

    def patch(self, ref: Ref, patch: Obj, subresource: str = "", strategic: bool = False) -> Obj:
        """Send a merge patch. A strategic one merges lists too, for the built-in kinds."""
        form = "strategic-merge-patch" if strategic else "merge-patch"
        headers = {"Content-Type": f"application/{form}+json"}
        return self.call("PATCH", self.path(ref, subresource), patch, headers=headers)

    def delete(
        self, ref: Ref, grace: int | None = None, *, orphan: bool = False, dry_run: bool = False
    ) -> None:
        """Delete an object, without waiting. It is no error if it does not exist.

        What the object owns is deleted after it, or is left behind if `orphan`.
        """
        options = {
            "propagationPolicy": "Orphan" if orphan else "Background",
            "gracePeriodSeconds": grace,
            "dryRun": ["All"] if dry_run else None,
        }
        try:
            self.send("DELETE", self.path(ref), options)
        except ApiError as error:
            if error.code != 404:
                raise


def ensure_default_service_account(kube: Kube, namespace: str) -> None:
    """Create a namespace's `default` ServiceAccount, unless it exists.

    Pods are refused until it does, and the controller that creates it may be a moment late.
    """
    try:
        kube.create(new(Ref(SERVICE_ACCOUNT, "default", namespace)))
    except ApiError as error:
        if error.code != 409:
            raise


def with_kind(item: Obj, kind: Kind) -> Obj:
    """Add the kind, which a list's items lack, and drop the bulky `managedFields`."""
    item["metadata"].pop("managedFields", None)
    return item | {"apiVersion": kind.api_version, "kind": kind.name}


def _api_root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{quote(api_version)}"


def _api_error(code: int, body: bytes) -> ApiError:
    try:
        status = json.loads(body)
    except ValueError:
        status = None
    if not isinstance(status, dict):
        status = {"message": body.decode(errors="replace")}
    if code == 403 and (right := missing_right(str(status.get("message")))):
        return Forbidden(status, right)
    return ApiError(code, status)


def connect(kubeconfig: Path) -> Kube:
    """A shared connection, made anew when the kubeconfig changes."""
    return _connect(kubeconfig, kubeconfig.read_bytes() if kubeconfig.exists() else None)


@lru_cache(maxsize=8)
def _connect(kubeconfig: Path, _content: bytes | None) -> Kube:
    return Kube(kubeconfig)
