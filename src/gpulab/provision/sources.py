"""Choosing between the published images of etcd, KWOK or a component, and a build of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache as memoized
from pathlib import Path

from gpulab.model import progress, timeouts
from gpulab.model.errors import GpulabError
from gpulab.model.paths import cache
from gpulab.model.spec import LabSpec, Source
from gpulab.tools.cache import Entry
from gpulab.tools.oci import Image
from gpulab.tools.registry import Crane, PullError, mirrored


@dataclass(frozen=True)
class Options:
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


@memoized
def _answers(_cache: Path, _registry: str | None, _source: Source) -> _Answers:
    return _Answers()


def _known(lab: LabSpec) -> _Answers:
    return _answers(cache(), lab.registry, lab.source)


def is_offline(lab: LabSpec) -> bool:
    return _known(lab).offline is not None


def image_entry(lab: LabSpec, image: Image) -> Entry:
    return image.entry(lab.registry, lab.pin("crane"))


def chosen(lab: LabSpec, options: Options) -> Source:
    """Images or a build. What `choose` has not been asked about counts as images."""
    return _without_asking(lab, options) or Source.IMAGES


def unavailable(lab: LabSpec, options: Options) -> str | None:
    """Why software that has no build cannot be had, if it cannot."""
    if options.build:
        return None
    if not options.images:
        return chart_refusal(options.chart)
    if lab.source is Source.BUILD:
        return "gpulab has no build of it, and the source is set to build"
    choose(lab, [options])
    return _known(lab).refusals.get(options.key)


def choose(lab: LabSpec, wanted: Iterable[Options]) -> None:
    """Ask the registries, all at once, about whatever is neither cached nor decided."""
    known = _known(lab)
    undecided = [options for options in wanted if _without_asking(lab, options) is None]
    missing = [image for options in undecided for image in options.images]
    missing = [image for image in missing if not image_entry(lab, image).is_whole()]
    refused = _ask(lab, missing) if missing else {}
    fallen_back: dict[str, str] = {}
    for options in undecided:
        refusals = (refused[image] for image in options.images if image in refused)
        why = next(refusals, None) or chart_refusal(options.chart)
        known.chosen[options.key] = Source.BUILD if why and options.build else Source.IMAGES
        if why:
            known.refusals[options.key] = why
        if why and options.build:
            fallen_back[options.name] = why
    if fallen_back:
        names, why = ", ".join(fallen_back), next(iter(fallen_back.values()))
        progress.say(f"Using a build of {names} in place of images: {why}")


def _without_asking(lab: LabSpec, options: Options) -> Source | None:
    if lab.source is Source.BUILD or (lab.source is Source.IMAGES and options.build):
        return lab.source
    chosen = _known(lab).chosen
    if options.key not in chosen:
        published = [image_entry(lab, image) for image in options.images]
        if all(entry.is_whole() for entry in (*published, options.chart) if entry):
            chosen[options.key] = Source.IMAGES
        elif options.build and options.build.is_whole():
            chosen[options.key] = Source.BUILD
    return chosen.get(options.key)


def _ask(lab: LabSpec, images: Sequence[Image]) -> dict[Image, str]:
    """Why each of these cannot be pulled, for those that cannot."""
    known, crane = _known(lab), Crane(lab.registry, lab.pin("crane"))

    def refusal(image: Image) -> PullError | None:
        try:
            crane.manifest(str(image), timeouts.REGISTRY)
        except PullError as error:
            return error
        return None

    if known.offline:
        return {image: f"{mirrored(str(image), lab.registry)}: {known.offline}" for image in images}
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
