from base64 import b64encode
from pathlib import Path

import pytest
import yaml

from gpulab.components.base import Program
from gpulab.kube.objects import CONFIG_MAP, SECRET, Ref, new
from gpulab.observe.snapshot import Snapshot
from gpulab.support.processes import spawn
from gpulab.targets.local.container import CannotStart, Container, PortMap

ROOT = Path("/pod")  # nothing is written
CONFIG = "health: {address: ':8081'}\nqps: 300\n"
CLUSTER = Snapshot.of(
    [
        new(Ref(CONFIG_MAP, "config", "system"), data={"config.yaml": CONFIG, "level": "2"}),
        new(Ref(SECRET, "certs", "system"), data={"tls.crt": b64encode(b"cert").decode()}),
    ]
)
VOLUMES = [
    {"name": "config", "configMap": {"name": "config"}},
    {"name": "one", "configMap": {"name": "config", "items": [{"key": "level", "path": "v"}]}},
    {"name": "certs", "secret": {"secretName": "certs"}},
    {"name": "absent", "secret": {"secretName": "absent"}},
    {"name": "optional", "secret": {"secretName": "absent", "optional": True}},
]
CONFIG_FILE = {"name": "config", "mountPath": "/config.yaml", "subPath": "config.yaml"}
CERTS = {"name": "certs", "mountPath": "/certs"}


def container(program=None, **spec):
    pod = {"metadata": {"namespace": "system"}, "spec": {"containers": [spec], "volumes": VOLUMES}}
    form = Program("manager", "image", **program or {})
    return Container(pod, form, ROOT, PortMap({8081: 20001, 9443: 20002}), spawn)


@pytest.mark.parametrize(
    ("mount", "files"),
    [
        (CERTS, {"certs/tls.crt": b"cert"}),
        (CONFIG_FILE, {"config.yaml": CONFIG.encode()}),
        ({"name": "one", "mountPath": "/etc"}, {"etc/v": b"2"}),
        ({"name": "optional", "mountPath": "/etc"}, {}),
        ({"name": "certs", "mountPath": "/../../certs"}, {"certs/tls.crt": b"cert"}),
        ({"name": "certs", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}, {}),
    ],
)
def test_volumes_become_files_under_the_root(mount, files):
    expected = {ROOT / path: content for path, content in files.items()}
    assert container(volumeMounts=[mount]).files(CLUSTER) == expected


def test_a_missing_secret_stops_the_start():
    with pytest.raises(CannotStart, match="Secret absent does not exist"):
        container(volumeMounts=[{"name": "absent", "mountPath": "/certs"}]).files(CLUSTER)


@pytest.mark.parametrize(
    ("declared", "on_host"),
    [
        ("--config=/config.yaml", "--config=/pod/config.yaml"),
        ("/certs/tls.crt", "/pod/certs/tls.crt"),
        ("--path=/healthz", "--path=/healthz"),
        ("--path=/certs-status", "--path=/certs-status"),
        ("--v=$(LEVEL),$(UNSET)", "--v=2,$(UNSET)"),
    ],
)
def test_arguments_are_expanded_and_only_mounted_paths_move(declared, on_host):
    env = [{"name": "LEVEL", "value": "2"}]
    translated = container(args=[declared], env=env, volumeMounts=[CONFIG_FILE, CERTS])
    assert translated.arguments(CLUSTER) == [on_host]


def test_host_flags_come_last_and_so_win():
    program = {"flags": {"--port": "{port[9443]}"}}
    translated = container(program, command=["/manager", "serve"], args=["--port=9443"])
    assert translated.arguments(CLUSTER) == ["serve", "--port=9443", "--port=20002"]


def test_the_environment_is_the_pods_and_never_the_users(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "the-users")
    env = [
        {"name": "SPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "LEVEL", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "level"}}},
        {"name": "CERT", "valueFrom": {"secretKeyRef": {"name": "certs", "key": "tls.crt"}}},
    ]
    assert container({"env": {"PORT": "{port[8081]}"}}, env=env).environment(CLUSTER) == {
        "SPACE": "system",
        "LEVEL": "2",
        "CERT": "cert",
        "PORT": "20001",
        "HOME": "/pod",
        "TMPDIR": "/pod/tmp",
        "KUBECONFIG": "/pod/kubeconfig",
    }


def test_host_settings_are_laid_over_the_configuration():
    overlay = {"health": {"address": "127.0.0.1:{port[8081]}"}, "port": "{port[9443]}"}
    program = {"config_file": "/config.yaml", "config": overlay}
    [content] = container(program, volumeMounts=[CONFIG_FILE]).files(CLUSTER).values()
    expected = {"health": {"address": "127.0.0.1:20001"}, "port": 20002, "qps": 300}
    assert yaml.safe_load(content) == expected


@pytest.mark.parametrize(
    ("args", "on_host", "in_file"),
    [
        ([], [], {"Off": False}),
        (["--feature-gates=On=true"], ["--feature-gates=On=true,Off=false"], None),
    ],
)
def test_feature_gates_go_in_the_flag_or_the_file_but_never_both(args, on_host, in_file):
    program = {"config_file": "/config.yaml", "feature_gates": {"Off": False}}
    translated = container(program, args=args, volumeMounts=[CONFIG_FILE])
    [content] = translated.files(CLUSTER).values()
    assert translated.arguments(CLUSTER) == on_host
    assert yaml.safe_load(content).get("featureGates") == in_file


def test_a_port_is_found_by_name_or_number_and_none_is_made_up():
    translated = container(ports=[{"name": "webhook", "containerPort": 9443}])
    assert [translated.port(port) for port in ("webhook", 8081, 8082)] == [20002, 20001, None]
