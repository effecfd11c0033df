"""Putting objects straight into a local lab's etcd, as the restore of a backup does.

That is the one way to give an object its own age, UID and status. The lab is stopped meanwhile,
so that no controller sees some of the objects without the rest.
"""

import json
import subprocess
from collections.abc import Sequence

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.kube.client import connect
from gpulab.kube.objects import CRD, Kind, name, namespace
from gpulab.processes import spawn
from gpulab.spec.lab import LabSpec
from gpulab.targets.local import control_plane, etcd, lifecycle
from gpulab.targets.local.layout import LabFiles, read_json
from gpulab.waiting import wait_for

_PER_REQUEST = 1000


def stop_and_store(spec: LabSpec, objects: Sequence[Obj]) -> None:
    """Stop the lab, and write objects to its etcd unchecked. The next converge restarts it."""
    kube, files = connect(spec.kubeconfig), LabFiles(spec.folder)
    custom = set(map(name, kube.items(CRD, metadata_only=True)))

    def key(obj: Obj) -> bytes:
        kind = Kind.of(obj)
        plural, group = kube.resource(kind).plural, kind.group
        parts = (group if f"{plural}.{group}" in custom else "", plural, namespace(obj), name(obj))
        return "/".join(("/registry", *filter(None, parts))).encode()

    # The API server reads JSON even for the kinds that it writes as protobuf.
    pairs = [(key(obj), json.dumps(obj).encode()) for obj in objects]
    lifecycle.stop(files)
    for stale in control_plane.ETCD_SOCKETS:
        (spec.folder / stale).unlink(missing_ok=True)
    command = [read_json(files.plan)["programs"]["etcd"], *control_plane.storage()["etcd"]]
    with (
        files.log("etcd").open("ab") as log,
        spawn(command, cwd=spec.folder, env={}, stdout=log, stderr=subprocess.STDOUT) as server,
    ):

        def etcd_not_ready() -> str | None:
            try:
                etcd.put(spec.folder, {})
            except LabError as error:
                if server.poll() is not None:
                    raise LabError(f"etcd did not start:\n{files.tail('etcd')}") from None
                return str(error)
            return None

        try:
            wait_for("etcd", etcd_not_ready, timeouts.CLUSTER)
            for start in range(0, len(pairs), _PER_REQUEST):
                etcd.put(spec.folder, dict(pairs[start : start + _PER_REQUEST]))
        finally:
            server.terminate()
