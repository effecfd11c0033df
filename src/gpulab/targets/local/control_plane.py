"""The command lines and the keys of a local cluster.

Paths are relative to the lab's folder, which is private, and whose absolute path may be too long
for a Unix socket.
"""

import shutil
from pathlib import Path

from gpulab.documents import Obj
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.support.paths import write_private

EGRESS_SOCKET = "egress.sock"
EGRESS_FILE = "egress.json"
ETCD_DATA = "etcd"
# etcd insists on host:port even for a Unix socket, and takes all of it as the file's name.
ETCD_SOCKETS = ("etcd-client:0", "etcd-peer:0")

#: Sends all that the API server dials within the cluster, webhooks above all, to the supervisor.
EGRESS: Obj = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        {
            "name": "cluster",
            "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": EGRESS_SOCKET}},
            },
        }
    ],
}

#: These take a second to write the built-in roles and priorities, or to find that etcd has them.
BOOTSTRAP_CHECKS = (
    "poststarthook/rbac/bootstrap-roles",
    "poststarthook/scheduling/bootstrap-system-priority-classes",
)

# Nothing here has an address, a volume or a certificate request.
_IDLE_CONTROLLERS = (
    "endpoints-controller",
    "endpointslice-controller",
    "endpointslice-mirroring-controller",
    "horizontal-pod-autoscaler-controller",
    "persistentvolume-attach-detach-controller",
    "persistentvolume-expander-controller",
    "ttl-controller",
)

#: These watch every kind, and read the list of kinds again after each jump of the clock.
_HOUSEKEEPERS = ("garbage-collector-controller", "resourcequota-controller")

#: A temporary lab has one user, need not survive a power cut, and soon gives its memory back.
TEMPORARY_FLAGS = {
    "etcd": ["--unsafe-no-fsync"],
    "kube-apiserver": ["--enable-priority-and-fairness=false"],
}
TEMPORARY_ENV = {"GOGC": "250"}

_FILES = ("ca.crt", "server.crt", "server.key", "admin.crt", "admin.key", "tokens.key")


def storage() -> dict[str, list[str]]:
    client, peer = (f"unix://{name}" for name in ETCD_SOCKETS)
    return {
        "etcd": [
            f"--data-dir={ETCD_DATA}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            # A single member need not wait a second to elect itself.
            "--heartbeat-interval=20",
            "--election-timeout=200",
            "--log-level=warn",
            # A saved state goes in as one transaction.
            "--max-txn-ops=100000",
            "--max-request-bytes=100000000",
        ]
    }


def api_server(port: int) -> dict[str, list[str]]:
    return {
        "kube-apiserver": [
            f"--etcd-servers=unix://{ETCD_SOCKETS[0]}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=pki/server.crt",
            "--tls-private-key-file=pki/server.key",
            "--client-ca-file=pki/ca.crt",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=pki/tokens.key",
            "--service-account-signing-key-file=pki/tokens.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--egress-selector-config-file={EGRESS_FILE}",
            "--allow-privileged=true",
            # Steers the pods of a controller's namespace to the host node.
            "--enable-admission-plugins=PodNodeSelector",
            # Fake nodes are created Ready, so they need no not-ready taint to start with.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--profiling=false",
        ]
    }


def clients(stages: str, *, housekeeping: bool = True) -> dict[str, list[str]]:
    unused = _IDLE_CONTROLLERS if housekeeping else _IDLE_CONTROLLERS + _HOUSEKEEPERS
    common = [
        "--kubeconfig=kubeconfig",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]
    return {
        "kube-controller-manager": [
            *common,
            "--controllers=*," + ",".join(f"-{name}" for name in unused),
            "--root-ca-file=pki/ca.crt",
            # Fake nodes send no heartbeats: they stay as a scenario sets them.
            "--node-monitor-grace-period=87600h",
        ],
        "kube-scheduler": common,
        "kwok": [
            "--kubeconfig=kubeconfig",
            f"--config={stages}",
            f"--manage-nodes-with-label-selector={FAKE_GPUS}=true",
            "--cidr=198.18.0.0/15",  # set aside for benchmarks, so routed nowhere
        ],
    }


def ensure_pki(folder: Path) -> None:
    """Make every key, unless all are there."""
    if all((folder / file).is_file() for file in _FILES):
        return
    from gpulab.kube.certificates import Authority  # slow to import, so etcd starts meanwhile

    shutil.rmtree(folder, ignore_errors=True)
    authority = Authority()
    server = authority.issue("kube-apiserver", "127.0.0.1")
    admin = authority.issue("gpulab", group="system:masters")
    _, token_key = authority.issue("tokens")
    contents = (authority.certificate, *server, *admin, token_key)
    for file, content in zip(_FILES, contents, strict=True):
        write_private(folder / file, content)
