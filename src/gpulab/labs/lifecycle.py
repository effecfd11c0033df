"""What the commands do to a lab as a whole."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from gpulab.components.registry import COMPONENTS, in_order
from gpulab.kube.client import connect
from gpulab.labs.temporary import remove_abandoned
from gpulab.runner import cleanup, consent, node_edits
from gpulab.runner.journal import journals
from gpulab.runner.manifests import images_in
from gpulab.runner.results import Listener, Provisioning
from gpulab.runner.session import open_session
from gpulab.scenario.loader import LIBRARY, find, folders_in, load
from gpulab.spec.lab import Approve, ConvergeRequest, LabSpec, refuse
from gpulab.spec.state import lab_lock
from gpulab.support.errors import InputError, unknown
from gpulab.support.paths import user_path
from gpulab.targets import require, target_for
from gpulab.targets.target import SHARED


def up(
    request: ConvergeRequest, components: Sequence[str], emit: Listener, dry: bool = False
) -> list[str]:
    """Converge the lab. Returns what changed or, if `dry`, what would."""
    from gpulab.provision.converge import converge

    names = tuple(found.name for found in in_order(components or request.spec.components))
    request = replace(request, spec=replace(request.spec, components=names))
    target = target_for(request.spec)
    require(target, components)
    if dry:
        return converge(request, lambda _: None, dry=True)
    with lab_lock(request.spec.name):
        cleanup.end_outages(target)
        node_edits.undo_interrupted(request.spec)
        consent.ask_to_converge(request, target)
        return converge(request, lambda change: emit(Provisioning(change)))


def with_prefetch(request: ConvergeRequest, names: Sequence[str]) -> ConvergeRequest:
    """Add the components and images that scenarios need. A component means its scenarios."""
    components = [name for name in names if name in COMPONENTS]
    scenarios = [load(folder) for name in names if name not in COMPONENTS for folder in find(name)]
    needed = [name for scenario in scenarios for name in scenario.definition.needs.components]
    require(target_for(replace(request.spec, components=())), [*components, *needed])
    served = {found.name for found in in_order(components)} if names else set(COMPONENTS)
    for scenario in map(load, folders_in(LIBRARY)):
        if served and served >= set(scenario.definition.needs.components):
            scenarios.append(scenario)
    components += [name for scenario in scenarios for name in scenario.definition.needs.components]
    images = {image for scenario in scenarios for image in images_in(scenario.folder)}
    spec = replace(request.spec, components=tuple(components))
    return replace(request, spec=spec, images=tuple(sorted(images)))


def clean(spec: LabSpec, scenario: str | None, emit: Listener, approve: Approve) -> list[str]:
    """Remove what runs left behind, of one scenario or of all. Returns their scenarios' names."""
    name = scenario and user_path(scenario).resolve().name
    known = {journal.scenario for journal in journals(spec)}
    library = {folder.name for folder in folders_in(LIBRARY)}
    if scenario and name not in known | library and not user_path(scenario).is_dir():
        raise InputError(unknown("scenario", scenario, known | library))
    if not known and not any((spec.folder / "overridden").glob("*")):
        return []
    with open_session(spec, emit, approve) as session:
        runs = [run for run in journals(spec) if name in (None, run.scenario)]
        session.clean(runs)
    return [run.scenario for run in runs]


def down(spec: LabSpec, approve: Approve = refuse) -> bool:
    """Remove the lab, and any abandoned temporary labs. Returns whether the lab existed."""
    target = target_for(spec)
    with lab_lock(spec.name):
        existed = spec.folder.exists()
        runs = journals(spec) if existed and SHARED in target.features else []
        consent.ask(approve, [*consent.to_remove(runs), *target.removals()])
        for journal in runs:
            cleanup.clean(connect(target.spec.kubeconfig), journal)
        target.down()
        if existed:
            shutil.rmtree(spec.folder)
    remove_abandoned()
    return existed
