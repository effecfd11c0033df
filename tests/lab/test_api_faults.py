"""Requests to a real API server that is large, busy, failing, or refuses the login."""

import json
import socket
import sys
import time
from importlib.util import find_spec

import pytest
import yaml

from gpulab.kube import client, retries
from gpulab.kube.client import ApiError, Kube, Unreachable
from gpulab.kube.kubeconfig import LoginFailed
from gpulab.kube.objects import CONFIG_MAP, OWNED, Ref, name, new
from gpulab.kube.watch_cache import WatchCache
from gpulab.support.errors import InputError

pytestmark = pytest.mark.thorough

NAMES = [f"map-{number}" for number in range(5)]
WEBHOOK = 'Internal error occurred: failed calling webhook "mjob.kb.io"'
# Prints the credentials in the file that it is given, or fails if that is empty.
PLUGIN = """
import json, pathlib, sys
if not (status := pathlib.Path(sys.argv[1]).read_text()):
    sys.exit("The SSO session has expired. Run `cloud sso login`.")
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": json.loads(status)}))
"""


def plugin_reading(file):
    plugin = {"command": sys.executable, "args": ["-c", PLUGIN, str(file)]}
    return {"exec": plugin | {"apiVersion": "client.authentication.k8s.io/v1"}}


@pytest.fixture
def kube(proxy):
    return Kube(proxy.kubeconfig)


@pytest.fixture
def ref(space):
    return Ref(CONFIG_MAP, "one", space)


@pytest.fixture
def five(gpulab, space, monkeypatch):
    """Five objects, listed two at a time."""
    monkeypatch.setattr(client, "PAGE", 2)
    for called in NAMES:
        gpulab.kube.create(new(Ref(CONFIG_MAP, called, space)))


@pytest.fixture
def credentials(proxy, tmp_path):
    """The file from which the kubeconfig's plugin takes what it prints."""
    file = tmp_path / "credentials"
    proxy.write_kubeconfig(plugin_reading(file))
    return file


def test_a_list_is_read_page_by_page(five, kube, proxy, space):
    assert list(map(name, kube.items(CONFIG_MAP, space, OWNED))) == NAMES
    assert [request.query["limit"] for request in proxy.seen("configmaps")] == ["2"] * 3
    with WatchCache(kube) as cache:
        cache.watch(CONFIG_MAP, space, fields="metadata.name!=kube-root-ca.crt")
        cache.confirm_current(30)
        assert list(map(name, cache.objects()[CONFIG_MAP])) == NAMES


def test_a_list_whose_token_expired_starts_again(five, kube, proxy, space):
    proxy.answer(410, lambda request: "continue" in request.query)
    assert list(map(name, kube.items(CONFIG_MAP, space, OWNED))) == NAMES


@pytest.mark.parametrize("code", [429, 503])
def test_retry_after_is_honoured(kube, proxy, ref, code):
    proxy.answer(code, "configmaps", times=1, headers={"Retry-After": 1})
    kube.create(new(ref))
    first, second = proxy.seen("configmaps")
    assert second.at - first.at >= 1


def test_a_retry_after_beyond_the_bound_is_reported_at_once(kube, proxy, ref):
    proxy.answer(429, "configmaps", message="too many requests", headers={"Retry-After": 3600})
    with pytest.raises(ApiError, match="too many requests"):
        kube.get(ref)
    assert len(proxy.seen("configmaps")) == 1


@pytest.mark.parametrize("code", [429, 500, 502, 503, 504])
def test_a_read_is_retried_with_growing_pauses(gpulab, kube, proxy, ref, code):
    gpulab.kube.create(new(ref))
    proxy.answer(code, "configmaps", times=3)
    assert name(kube.get(ref)) == ref.name
    *_, third, fourth = proxy.seen("configmaps")
    assert fourth.at - third.at >= 0.2


def test_errors_that_last_are_reported_within_the_bound(kube, proxy, ref, monkeypatch):
    monkeypatch.setattr(retries, "SERVER_ERRORS", 0.5)
    proxy.answer(503, "configmaps", message="no healthy upstream")
    with pytest.raises(ApiError, match="no healthy upstream"):
        kube.get(ref)
    assert 1 < len(proxy.seen("configmaps")) <= 6


@pytest.mark.parametrize(
    ("verb", "code", "message"),
    [
        ("create", 503, "injected"),
        ("create", 500, WEBHOOK),
        ("apply", 500, WEBHOOK),
        ("apply", 503, 'admission webhook "quota" denied the request'),
        ("get", 500, "conversion webhook for kueue.x-k8s.io/v1beta1 failed"),
    ],
)
def test_a_create_and_a_webhooks_failure_are_not_retried(kube, proxy, ref, verb, code, message):
    proxy.answer(code, "configmaps", times=1, message=message)
    with pytest.raises(ApiError) as raised:
        getattr(kube, verb)(ref if verb == "get" else new(ref))
    assert (raised.value.code, str(raised.value)) == (code, message)


