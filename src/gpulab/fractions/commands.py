"""`fractions upgrade` and `fractions verify` on the lab that a command's options name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.components.kai.scheduler import KAI
from gpulab.fractions.probes import Probing
from gpulab.fractions.record import Order, Record, last_folder, new_folder, remember_folder
from gpulab.fractions.upgrade import gpu_stack, platform
from gpulab.fractions.upgrade.context import Context
from gpulab.fractions.upgrade.runbook import PlannedStep, UpgradeOutcome, perform
from gpulab.fractions.verification import run_probes, verify
from gpulab.kube.client import connect
from gpulab.labs.options import LabOptions, chosen_in, describe
from gpulab.provision.checks import Check
from gpulab.runner import consent
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec
from gpulab.spec.state import lab_lock, read_lab_state
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path
from gpulab.support.progress import say
from gpulab.support.versions import at_least
from gpulab.targets import target_for
from gpulab.targets.existing.cluster import identity


def prepare(
    options: LabOptions,
    order: Order,
    folder: Path | None,
    probing: Probing,
    tell: Callable[[str], None],
) -> Context:
    """The lab's last upgrade, to go on with or to verify again, or else one for a new goal."""
    chosen, spec = _goals(options), _lab(options)
    target = target_for(spec)
    target.await_restart()
    cluster = identity(connect(target.spec.kubeconfig))

    def converge(component: str, choices: Choices) -> None:
        _converge(options, (component,), choices)

    given = user_path(folder).resolve() if folder else None
    last = given or last_folder(spec) or new_folder(spec)
    record = Record.read(last) or Record(order, cluster)
    context = Context(spec, last, record, options.approve, tell, converge, probing)
    is_ours = record.cluster == cluster
    if record.is_past_resubmission and (not is_ours or _has_new_goal(context, chosen)):
        if given:
            raise InputError("this upgrade is over; give another --folder, or none", given)
        return replace(context, folder=new_folder(spec), record=Record(order, cluster, chosen))
    if not is_ours:
        raise InputError("this is the upgrade of another cluster; give another --folder", last)
    if not record.done:
        record.order = order
    elif record.order != order and not record.is_past_resubmission:
        raise InputError(f"this upgrade began with --order {record.order}; go on with that", last)
    record.choices = record.choices.then(chosen)
    return context


def _has_new_goal(context: Context, chosen: Choices) -> bool:
    """Whether the command asks for more than an upgrade that is over has reached.

    A node that has since fallen behind is no cause to stop every fraction. It fails its check.
    """
    earlier = context.record.choices
    goal = Choices(pins={**earlier.pins, **chosen.pins}, values=chosen.values)
    trial = replace(context, record=replace(context.record, choices=goal))
    new_pins = {name for name, _ in chosen.pins.items() - earlier.pins.items()}
    new_values = {
        name
        for name, files in chosen.values.items()
        if any(file not in earlier.values.get(name, ()) for file in files)
    }
    asks_of_stack = bool((new_pins | new_values) - {KAI.name})
    return platform.is_outdated(trial) or (asks_of_stack and gpu_stack.is_outdated(trial))


def upgrade(
    options: LabOptions, context: Context, announce: Callable[[PlannedStep], None]
) -> UpgradeOutcome:
    _attach(options)
    remember_folder(context.spec, context.folder)
    return perform(context, announce)


def verify_lab(options: LabOptions, probing: Probing) -> list[Check]:
    spec = describe(options)
    with lab_lock(spec.name):
        connect(target_for(spec).spec.kubeconfig).version()
        _attach(options)
        wanted = spec.choices.pins.get(KAI.name)
        probes = run_probes(spec, probing, options.approve)
        return verify(spec, probes, wanted, last_folder(spec))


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
