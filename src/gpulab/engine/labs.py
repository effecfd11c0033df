"""What the commands do to a lab as a whole."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.components import COMPONENTS, SYSTEM_NAMESPACES, in_order
from gpulab.engine.discovery import LIBRARY, folders_in
from gpulab.engine.events import Listener, Provisioning
from gpulab.engine.journal import journals
from gpulab.engine.session import session
from gpulab.kube.client import Unreachable, connect
from gpulab.model.errors import InputError, LabError, unknown
from gpulab.model.record import read_record, turn
from gpulab.model.spec import LabSpec
from gpulab.observe.picture import Picture, picture
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import OBSERVED
from gpulab.provision import health, inventory, releases
from gpulab.targets import target_for


@dataclass(frozen=True)
class Options:
    """The options of every command that touches a lab."""

    inventory: str | None = None
    name: str | None = None
    shape: str | None = None
    #: Each as COMPONENT=VERSION.
    pins: Sequence[str] = ()
    #: Each as COMPONENT=FILE.
    values: Sequence[str] = ()


@dataclass(frozen=True)
class Installed:
    name: str
    version: str
    #: Why it does not work, if it does not.
    problem: str | None


@dataclass(frozen=True)
class Overview:
    lab: LabSpec
    kubernetes: str
    components: Sequence[Installed]
    picture: Picture


def describe(options: Options, afresh: bool = False) -> LabSpec:
    """The lab that the options name: as `up` left it or, if `afresh`, as its inventory has it."""
    pins = dict(_pairs("--pin", "VERSION", options.pins))
    chosen = inventory.choices(
        options.shape, pins, _pairs("--values", "FILE", options.values), Path()
    )
    source = options.inventory
    if source is None:
        record = read_record(options.name or "local", replacing=afresh)
        source = record.inventory if record else "local"
        if record and source.endswith(".py") and not Path(source).exists():
            source = record.target  # the file has moved, but the lab must stay within reach
    found = inventory.load_inventory(source)
    name = options.name or (found.lab_name if options.inventory else "local")
    if afresh:
        return replace(inventory.describe(found, name, chosen), remember=chosen)
    record = read_record(name)
    return inventory.describe(found, name, record.choices.then(chosen) if record else chosen)


def _pairs(option: str, what: str, given: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [(name, value) for name, _, value in (text.partition("=") for text in given)]
    for text, (name, value) in zip(given, pairs, strict=True):
        if not name or not value:
            raise InputError(f"{option} takes COMPONENT={what}, not '{text}'")
    return pairs


def up(lab: LabSpec, components: Sequence[str], emit: Listener, dry: bool = False) -> list[str]:
    """Converge the lab. Returns what changed or, if `dry`, what would."""
    from gpulab.provision.deploy import converge

    lab = replace(lab, components=tuple(c.name for c in in_order(components or lab.components)))
    with nullcontext() if dry else turn(lab.name):
        return converge(lab, lambda change: emit(Provisioning(change)), dry)


def overview(lab: LabSpec) -> Overview:
    """Look at a lab. Takes no lock and changes nothing."""
    target = target_for(lab)
    try:
        kube = connect(lab.kubeconfig)
        version = kube.call("GET", "/version", patience=0)["gitVersion"]
        cluster = Snapshot({kind: kube.items(kind) for kind in OBSERVED})
        installed = [
            Installed(each.name, receipt.pin, health.obstacle(kube, each))
            for each in in_order(COMPONENTS)
            if (receipt := releases.read_receipt(kube, each))
        ]
    except Unreachable as error:
        why = target.last_words() or (
            str(error) if lab.kubeconfig.exists() else "it was never started"
        )
        raise LabError(f"lab '{lab.name}' is not up: {why}\nStart it with `gpulab up`.") from None
    return Overview(lab, version, installed, picture(cluster, target.levels, SYSTEM_NAMESPACES))


def clean(lab: LabSpec, scenario: str | None, emit: Listener) -> list[str]:
    """Remove what runs left behind, of one scenario or of all. Returns their scenarios' names."""
    name = scenario and Path(scenario).resolve().name
    known = {journal.scenario for journal in journals(lab)}
    library = {folder.name for folder in folders_in(LIBRARY)}
    if scenario and name not in known | library and not Path(scenario).is_dir():
        raise InputError(unknown("scenario", scenario, known | library))
    if not known and not any((lab.folder / "overridden").glob("*")):
        return []
    with session(lab, emit) as opened:
        return [run.scenario for run in opened.clean(lambda run: name in (None, run.scenario))]


def down(lab: LabSpec) -> bool:
    """Remove the lab. Returns whether there was one. The cache stays."""
    target = target_for(lab)
    with turn(lab.name):
        existed = lab.folder.exists()
        target.down()
        if existed:
            shutil.rmtree(lab.folder)
    return existed
