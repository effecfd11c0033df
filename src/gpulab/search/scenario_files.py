"""A counterexample as an ordinary scenario folder."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from gpulab.components.rules import Rule
from gpulab.documents import Obj
from gpulab.hardware.labels import LEVELS
from gpulab.observe.snapshot import Snapshot
from gpulab.search.cases import (
    Arrival,
    Counterexample,
    End,
    Job,
    NodeFailure,
    Step,
    Wait,
    jobs_in,
    on_nodes,
)
from gpulab.search.model import Model, write_yaml
from gpulab.search.player import demand_of
from gpulab.support.text import counted, duration, one_line, some

#: The title of a scenario's last step, by the rule that it holds the queues to.
_HOLDS = {
    Rule.PREEMPTION_LOOP: "The scheduler comes to rest",
    Rule.SCHEDULER_CRASH: "The scheduler still works",
    Rule.BEYOND_LIMIT: "The queue keeps to its limit",
    Rule.PARTIAL_GANG: "The gang runs whole or not at all",
    Rule.BROKEN_GUARANTEE: "The queue's guarantee holds",
    Rule.WAITS_THOUGH_IT_FITS: "The job that fits runs",
}


def last_step(example: Counterexample) -> str:
    return _HOLDS[example.violation.rule]


def write_scenario(
    folder: Path, example: Counterexample, model: Model, manifests: Sequence[Path]
) -> None:
    """`manifests` are the user's files and kustomizations, which it applies if it can."""
    names = {job.name: f"job_{n}" for n, job in enumerate(jobs_in(example.steps), 1)}
    own = model.objects if model.beside_manifests is None else model.beside_manifests
    applied = [write_yaml(folder / "queues.yaml", *own).name] if own else []
    if model.beside_manifests is not None:
        applied += (os.path.relpath(path.resolve(), folder.resolve()) for path in manifests)
    write_yaml(folder / "shape.yaml", {"version": 2, "pools": list(_pools(model))})
    if model.values:
        write_yaml(folder / "values.yaml", model.values)
    for job in jobs_in(example.steps):
        demand = demand_of(replace(job, name=_object_name(names[job.name])), model)
        made = model.scheduler.job_manifests(demand, Snapshot.of(model.objects))
        write_yaml(folder / "jobs" / f"{demand.name}.yaml", *made)
    (folder / "scenario.py").write_text("\n".join(_source(example, model, applied, names)) + "\n")
    (folder / "README.md").write_text(
        "\n".join(_readme(folder, example, model, applied, names)) + "\n"
    )


def _object_name(variable: str) -> str:
    return variable.replace("_", "-")


def _pools(model: Model) -> Iterator[Obj]:
    for pool in model.shape.pools:
        yield {key: value for key, value in asdict(pool).items() if value}


def _summary(example: Counterexample, model: Model) -> str:
    found = example.violation
    return one_line(f"In the {model.scheduler.name} queue {found.queue}, {found.message}.")


def _source(
    example: Counterexample, model: Model, applied: Sequence[str], names: Mapping[str, str]
) -> Iterator[str]:
    """Each name of the user's is written by `repr`, and so stays text."""
    scheduler = model.scheduler.name
    needs: Obj = {
        "needs": [scheduler],
        "shape": "shape.yaml",
        "pins": dict(model.spec.choices.pins),
    }
    needs["values"] = model.values and {scheduler: "values.yaml"}
    yield f'"""{last_step(example)}, in a case in which `gpulab check` saw otherwise."""'
    yield from ("", "from gpulab import Lab, scenario", "", "")
    yield f"@scenario({', '.join(f'{key}={value!r}' for key, value in needs.items() if value)})"
    yield "def run(lab: Lab) -> None:"
    yield from (f"    lab.apply({path!r})" for path in applied)
    ended = (names[step.job] for step in example.steps if isinstance(step, End))
    used = {*ended, *re.findall(r"job_\d+", " ".join(_expectation(example, names)))}
    for step in example.steps:
        yield from ("", f"    with lab.step({_title(step, names)!r}):")
        yield from (f"        {line}" for line in _actions(step, names, used))
    yield from ("", f"    with lab.step({last_step(example)!r}):")
    yield from (f"        {line}" for line in _expectation(example, names))


