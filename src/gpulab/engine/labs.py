"""What the commands do to a lab as a whole."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpulab.components import COMPONENTS, in_order
from gpulab.engine import cleanup, consent, extra_labs, outages
from gpulab.engine.contents import images_in
from gpulab.engine.discovery import LIBRARY, find, folders_in, load
from gpulab.engine.events import Listener, Provisioning
from gpulab.engine.journal import Journal, journals
from gpulab.engine.session import session
from gpulab.kube.client import connect
from gpulab.model.errors import InputError, unknown
from gpulab.model.record import read_record
from gpulab.model.spec import LabSpec
from gpulab.model.turns import turn
from gpulab.provision import inventory
from gpulab.targets import require, target_for
from gpulab.targets.target import SHARED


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
    approve: Callable[[Sequence[str]], bool] = field(default=lambda _: False)
    #: Each as COMPONENT/NAME=PATH.
    programs: Sequence[str] = ()
    #: Each as COMPONENT=PATH.
    charts: Sequence[str] = ()


def describe(options: Options, afresh: bool = False) -> LabSpec:
    """The lab that the options name: as `up` left it or, if `afresh`, as its inventory has it."""
    pins = dict(_pairs("--pin", "VERSION", options.pins))
    chosen = inventory.choices(
        options.shape, pins, _pairs("--values", "FILE", options.values), Path()
    )
    programs = _pairs("--program", "PATH", options.programs, "COMPONENT/NAME")
    chosen = chosen.then(inventory.custom(programs, _pairs("--chart", "PATH", options.charts)))
    source = options.inventory
    if source is None:
        record = read_record(options.name or "local", replacing=afresh)
        source = record.inventory if record else "local"
        if record and source.endswith(".py") and not Path(source).exists():
            source = record.target  # the file has moved, but the lab must stay within reach
    found = inventory.load_inventory(source)
    name = options.name or (found.lab_name if options.inventory else "local")
    if afresh:
        lab = replace(inventory.describe(found, name, chosen), remember=chosen)
    else:
        record = read_record(name)
        lab = inventory.describe(found, name, record.choices.then(chosen) if record else chosen)
    return replace(lab, approve=options.approve)


def _pairs(
    option: str, what: str, given: Sequence[str], key: str = "COMPONENT"
) -> list[tuple[str, str]]:
    pairs = [(name, value) for name, _, value in (text.partition("=") for text in given)]
    for text, (name, value) in zip(given, pairs, strict=True):
        if not name or not value:
            raise InputError(f"{option} takes {key}={what}, not '{text}'")
    return pairs


def up(lab: LabSpec, components: Sequence[str], emit: Listener, dry: bool = False) -> list[str]:
    """Converge the lab. Returns what changed or, if `dry`, what would."""
    from gpulab.provision.deploy import converge

    lab = replace(lab, components=tuple(c.name for c in in_order(components or lab.components)))
    target = target_for(lab)
    require(target, components)
    if dry:
        return converge(lab, lambda _: None, dry=True)
    with turn(lab.name):
        outages.end_all(target)
        consent.ask_to_converge(lab, target)
        return converge(lab, lambda change: emit(Provisioning(change)))


def stocked(lab: LabSpec, names: Sequence[str]) -> LabSpec:
    """The lab with all that these scenarios need. A component stands for those that it serves."""
    components = [name for name in names if name in COMPONENTS]
    scenarios = [load(folder) for name in names if name not in COMPONENTS for folder in find(name)]
    needed = [name for scenario in scenarios for name in scenario.definition.needs.components]
    require(target_for(replace(lab, components=())), [*components, *needed])
    served = {each.name for each in in_order(components)} if names else set(COMPONENTS)
    for scenario in map(load, folders_in(LIBRARY)):
        if served and served >= set(scenario.definition.needs.components):
            scenarios.append(scenario)
    components += [name for each in scenarios for name in each.definition.needs.components]
    images = {image for each in scenarios for image in images_in(each.folder)}
    return replace(lab, components=tuple(components), images=tuple(sorted(images)))


def clean(lab: LabSpec, scenario: str | None, emit: Listener) -> list[str]:
    """Remove what runs left behind, of one scenario or of all. Returns their scenarios' names."""
    name = scenario and Path(scenario).resolve().name
    known = {journal.scenario for journal in journals(lab)}
    library = {folder.name for folder in folders_in(LIBRARY)}
    if scenario and name not in known | library and not Path(scenario).is_dir():
        raise InputError(unknown("scenario", scenario, known | library))
    if not known and not any((lab.folder / "overridden").glob("*")):
        return []

    def doomed(run: Journal) -> bool:
        return name in (None, run.scenario)

    with session(lab, emit) as opened:
        runs = list(filter(doomed, journals(lab)))
        needed = replace(lab, components=tuple(each for run in runs for each in run.components))
        consent.ask_to_converge(needed, opened.target, consent.to_remove(runs))
        return [run.scenario for run in opened.clean(doomed)]


def down(lab: LabSpec) -> bool:
    """Remove the lab. Returns whether there was one. The cache stays."""
    target = target_for(lab)
    with turn(lab.name):
        remove_extras(lab)
        existed = lab.folder.exists()
        runs = journals(lab) if existed and SHARED in target.features else []
        consent.ask(lab, [*consent.to_remove(runs), *target.removals()])
        for journal in runs:
            cleanup.clean(connect(target.lab.kubeconfig), journal)
        target.down()
        if existed:
            shutil.rmtree(lab.folder)
    return existed


def remove_extras(owner: LabSpec) -> None:
    """Remove the extra labs that a killed `run --jobs` left."""
    for name in extra_labs.find(owner):
        # Its own record names its inventory: the owner may never have got as far as having one.
        remove_extra(describe(Options(name=name), afresh=True))


def remove_extra(extra: LabSpec) -> None:
    down(extra)
    extra.folder.with_suffix(".lock").unlink(missing_ok=True)  # no later lab has this name
