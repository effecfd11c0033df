"""Kubeconfig files: writing gpulab's own, and getting credentials and connections from any.

The kubernetes client's generated models are not used: they take a second to import, and know
nothing of the schedulers' own kinds.
"""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from gpulab.documents import Obj, read_document
from gpulab.support.errors import InputError, LabError, last_lines

if TYPE_CHECKING:
    from urllib3 import PoolManager

#: The size of the connection pool. Each watch holds a connection.
_CONNECTIONS = 64


def kubeconfig_text(name: str, cluster: Obj, user: Obj, namespace: str = "default") -> str:
    """A kubeconfig with a single context."""
    context = {"cluster": name, "user": name, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }
    return yaml.safe_dump(config)


class LoginFailed(LabError):
    """The kubeconfig yields no credentials that the API server accepts."""


@dataclass(frozen=True, eq=False)
class Login:
    host: str
    #: The namespace of the kubeconfig's context.
    namespace: str
    pool: PoolManager
    expires: datetime | None
    _config: Any

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    def headers(self) -> dict[str, str]:
        settings = self._config.auth_settings().values()
        return {setting["key"]: setting["value"] for setting in settings if setting["value"]}


def log_in(kubeconfig: Path) -> Login:
    """Read the current context, and run its credential plugin if it has one."""
    from kubernetes.client.configuration import Configuration
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import ConfigException, kube_config

    body, config = read_document(kubeconfig).body, Configuration()
    folder = str(kubeconfig.parent)  # keys that the loader copies out stay as private as it is
    loader: Any = kube_config.KubeConfigLoader
    try:
        loaded = loader(body, config_base_path=folder, temp_file_path=folder)
        context = loaded.current_context["context"]
        cluster, user = _entry(body, "cluster", context), _entry(body, "user", context)
        # The loader would only log a plugin's failure, and go on with no credentials.
        expires = _run_plugin(user, cluster, folder) if user.get("exec") else None
        loaded.load_and_set(config)
    except (ConfigException, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"the kubeconfig cannot be used: {error}") from None
    config.connection_pool_maxsize, config.keep_alive = _CONNECTIONS, True
    if cluster.get("proxy-url"):
        config.no_proxy = None
    elif config.host.startswith("https://127."):
        config.proxy = None
    if (config.proxy or "").lower().startswith("socks") and not find_spec("socks"):
        raise InputError(
            f"{config.host} is reached through a SOCKS proxy, which needs the PySocks package; "
            "install it beside gpulab with `pip install pysocks`"
        )
    pool = RESTClientObject(config).pool_manager
    return Login(config.host, context.get("namespace") or "default", pool, expires, config)


def _entry(body: Obj, what: str, context: Obj) -> Obj:
    rows = body.get(f"{what}s") or []
    return next((row.get(what) or {} for row in rows if row["name"] == context.get(what)), {})


def _run_plugin(user: Obj, cluster: Obj, folder: str) -> datetime | None:
    """Replace a user's `exec` with the credentials that it prints. Returns when they expire."""
    from kubernetes.config import ConfigException, exec_provider, kube_config

    plugin = user.pop("exec")
    node: Any = kube_config.ConfigNode
    provider: Any = exec_provider.ExecProvider
    try:
        status = provider(node("exec", plugin), folder, node("cluster", cluster)).run()
    except AttributeError:  # how the provider fails once the plugin has written to the terminal
        raise _plugin_error(plugin, "its own message is above") from None
    except ConfigException as error:
        raise _plugin_error(plugin, str(error).removeprefix("exec: ")) from None
    except OSError as error:
        raise _plugin_error(
            plugin, f"{error.strerror}\n{plugin.get('installHint') or ''}"
        ) from None
    if status.get("token"):
        user["token"] = status["token"]
    elif status.get("clientCertificateData") and status.get("clientKeyData"):
        user["client-certificate-data"] = b64encode(status["clientCertificateData"].encode())
        user["client-key-data"] = b64encode(status["clientKeyData"].encode())
    else:
        raise _plugin_error(plugin, "it printed neither a token nor a certificate with its key")
    expires = status.get("expirationTimestamp")
    return datetime.fromisoformat(expires) if expires else None


def _plugin_error(plugin: Obj, why: str) -> LoginFailed:
    return LoginFailed(
        f"the kubeconfig's credential plugin `{plugin.get('command')}` failed; "
        f"if your login has expired, log in again:\n{last_lines(why)}"
    )