def _title(step: Step, names: Mapping[str, str]) -> str:
    match step:
        case Arrival((job,)):
            return f"{_object_name(names[job.name])} arrives: {_described(job)}"
        case Arrival(jobs):
            return f"{len(jobs)} jobs arrive in {some(sorted({job.queue for job in jobs}))}"
        case End(ending):
            return f"{_object_name(names[ending])} ends"
        case NodeFailure(node):
            return f"The node {node} fails"
        case Wait(seconds):
            return f"{duration(seconds)} pass"
    raise AssertionError(step)


def _described(job: Job) -> str:
    size = f"{counted(job.pods, 'pod')} of {counted(job.gpus, 'GPU')}"
    return f"{size}{on_nodes(job.selector)} in {job.queue}, with priority {job.priority}"


def _actions(step: Step, names: Mapping[str, str], used: Collection[str]) -> Iterator[str]:
    match step:
        case Arrival(jobs):
            for variable in (names[job.name] for job in jobs):
                kept = f"{variable} = " if variable in used else ""
                yield f"{kept}lab.submit('jobs/{_object_name(variable)}.yaml')"
        case End(job):
            yield f"lab.delete({names[job]})"
        case NodeFailure(node):
            yield f"lab.fail({ {LEVELS['node']: node}!r})"
        case Wait(seconds):
            yield f"lab.advance('{seconds:.0f}s')"
    yield "lab.settle()"


def _expectation(example: Counterexample, names: Mapping[str, str]) -> Iterator[str]:
    found = example.violation
    job = names.get(found.job or "")
    if found.rule is Rule.BEYOND_LIMIT:
        ended = {step.job for step in example.steps if isinstance(step, End)}
        own = (j for j in jobs_in(example.steps) if j.queue == found.queue and j.name not in ended)
        yield f"used = {' + '.join(f'{j.gpus} * len(lab.pods({names[j.name]}))' for j in own)}"
        yield f"assert used <= {found.limit}, f'the queue uses {{used}} GPUs'"
    elif found.rule is Rule.PARTIAL_GANG:
        yield f"lab.expect({job}, partial=0, timeout=5)"
    elif found.within:
        yield f"lab.advance('{found.within:.0f}s')"
        yield f"lab.expect({job}, running=1, timeout=5)"
    elif job:
        yield f"lab.expect({job}, evicted=0, timeout=5)"
    else:
        yield "lab.settle()"


def _readme(
    folder: Path,
    example: Counterexample,
    model: Model,
    applied: Sequence[str],
    names: Mapping[str, str],
) -> Iterator[str]:
    yield from (f"# {folder.name}", "", _summary(example, model), "")
    version = f"{model.scheduler.name} {model.spec.pin(model.scheduler.name)}"
    part = f", which is 1/{model.divisor} of the cluster" if model.divisor > 1 else ""
    yield from (f"This happened under {version}, on {model.shape}{part}:", "")
    for number, step in enumerate(example.steps, 1):
        yield f"{number}. {_title(step, names)}."
        if isinstance(step, Arrival) and len(step.jobs) > 1:
            yield from (f"   - {_object_name(names[j.name])}: {_described(j)}" for j in step.jobs)
    yield from ("", "`gpulab run` of this folder fails for as long as the fault is there.")
    if model.scheduler.evicts_in_any_order:
        yield "This scheduler picks among victims at random, so run it with `--repeat 5`."
    files = some(f"`{path}`" for path in applied)
    copied = " That is a copy, so repair it too." if model.beside_manifests is None else ""
    yield f"It takes the queues from {files}.{copied}"
    if model.values:
        yield "The scheduler's settings are a copy, in `values.yaml`."
