"""Finding a cluster's schedulers, however they were installed, and reading their configuration."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from gpulab.capture.allowed import CAPTURING
from gpulab.capture.model import CapturedScheduler, Omission
from gpulab.capture.pruning import Pruner
from gpulab.capture.sources import ClusterRead, NotRead
from gpulab.components import registry
from gpulab.components.capture import Capturing, ConfigFile
from gpulab.documents import Obj, dig
from gpulab.kube.objects import CONFIG_MAP, DEPLOYMENT, Ref, labels, name, namespace
from gpulab.spec.values import yaml_or_none


def find_schedulers(
    reading: ClusterRead, pruner: Pruner, left_out: list[Omission]
) -> Iterator[CapturedScheduler]:
    for scheduler, capturing in CAPTURING.items():
        running = list(_deployments(reading, scheduler))
        used = any(map(reading.objects.get, (capturing.queue_kind, capturing.record)))
        if not running and not used:
            continue
        deployment, container = running[0] if running else (None, {})
        version = _version(deployment, container) if deployment else None
        if version is None:
            why = "its image has no tag" if deployment else "its Deployment was not found"
            left_out.append(Omission(f"the version of {scheduler}", why))
        flags, configuration = _flags(container), None
        try:
            found = _configuration(capturing, reading, deployment, container)
            whole = capturing.configuration(found, flags)
            configuration = pruner.part(whole, capturing.configuration_fields)
        except NotRead as error:
            left_out.append(Omission(f"the configuration of {scheduler}", str(error)))
        except (ValueError, LookupError, TypeError):
            left_out.append(Omission(f"the configuration of {scheduler}", "it is malformed"))
        home = namespace(deployment) if deployment else None
        kept = pruner.part(flags, capturing.flag_fields)
        yield CapturedScheduler(scheduler, version, home, configuration, kept)


def _deployments(reading: ClusterRead, scheduler: str) -> Iterator[tuple[Obj, Obj]]:
    """Each Deployment and container that runs it: by its image, or else by its usual name."""
    image = re.compile(rf"(^|/){CAPTURING[scheduler].image}(:[^/]*)?(@.*)?$")
    usual = registry.scheduler(scheduler).deployments
    deployments = sorted(reading.objects.get(DEPLOYMENT, []), key=lambda d: str(Ref.of(d)))
    pairs = [
        (deployment, container)
        for deployment in deployments
        if dig(deployment, "spec", "replicas") != 0
        for container in dig(deployment, "spec", "template", "spec", "containers", default=[])
    ]
    yield from (pair for pair in pairs if image.search(pair[1].get("image", "")))
    main = next((each for each in usual if "scheduler" in each), usual[0])
    yield from (pair for pair in pairs if name(pair[0]) == main)


def _version(deployment: Obj, container: Obj) -> str | None:
    tag = container.get("image", "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    return tag or labels(deployment).get("app.kubernetes.io/version")


def _flags(container: Obj) -> dict[str, str]:
    """Its flags, whether each is `--name=value`, `--name value` or `--name`."""
    words = [*container.get("command", []), *container.get("args", [])]
    flags = {}
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("-"):
            flag, equals, value = word.lstrip("-").partition("=")
            flags[flag] = value if equals else "true" if following.startswith("-") else following
    return flags


def _configuration(
    capturing: Capturing, reading: ClusterRead, deployment: Obj | None, container: Obj
) -> Obj:
    if not isinstance(source := capturing.configured_by, ConfigFile):
        if not (found := reading.objects.get(source)):
            raise NotRead(f"no {source} was found")
        return dict(found[0]["spec"])
    if deployment is None:
        raise NotRead("its Deployment was not found")
    if (file := _flags(container).get(source.flag)) is None:
        return {}
    config_map, key = _mounted(PurePosixPath(file), deployment, container)
    text = dig(reading.config_map(Ref(CONFIG_MAP, config_map, namespace(deployment))), "data", key)
    return dict(yaml_or_none(text or ""))


def _mounted(file: PurePosixPath, deployment: Obj, container: Obj) -> tuple[str, str]:
    """The ConfigMap, and the key in it, that a container sees as a file."""
    volumes = dig(deployment, "spec", "template", "spec", "volumes", default=[])
    sources = {volume["name"]: volume.get("configMap") for volume in volumes}
    for mount in container.get("volumeMounts", []):
        if (source := sources.get(mount["name"])) and file.is_relative_to(mount["mountPath"]):
            path = str(mount.get("subPath", "") / file.relative_to(mount["mountPath"]))
            keys = {item["path"]: item["key"] for item in source.get("items", [])}
            return source["name"], keys.get(path, path)
    raise NotRead("its file does not come from a ConfigMap")
