"""How a deploy learns of its lab: from gpulab, or from pyinfra's inventory and its arguments."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pprint import pformat
from typing import Any

import pyinfra
from pyinfra.api import Host
from pyinfra.context import ctx_host

from gpulab.labs import inventory
from gpulab.provision.converge import REQUEST
from gpulab.provision.operation import LOCAL
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support.errors import GpulabError, InputError, unknown
from gpulab.support.paths import user_path
from gpulab.targets import settings_of, target_for, with_available
from gpulab.targets.target import Target

#: The settings that may be paths, beside `values`.
_PATH_SETTINGS = ("shape", "chart_source", "kubeconfig")


@dataclass(frozen=True)
class DeployedLab:
    """One lab of a pyinfra run. All its hosts share this."""

    request: ConvergeRequest
    target: Target
    #: The text of an inventory for later gpulab commands, where no file describes the lab.
    inventory: str | None


@contextmanager
def errors_logged() -> Iterator[None]:
    """Under the pyinfra command, show gpulab's errors as pyinfra shows its own."""
    try:
        yield
    except GpulabError as error:
        if not pyinfra.is_cli:
            raise
        pyinfra.logger.error(str(error))
        raise SystemExit(error.exit_code) from None


def lab_of_current_host(given: Mapping[str, Any]) -> DeployedLab | None:
    """The lab with these settings, or None if the current host has no part in it."""
    host = ctx_host.get()
    if (local := host.inventory.get_host(LOCAL, None)) is None:
        raise InputError(f'a lab needs the host {LOCAL} in the inventory: lab = ["{LOCAL}"]')
    labs: dict[str, DeployedLab] = local.connector_data.setdefault("gpulab", {})
    if repr(given) not in labs:
        labs.setdefault(repr(given), _describe_lab(local, given))
    lab = labs[repr(given)]
    members = [LOCAL, *lab.request.spec.settings.get("hosts", {})]
    if host.name not in members:
        return None
    for name in members:
        if not host.state.is_host_in_limit(host.inventory.get_host(name)):
            raise InputError(f"--limit leaves out {name}, and a lab needs all of its hosts")
    return lab


def _describe_lab(local: Host, given: Mapping[str, Any]) -> DeployedLab:
    request, text = local.host_data.get(REQUEST), None
    if request is None:
        request, text = _from_inventory(local, given)
    spec = with_available(request.spec)
    return DeployedLab(replace(request, spec=spec), target_for(spec), text)


def _from_inventory(local: Host, given: Mapping[str, Any]) -> tuple[ConvergeRequest, str | None]:
    data, overrides = local.data.dict(), local.inventory.get_override_data()
    others = {
        other.name: {k: v for k, v in other.data.dict().items() if k not in overrides or "ssh" in k}
        for other in local.inventory
        if other is not local
    }
    groups = {name: [h.name for h in hosts] for name, hosts in local.inventory.groups.items()}
    # pyinfra does not say which file it read, but it names a group after that file.
    files = (Path(argument) for argument in sys.argv[1:] if argument.endswith(".py"))
    file = next((file.resolve() for file in files if file.stem in local.groups), None)
    path = file or Path(local.state.current_deploy_filename or "deploy.py").resolve()
    found = inventory.Inventory(path, {"target": "local", **data, **given}, others, groups)
    spec = inventory.describe(found)
    target = target_for(spec)
    known = settings_of(spec.target)
    if misspelt := given.keys() - known.keys():
        raise InputError(unknown("argument of lab()", min(misspelt), known))
    # `--data shape=small` is remembered, as `gpulab up --shape small` is.
    chosen = inventory.choices(overrides.get("shape"), {}, [], Path())
    if file and "target" in data and not given:
        return ConvergeRequest(spec, remember=chosen, may_remake=True), None
    own = _with_absolute_paths({key: found.data[key] for key in known if key in found.data}, spec)
    own.pop("node_group", None)
    text = f"lab = {pformat([(LOCAL, own)])}\nnodes = {pformat(target.listed_hosts())}\n"
    recorded = replace(found, path=spec.folder / "inventory.py")
    spec = inventory.describe(replace(recorded, data={**found.data, **own}))
    return ConvergeRequest(spec, remember=chosen, may_remake=True), text


def _with_absolute_paths(data: dict[str, Any], spec: LabSpec) -> dict[str, Any]:
    def absolute(setting: object) -> str:
        path = user_path(str(setting), Path(spec.inventory).parent)
        return str(path.resolve() if path.exists() else setting)

    paths = {key: absolute(data[key]) for key in _PATH_SETTINGS if data.get(key)}
    values = {name: absolute(file) for name, file in data.get("values", {}).items()}
    return data | paths | ({"values": values} if values else {})
