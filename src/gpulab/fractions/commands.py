"""`fractions upgrade` and `fractions verify` on the lab that a command's options name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.components.kai.install import KAI
from gpulab.errors import InputError
from gpulab.fractions.saved.record import Order, Record, folder_for, last_folder, remember_folder
from gpulab.fractions.upgrade.context import Context
from gpulab.fractions.upgrade.runbook import PlannedStep, UpgradeOutcome, perform
from gpulab.fractions.verify import Probing, verify
from gpulab.kube.client import connect
from gpulab.labs.options import LabOptions, chosen_in, describe
from gpulab.paths import user_path
from gpulab.progress import say
from gpulab.provision.checks import Check
from gpulab.runner import consent
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.lock import lab_lock
from gpulab.spec.request import ConvergeRequest
from gpulab.spec.state import read_lab_state
from gpulab.targets import target_for
from gpulab.targets.existing.cluster_state import identity
from gpulab.versions import at_least


def prepare(
    options: LabOptions, order: Order, folder: Path | None, tell: Callable[[str], None]
) -> Context:
    """The upgrade that these options begin, or the unfinished one that they go on with."""
    chosen, spec = _goals(options), _lab(options)
    target = target_for(spec)
    target.await_restart()
    cluster = identity(connect(target.spec.kubeconfig))
    folder = user_path(folder).resolve() if folder else folder_for(spec)
    record = Record.read(folder) or Record(order, cluster)
    if record.cluster != cluster:
        raise InputError("this is the upgrade of another cluster; give another --folder", folder)
    if record.is_finished:
        raise InputError("this upgrade is finished; give another --folder, or none", folder)
    if record.order != order and record.done:
        raise InputError(f"this upgrade began with --order {record.order}; go on with that", folder)
    record.order, record.choices = order, record.choices.then(chosen)

    def converge(component: str, choices: Choices) -> None:
        _converge(options, (component,), choices)

    return Context(spec, folder, record, options.approve, tell, converge)


def upgrade(
    options: LabOptions, context: Context, probing: Probing, announce: Callable[[PlannedStep], None]
) -> UpgradeOutcome:
    _attach(options)
    remember_folder(context.spec, context.folder)
    return perform(context, probing, announce)


def verify_lab(options: LabOptions, probing: Probing) -> list[Check]:
    spec = describe(options)
    with lab_lock(spec.name):
        connect(target_for(spec).spec.kubeconfig).version()
        _attach(options)
        wanted = spec.choices.pins.get(KAI.name)
        return verify(spec, probing, options.approve, wanted, last_folder(spec))


def _goals(options: LabOptions) -> Choices:
    """The pins and values to reach. Each is applied at its own step, and not before."""
    chosen, components = chosen_in(options), (KAI.name, GPU_OPERATOR.name)
    others = {*chosen.pins, *chosen.values} - {*components, "driver"}
    if others or chosen.shape or chosen.programs or chosen.charts:
        raise InputError(
            "the upgrade takes --pin for kai, gpu-operator and driver, and --values for the first "
            "two; give all else to `gpulab up`"
        )
    for name, version in chosen.pins.items():
        if name in MINIMUM and not at_least(version, MINIMUM[name]):
            raise InputError(f"fractions need {name} {MINIMUM[name]} or later, not {version}")
    return chosen


def _lab(options: LabOptions) -> LabSpec:
    return describe(LabOptions(options.inventory, options.name))


def _converge(options: LabOptions, components: tuple[str, ...], choices: Choices) -> None:
    """As `gpulab up`, with these choices added to those that the lab remembers."""
    from gpulab.provision.converge import converge

    spec = _lab(options)
    state = read_lab_state(spec.name)
    remembered = state.choices.then(choices) if state else choices
    spec = replace(spec, components=components, choices=spec.choices.then(choices))
    request = ConvergeRequest(spec, options.approve, remember=remembered)
    consent.ask_to_converge(request, target_for(spec))
    converge(request, say)


def _attach(options: LabOptions) -> None:
    """Record a cluster that no command has yet recorded, so that the lab has a folder."""
    if read_lab_state(_lab(options).name) is None:
        _converge(options, (), Choices())