def test_a_probe_is_not_retried(kube, proxy):
    proxy.answer(500, "/readyz", times=1, message="etcd failed")
    assert kube.not_ready_reason() == "etcd failed"


def test_a_server_that_is_not_ready_is_described_by_its_failed_checks_alone(kube, proxy):
    answer = "[+]ping ok\n[-]etcd failed: reason withheld\n[-]shutdown failed: reason withheld\n"
    proxy.answer(500, "/readyz", times=1, message=f"{answer}readyz check failed\n")
    assert kube.not_ready_reason() == "the API server's readiness checks fail: etcd, shutdown"


def test_after_a_dropped_connection_only_a_create_is_not_sent_again(kube, proxy, ref):
    proxy.drop("configmaps", times=1)
    with pytest.raises(Unreachable):
        kube.create(new(ref))
    assert len(proxy.seen("configmaps")) == 1
    proxy.drop("configmaps", times=2)
    assert kube.apply(new(ref, data={"a": "b"}))["data"] == {"a": "b"}


def test_a_server_that_is_gone_is_reported_promptly(kube, proxy):
    proxy.__exit__()
    started = time.monotonic()
    with pytest.raises(Unreachable, match="refused"):
        kube.version()
    assert time.monotonic() - started < retries.SERVER_ERRORS


def test_connections_send_keep_alives(kube):
    with kube.send("GET", "/api/v1/pods", query={"watch": "true"}, stream=True) as response:
        assert response.connection.sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_status_outlasts_a_failing_load_balancer(gpulab, proxy):
    proxy.drop("/version", times=1)
    proxy.answer(503, "/version", times=2)
    proxy.answer(502, "/nodes", times=2)
    assert proxy.guest().status()["nodes"] == gpulab.status()["nodes"]


def test_a_plugin_that_fails_is_quoted(proxy, credentials):
    credentials.write_text("")
    output = proxy.guest()("status", code=3)
    assert "credential plugin" in output and "Run `cloud sso login`" in output
    assert "Traceback" not in output
    assert proxy.requests == []


def test_a_plugin_that_is_not_installed_is_named(proxy):
    plugin = {"command": "no-such-plugin", "apiVersion": "v1", "installHint": "Install the SDK."}
    proxy.write_kubeconfig({"exec": plugin})
    with pytest.raises(LoginFailed, match=r"(?s)`no-such-plugin` failed.*Install the SDK"):
        Kube(proxy.kubeconfig)


def test_a_login_is_renewed_when_it_expires_or_is_refused(proxy, credentials):
    credentials.write_text(
        json.dumps({"token": "a", "expirationTimestamp": "2020-01-01T00:00:00Z"})
    )
    kube = Kube(proxy.kubeconfig)
    credentials.write_text(json.dumps({"token": "b"}))
    kube.version()
    credentials.write_text(json.dumps({"token": "c"}))
    proxy.answer(401, lambda request: request.authorization == "Bearer b")
    kube.version()
    assert [request.authorization[-1] for request in proxy.requests] == ["b", "b", "c"]

    credentials.write_text("")
    proxy.answer(401)
    with pytest.raises(LoginFailed, match="The SSO session has expired"):
        kube.version()


def test_a_plugins_certificate_is_accepted(gpulab, tmp_path):
    pki, config = gpulab.folder / "pki", yaml.safe_load((gpulab.folder / "kubeconfig").read_text())
    status = {"clientCertificateData": "admin.crt", "clientKeyData": "admin.key"}
    file = tmp_path / "credentials"
    file.write_text(json.dumps({key: (pki / pem).read_text() for key, pem in status.items()}))
    config["users"][0]["user"] = plugin_reading(file)
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    assert Kube(tmp_path / "kubeconfig").version() == gpulab.kube.version()


def test_a_token_that_the_server_refuses_is_an_expired_login(gpulab, tmp_path):
    config = yaml.safe_load((gpulab.folder / "kubeconfig").read_text())
    config["users"][0]["user"] = {"token": "expired"}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    with pytest.raises(LoginFailed, match=r"401: Unauthorized.*login has expired"):
        Kube(tmp_path / "kubeconfig").version()


@pytest.mark.skipif(bool(find_spec("socks")), reason="PySocks is installed")
def test_a_socks_proxy_is_named(proxy):
    proxy.write_kubeconfig(**{"proxy-url": "socks5://127.0.0.1:1"})
    with pytest.raises(InputError, match="SOCKS proxy, which needs the PySocks package"):
        Kube(proxy.kubeconfig)
