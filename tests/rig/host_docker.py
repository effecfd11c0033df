"""Docker on one of the rig's hosts, as its packages install it: with a containerd of its own."""

import json

from rig import debian, node_image
from rig.archives import image, layer

_PROGRAMS = ("dockerd", "docker-proxy", "containerd", "containerd-shim-runc-v2", "runc")
_FILES = {
    "etc/containerd/config.toml": 'disabled_plugins = ["cri"]\n',
    "etc/systemd/system/containerd.service": """
[Service]
Type=notify
ExecStart=/usr/bin/containerd
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
""",
    "etc/systemd/system/docker.service": """
[Unit]
Requires=containerd.service
After=containerd.service
[Service]
Type=notify
ExecStart=/usr/bin/dockerd --containerd=/run/containerd/containerd.sock
# Docker does this where it is the first to turn on forwarding.
ExecStartPost=/usr/sbin/iptables -P FORWARD DROP
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
""",
}


def _api(machine, path, *options):
    curl = ["curl", "-sS", "--fail-with-body", "--unix-socket", "/run/docker.sock", *options]
    done = machine.exec_run([*curl, f"http://localhost/{path}"])
    assert done.exit_code == 0, done.output
    return done.output


def install(machine):
    files = {f"usr/bin/{name}": debian.ENGINE.program(name) for name in _PROGRAMS} | _FILES
    files["rig/busybox.tar"] = image("busybox:1.37", layer(node_image.busybox()))
    machine.put_archive("/", layer(files))
    done = machine.exec_run("systemctl enable --now containerd docker")
    assert done.exit_code == 0, machine.exec_run("journalctl -n 40 -u docker").output.decode()
    _api(
        machine,
        "images/load",
        "-HContent-Type:application/x-tar",
        "--data-binary",
        "@/rig/busybox.tar",
    )


def start(machine, *command):
    """Start a container on Docker's bridge, and return its ID."""
    body = json.dumps({"Image": "busybox:1.37", "Cmd": command})
    made = json.loads(_api(machine, "containers/create", "--json", body))["Id"]
    _api(machine, f"containers/{made}/start", "-XPOST")
    return made


def is_running(machine, container):
    return json.loads(_api(machine, f"containers/{container}/json"))["State"]["Running"]


def reaches(machine, address):
    """Whether a new container gets an answer from an address outside its host."""
    container = start(machine, "/bin/busybox", "ping", "-c1", "-W10", address)
    return json.loads(_api(machine, f"containers/{container}/wait", "-XPOST"))["StatusCode"] == 0
