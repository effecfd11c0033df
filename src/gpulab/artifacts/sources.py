"""Choosing between the published images of a piece of software, and a build or a package of it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.artifacts.oci import Image, check_pullable
from gpulab.artifacts.registry import Crane, PullError, mirrored
from gpulab.spec.lab import LabSpec, Source
from gpulab.support import progress, timeouts
from gpulab.support.errors import GpulabError
from gpulab.support.paths import cache


@dataclass(frozen=True)
class Candidates:
    """The two ways to get one version of one piece of software."""

    name: str
    images: Sequence[Image]
    #: The published chart that goes with the images.
    chart: Entry | None
    #: None for software that gpulab cannot build.
    build: Entry | None
    #: `build` is conda-forge's package. That takes seconds and no Go, so any source allows it.
    is_packaged: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        return self.name, *self.images, self.chart and self.chart.path


@dataclass
class _SourceChoices:
    """What this process has learned, so that no registry is asked the same thing twice."""

    chosen: dict[tuple[object, ...], Source] = field(default_factory=dict)
    refusals: dict[tuple[object, ...], str] = field(default_factory=dict)
    #: What was chosen as images though a build would do, by the reference of each image.
    replaceable: dict[str, Candidates] = field(default_factory=dict)
    #: Why no registry could be reached, if none could.
    offline: str | None = None
    online: bool = False


#: For each cache folder, registry and source.
_choices: defaultdict[tuple[object, ...], _SourceChoices] = defaultdict(_SourceChoices)


def _choices_for(spec: LabSpec) -> _SourceChoices:
    return _choices[cache(), spec.registry, spec.source]


def is_offline(spec: LabSpec) -> bool:
    return _choices_for(spec).offline is not None


def image_entry(spec: LabSpec, image: Image) -> Entry:
    return image.entry(spec.registry, spec.pin("crane"))


def chosen(spec: LabSpec, candidates: Candidates) -> Source:
    """Images or a build. Until `choose` has been asked, that is a cached build or else images."""
    if decided := _choice_without_network(spec, candidates):
        return decided
    return Source.BUILD if candidates.build and candidates.build.is_complete() else Source.IMAGES


def unavailable(spec: LabSpec, candidates: Candidates) -> str | None:
    """Why software that has no build cannot be fetched, if it cannot."""
    if candidates.build:
        return None
    if not candidates.images:
        return chart_refusal(candidates.chart)
    if spec.source is Source.BUILD:
        return "gpulab has no build of it, and the source is set to build"
    choose(spec, [candidates])
    return _choices_for(spec).refusals.get(candidates.key)


def choose(spec: LabSpec, wanted: Iterable[Candidates]) -> None:
    """Ask the registries, all at once, about whatever is neither cached nor decided."""
    choices = _choices_for(spec)
    undecided = [
        candidates for candidates in wanted if _choice_without_network(spec, candidates) is None
    ]
    missing = [image for candidates in undecided for image in candidates.images]
    missing = [image for image in missing if not image_entry(spec, image).is_complete()]
    refused = _pull_refusals(spec, missing) if missing else {}
    fallen_back = []
    for candidates in undecided:
        refusals = (refused[image] for image in candidates.images if image in refused)
        why = next(refusals, None) or chart_refusal(candidates.chart)
        choices.chosen[candidates.key] = Source.IMAGES
        if why:
            choices.refusals[candidates.key] = why
        if why and candidates.build:
            fallen_back.append(candidates)
        elif candidates.build:
            references = (mirrored(str(image), spec.registry) for image in candidates.images)
            choices.replaceable |= dict.fromkeys(references, candidates)
    _fall_back(choices, fallen_back)


def replace_by_build(spec: LabSpec, error: PullError) -> bool:
    """Choose the build of software whose pull has failed. Returns False if that is not allowed."""
    choices = _choices_for(spec)
    candidates = choices.replaceable.pop(error.reference, None)
    if candidates is None or error.failure.forbids_build:
        return False
    choices.refusals[candidates.key] = one_line(error)
    _fall_back(choices, [candidates])
    return True


def _fall_back(choices: _SourceChoices, refused: Sequence[Candidates]) -> None:
    for candidates in refused:
        choices.chosen[candidates.key] = Source.BUILD
        if candidates.build and not candidates.is_packaged:
            with suppress(OSError):  # a class may share a cache that only its teacher writes
                _fallback_mark(candidates.build).parent.mkdir(parents=True, exist_ok=True)
                _fallback_mark(candidates.build).touch()
    for is_packaged, what in ((True, "conda-forge's"), (False, "a build of")):
        if alike := [each for each in refused if each.is_packaged == is_packaged]:
            names, why = ", ".join(each.name for each in alike), choices.refusals[alike[0].key]
            progress.say(f"Using {what} {names} in place of images: {why}")


def _fallback_mark(build: Entry) -> Path:
    """An empty file, whose time is when the images last failed. A build by choice has none."""
    return Path(f"{build.path}.fallback")


def _is_stale_fallback(build: Entry) -> bool:
    mark = _fallback_mark(build)
    return mark.exists() and time.time() - mark.stat().st_mtime > timeouts.FALLBACK


def _choice_without_network(spec: LabSpec, candidates: Candidates) -> Source | None:
    build = candidates.build
    if spec.source is Source.BUILD:
        return Source.BUILD
    if spec.source is Source.IMAGES and build and not candidates.is_packaged:
        return Source.IMAGES
    chosen = _choices_for(spec).chosen
    if candidates.key not in chosen:
        published = [image_entry(spec, image) for image in candidates.images]
        if all(entry.is_complete() for entry in (*published, candidates.chart) if entry):
            chosen[candidates.key] = Source.IMAGES
        elif build and build.is_complete() and not _is_stale_fallback(build):
            chosen[candidates.key] = Source.BUILD
    return chosen.get(candidates.key)


def _pull_refusals(spec: LabSpec, images: Sequence[Image]) -> dict[Image, str]:
    """The reason for each image that cannot be pulled."""
    from concurrent.futures import ThreadPoolExecutor

    choices, crane = _choices_for(spec), Crane(spec.registry, spec.pin("crane"))

    def refusal(image: Image) -> PullError | None:
        try:
            check_pullable(image, crane)
        except PullError as error:
            return None if error.failure.forbids_build else error  # the pull itself will end on it
        return None

    if choices.offline:
        return {
            image: f"{mirrored(str(image), spec.registry)}: {choices.offline}" for image in images
        }
    try:
        crane.ensure()
    except (GpulabError, OSError) as error:
        choices.offline = one_line(error)
        return dict.fromkeys(images, choices.offline)
    with ThreadPoolExecutor(len(images)) as pool:
        errors = dict(zip(images, pool.map(refusal, images), strict=True))
    choices.online |= any(error is None or not error.unreachable for error in errors.values())
    if not choices.online:
        choices.offline = "no registry can be reached"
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
        said = f" ({error.last_line})" if error.last_line else ""
        return f"{error.reference}: {error.failure.cause}{said}; {error.failure.fix}"
    return " ".join(str(error).split())
