"""Finding a cluster's schedulers, however they were installed, and reading their configuration."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from gpulab.capture.allow_list import CAPTURABLE, Pruner
from gpulab.capture.left_out import unknown_fields
from gpulab.capture.model import UNKNOWN, CapturedScheduler, NotCopied
from gpulab.capture.sources import ClusterRead, NotRead
from gpulab.components.capture import ConfigFile
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.kube.objects import CONFIG_MAP, DEPLOYMENT, POD, Ref, ended, labels, name, namespace
from gpulab.spec.values import yaml_or_none

#: Those of logging, of electing a leader and of reaching the API server.
_COMMON_FLAGS = r"v|vmodule|(also)?logtostderr|stderrthreshold|log[-_].+|leader-elect.*|kubeconfig"


@dataclass(frozen=True)
class _SchedulerContainer:
    #: The Deployment or the pod that has it.
    holder: Obj
    pod_spec: Obj
    container: Obj

    @property
    def version(self) -> str | None:
        image: str = self.container.get("image", "").partition("@")[0].rpartition("/")[2]
        return image.partition(":")[2] or labels(self.holder).get("app.kubernetes.io/version")

    @property
    def flags(self) -> dict[str, str]:
        return {flag: value for _, flag, value in self.written_flags()}

    def written_flags(self) -> Iterator[tuple[str, str, str]]:
        """The dashes, name and value of each, as `--name=value`, `--name value` or `--name`."""
        words = [*(self.container.get("command") or ()), *(self.container.get("args") or ())]
        for word, following in zip(words, [*words[1:], "-"], strict=False):
            if word.startswith("-"):
                flag, equals, value = word.lstrip("-").partition("=")
                unwritten = "true" if following.startswith("-") else following
                yield word[:2], flag, value if equals else unwritten

    def mounted(self, file: PurePosixPath) -> tuple[Ref, str]:
        """The ConfigMap, and the key in it, that it sees as a file."""
        sources = {each["name"]: each.get("configMap") for each in self.pod_spec.get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            if (source := sources.get(mount["name"])) and file.is_relative_to(mount["mountPath"]):
                path = str(mount.get("subPath", "") / file.relative_to(mount["mountPath"]))
                keys = {item["path"]: item["key"] for item in source.get("items", [])}
                return Ref(CONFIG_MAP, source["name"], namespace(self.holder)), keys.get(path, path)
        raise NotRead("its file does not come from a ConfigMap")


def find_schedulers(
    cluster: ClusterRead, pruner: Pruner, left_out: list[NotCopied]
) -> Iterator[CapturedScheduler]:
    """The schedulers that run, or have queues or workloads. Adds what is unread to `left_out`."""
    for scheduler in CAPTURABLE.values():
        running = _container(cluster, scheduler)
        own_kinds = filter(None, (scheduler.queue_kind, scheduler.status_kind))
        if not running and not any(map(cluster.objects.get, own_kinds)):
            continue
        if not (version := running.version if running else None):
            why = "its image has no tag" if running else "its Deployment was not found"
            left_out.append(NotCopied(f"the version of {scheduler.name}", why))
        flags, configuration = running.flags if running else {}, None
        what = f"the configuration of {scheduler.name}"
        try:
            found = _configuration(cluster, scheduler, running)
            whole = scheduler.normalized_configuration(found, flags)
            known = scheduler.with_known_plugins(whole)
            configuration = pruner.part(known, scheduler.configuration_fields)
            unknown = {
                *scheduler.unknown_plugins(whole),
                *unknown_fields(known, configuration, scheduler.ignored.configuration),
            }
            left_out += (NotCopied(f"{part}, in {what}", UNKNOWN) for part in unknown)
            parts = scheduler.uncaptured_configuration(found)
            left_out += (NotCopied(f"{part}, in {what}", "a copy cannot use it") for part in parts)
        except NotRead as error:
            left_out.append(NotCopied(what, str(error)))
        except (ValueError, LookupError, TypeError, AttributeError):
            left_out.append(NotCopied(what, "it is malformed"))
        home = namespace(running.holder) if running else None
        kept = pruner.part(flags, scheduler.flag_fields)
        left_out += set(_flags_left_out(scheduler, running)) if running else ()
        yield CapturedScheduler(scheduler.name, version, home, configuration, kept)


def _flags_left_out(scheduler: Scheduler, running: _SchedulerContainer) -> Iterator[NotCopied]:
    """A flag's value may be a password, so only its name is given."""
    where, last = f"in the flags of {scheduler.name}", running.flags
    for dashes, flag, value in running.written_flags():
        if re.fullmatch(_COMMON_FLAGS, flag):
            continue
        if flag not in scheduler.flag_fields and not any(
            re.fullmatch(pattern, flag) for pattern in scheduler.ignored.flags
        ):
            # Any other word with a dash may be the value of the flag before it.
            is_flag = dashes == "--" and re.fullmatch(r"[a-z][a-z\d_-]*", flag)
            yield NotCopied(f"{f'--{flag}' if is_flag else 'an argument'}, {where}", UNKNOWN)
        elif value != last[flag]:
            yield NotCopied(f"--{flag}, {where}", "it is repeated, and only the last is kept")
        elif value != scheduler.unapplied_flags.get(flag, value):
            yield NotCopied(f"--{flag}, {where}", "a copy cannot set it")


def _container(cluster: ClusterRead, scheduler: Scheduler) -> _SchedulerContainer | None:
    """By its image, in a Deployment or else a pod; failing that, by its Deployment's usual name."""
    image = re.compile(rf"(^|/){scheduler.image_pattern}(:[^/]*)?(@.*)?$")
    usual = scheduler.deployments
    main = next((each for each in usual if "scheduler" in each), usual[0])
    deployments = cluster.objects.get(DEPLOYMENT, [])
    specs = [
        *((each, dig(each, "spec", "template", "spec", default={})) for each in deployments),
        *((pod, pod["spec"]) for pod in cluster.objects.get(POD, []) if not ended(pod)),
    ]
    found = []
    for holder, spec in specs:
        for container in spec.get("containers", []):
            if (by_image := bool(image.search(container.get("image", "")))) or name(holder) == main:
                stopped = holder["spec"].get("replicas") == 0
                rank = (
                    not by_image,
                    stopped,
                    holder["kind"],
                    namespace(holder) or "",
                    name(holder),
                )
                found.append((rank, _SchedulerContainer(holder, spec, container)))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _configuration(
    cluster: ClusterRead, scheduler: Scheduler, running: _SchedulerContainer | None
) -> Obj:
    if not isinstance(source := scheduler.configured_by, ConfigFile):
        if not (found := cluster.objects.get(source)):
            raise NotRead(f"no {source} was found")
        return dict(found[0]["spec"])
    if running is None:
        usual = Ref(CONFIG_MAP, source.config_map, scheduler.namespace)
        (text,) = cluster.config_map(usual)["data"].values()
    elif (file := running.flags.get(source.flag)) is not None:
        ref, key = running.mounted(PurePosixPath(file))
        text = cluster.config_map(ref)["data"][key]
    else:
        raise NotRead(f"it runs without --{source.flag}")
    return dict(yaml_or_none(text))
