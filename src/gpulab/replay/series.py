"""All the runs of a replay: checked first, then run, with each result passed on as it comes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gpulab.hardware.labels import PRODUCT
from gpulab.provision.checks import memory_check
from gpulab.replay import runs
from gpulab.replay.results import Replay, Window
from gpulab.replay.runs import Event, RunFailed, RunMeasured
from gpulab.replay.setups import ReplayRequest, Setup, matching, setups
from gpulab.replay.workers import call_all
from gpulab.support.errors import LabError

#: Each lab checks for this much as it starts, which tells nothing when they all start at once.
_GIB_PER_LAB = 1.5


def replay(
    request: ReplayRequest,
    progress: Callable[[str, Event], None],
    keep: Callable[[Replay], None] = lambda _: None,
) -> Replay:
    """`progress` gets each event with its run's title, and `keep` the results after each run.

    If a lab breaks while it has jobs, the other runs go on, and `LabError` is raised at the end.
    """
    planned = setups(request)
    # Every setup runs once before any runs again, so that an early end still leaves a comparison.
    order = [(n, repeat) for repeat in range(1, request.repeats + 1) for n in range(len(planned))]
    titles = [planned[n].title + f" #{repeat}" * (request.repeats > 1) for n, repeat in order]
    jobs = min(request.jobs, len(order))
    if jobs > 1 and (memory := memory_check(_GIB_PER_LAB * jobs)).fix:
        raise LabError(f"there is too little memory for {jobs} labs ({memory.found}); lower --jobs")
    notes = [*request.trace.notes, *_notes(request, planned)]
    measured: dict[int, RunMeasured] = {}
    failures: list[str] = []
    origin = request.trace.origin

    def results() -> Replay:
        done = [measured[index] for index in sorted(measured, key=order.__getitem__)]
        return Replay(
            trace=request.trace.path.name,
            window=Window(*request.bounds, origin.isoformat(" ", "seconds") if origin else None),
            notes=list(dict.fromkeys([*notes, *(note for each in done for note in each.notes)])),
            max_wait=request.max_wait,
            runs=[each.run for each in done],
            unfinished=[title for index, title in enumerate(titles) if index not in measured],
        )

    def receive(index: int, event: Event) -> None:
        if isinstance(event, RunMeasured):
            measured[index] = event
            keep(results())
        elif isinstance(event, RunFailed):
            failures.append(f"{titles[index]}: {event.why}")
        progress(titles[index], event)

    # The runs that start at once are checked by their own labs, before their first jobs.
    later = [setup for setup in planned[jobs:] if setup.is_custom]
    checks = [partial(runs.check, setup) for setup in later]
    call_all(checks, jobs, lambda index, event: progress(later[index].title, event))
    trace, max_wait = request.trace, request.max_wait
    calls = [partial(runs.run, planned[n], trace, max_wait, repeat) for n, repeat in order]
    call_all(calls, jobs, receive)
    if failures:
        raise LabError("\n".join(failures))
    return results()


def _notes(request: ReplayRequest, planned: Sequence[Setup]) -> Iterator[str]:
    named = sorted({product for job in request.trace.jobs for product in job.products})
    has_one_shape = all(setup.spec.shape == planned[0].spec.shape for setup in planned)
    for setup in planned:
        nodes = setup.spec.shape.fake_nodes()
        offered = sorted({node.labels[PRODUCT] for node in nodes if PRODUCT in node.labels})
        lab = "the lab" if has_one_shape else setup.title
        for product in named:
            if not matching([product], offered):
                has = ", ".join(offered) or "none"
                yield f"No node has the GPU product {product}; {lab} has {has}."
        if not setup.queues and (request.capture or any(other.queues for other in planned)):
            yield f"{setup.title} has no queues of its own, so one queue holds all its nodes."
