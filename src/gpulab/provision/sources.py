"""Choosing between the published images of etcd, KWOK or a component, and a build of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gpulab import progress, timeouts
from gpulab.artifacts.cache import Entry
from gpulab.artifacts.oci import Image
from gpulab.artifacts.registry import Crane, PullError, mirrored
from gpulab.errors import GpulabError
from gpulab.paths import cache
from gpulab.spec.lab import LabSpec, Source


@dataclass(frozen=True)
class Candidates:
    """The two ways to get one version of one piece of software."""

    name: str
    images: Sequence[Image]
    #: The published chart that goes with the images.
    chart: Entry | None
    #: None for software that gpulab cannot build.
    build: Entry | None

    @property
    def key(self) -> tuple[object, ...]:
        return self.name, *self.images, self.chart and self.chart.path


@dataclass
class _Answers:
    """What this process has learned, so that no registry is asked the same thing twice."""

    chosen: dict[tuple[object, ...], Source] = field(default_factory=dict)
    refusals: dict[tuple[object, ...], str] = field(default_factory=dict)
    #: Why no registry could be reached, if none could.
    offline: str | None = None
    online: bool = False


#: For each cache folder, registry and source.
_answers: defaultdict[tuple[object, ...], _Answers] = defaultdict(_Answers)


def _known(spec: LabSpec) -> _Answers:
    return _answers[cache(), spec.registry, spec.source]


def is_offline(spec: LabSpec) -> bool:
    return _known(spec).offline is not None


def image_entry(spec: LabSpec, image: Image) -> Entry:
    return image.entry(spec.registry, spec.pin("crane"))


def chosen(spec: LabSpec, candidates: Candidates) -> Source:
    """Images or a build. What `choose` has not been asked about counts as images."""
    return _without_asking(spec, candidates) or Source.IMAGES


def unavailable(spec: LabSpec, candidates: Candidates) -> str | None:
    """Why software that has no build cannot be fetched, if it cannot."""
    if candidates.build:
        return None
    if not candidates.images:
        return chart_refusal(candidates.chart)
    if spec.source is Source.BUILD:
        return "gpulab has no build of it, and the source is set to build"
    choose(spec, [candidates])
    return _known(spec).refusals.get(candidates.key)


def choose(spec: LabSpec, wanted: Iterable[Candidates]) -> None:
    """Ask the registries, all at once, about whatever is neither cached nor decided."""
    known = _known(spec)
    undecided = [candidates for candidates in wanted if _without_asking(spec, candidates) is None]
    missing = [image for candidates in undecided for image in candidates.images]
    missing = [image for image in missing if not image_entry(spec, image).is_whole()]
    refused = _ask(spec, missing) if missing else {}
    fallen_back: dict[str, str] = {}
    for candidates in undecided:
        refusals = (refused[image] for image in candidates.images if image in refused)
        why = next(refusals, None) or chart_refusal(candidates.chart)
        known.chosen[candidates.key] = Source.BUILD if why and candidates.build else Source.IMAGES
        if why:
            known.refusals[candidates.key] = why
        if why and candidates.build:
            fallen_back[candidates.name] = why
    if fallen_back:
        names, why = ", ".join(fallen_back), next(iter(fallen_back.values()))
        progress.say(f"Using a build of {names} in place of images: {why}")


def _without_asking(spec: LabSpec, candidates: Candidates) -> Source | None:
    if spec.source is Source.BUILD or (spec.source is Source.IMAGES and candidates.build):
        return spec.source
    chosen = _known(spec).chosen
    if candidates.key not in chosen:
        published = [image_entry(spec, image) for image in candidates.images]
        if all(entry.is_whole() for entry in (*published, candidates.chart) if entry):
            chosen[candidates.key] = Source.IMAGES
        elif candidates.build and candidates.build.is_whole():
            chosen[candidates.key] = Source.BUILD
    return chosen.get(candidates.key)


def _ask(spec: LabSpec, images: Sequence[Image]) -> dict[Image, str]:
    """Why each of these cannot be pulled, for those that cannot."""
    from concurrent.futures import ThreadPoolExecutor

    known, crane = _known(spec), Crane(spec.registry, spec.pin("crane"))
    timeout = timeouts.REGISTRY if spec.source is Source.AUTO else timeouts.REQUEST

    def refusal(image: Image) -> PullError | None:
        try:
            crane.manifest(str(image), timeout)
        except PullError as error:
            return error
        return None

    if known.offline:
        return {
            image: f"{mirrored(str(image), spec.registry)}: {known.offline}" for image in images
        }
    try:
        crane.ensure()
    except (GpulabError, OSError) as error:
        known.offline = one_line(error)
        return dict.fromkeys(images, known.offline)
    with ThreadPoolExecutor(len(images)) as pool:
        errors = dict(zip(images, pool.map(refusal, images), strict=True))
    known.online |= any(error is None or not error.unreachable for error in errors.values())
    if not known.online:
        known.offline = "no registry can be reached"
    return {image: one_line(error) for image, error in errors.items() if error}


def chart_refusal(chart: Entry | None) -> str | None:
    try:
        if chart:
            chart.ensure()
    except (GpulabError, OSError) as error:
        return one_line(error)
    return None


def one_line(error: Exception) -> str:
    if isinstance(error, PullError):
        return f"{error.reference}: {error.cause}; {error.fix}"
    return " ".join(str(error).split())
