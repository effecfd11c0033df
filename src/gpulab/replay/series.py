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
    planned = setups(request)
    return Series(request, planned, progress, keep).run(planned)


class Series:
    """`progress` gets each event with its run's title, and `keep` the results after each run."""

    def __init__(
        self,
        request: ReplayRequest,
        planned: Sequence[Setup],
        progress: Callable[[str, Event], None],
        keep: Callable[[Replay], None],
    ) -> None:
        self._request, self._progress, self._keep = request, progress, keep
        self._notes = [*request.trace.notes, *_notes(request, planned)]
        #: By each run's title, in the order of the results. None until it has been measured.
        self._runs: dict[str, RunMeasured | None] = {}

    def run(self, planned: Sequence[Setup]) -> Replay:
        """Add these runs to the earlier ones.

        If a lab breaks while it has jobs, the other runs go on, and `LabError` comes at the end.
        """
        request, progress, failures = self._request, self._progress, list[str]()
        repeats = range(1, request.repeats + 1)

        def title(setup: Setup, repeat: int) -> str:
            return setup.title + f" #{repeat}" * (request.repeats > 1)

        self._runs |= dict.fromkeys(title(setup, n) for setup in planned for n in repeats)
        # Every setup runs once before any runs again, so that an early end leaves a comparison.
        order = [(setup, repeat) for repeat in repeats for setup in planned]
        jobs = min(request.jobs, len(order))
        if jobs > 1 and (memory := memory_check(_GIB_PER_LAB * jobs)).fix:
            found = f"there is too little memory for {jobs} labs ({memory.found})"
            raise LabError(f"{found}; lower --jobs")

        def receive(index: int, event: Event) -> None:
            called = title(*order[index])
            if isinstance(event, RunMeasured):
                self._runs[called] = event
                self._keep(self._results())
            elif isinstance(event, RunFailed):
                failures.append(f"{called}: {event.why}")
            progress(called, event)

        # The runs that start at once are checked by their own labs, before their first jobs.
        later = [setup for setup in planned[jobs:] if setup.is_custom]
        checks = [partial(runs.check, setup) for setup in later]
        call_all(checks, jobs, lambda index, event: progress(later[index].title, event))
        trace, max_wait = request.trace, request.max_wait
        call_all([partial(runs.run, s, trace, max_wait, n) for s, n in order], jobs, receive)
        if failures:
            raise LabError("\n".join(failures))
        return self._results()

    def _results(self) -> Replay:
        request, done = self._request, list(filter(None, self._runs.values()))
        origin = request.trace.origin
        return Replay(
            trace=request.trace.path.name,
            window=Window(*request.bounds, origin.isoformat(" ", "seconds") if origin else None),
            notes=list(dict.fromkeys([*self._notes, *(n for each in done for n in each.notes)])),
            max_wait=request.max_wait,
            runs=[each.run for each in done],
            unfinished=[title for title, measured in self._runs.items() if not measured],
        )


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
