"""Decides what changes in one pod template, or why the template cannot be migrated."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass

from gpulab.fractions.migrate import rules
from gpulab.fractions.migrate.findings import NeedsPerson
from gpulab.fractions.migrate.kinds import PodContainer, PodTemplate, YamlPath
from gpulab.fractions.migrate.rules import CONTAINER_NAME, FRACTION, MEMORY, Form, require_literal
from gpulab.fractions.migrate.tree import PORTION_VARIABLE, VARIABLE

_ONLY_REMOVED = "remove the variable: the request alone sets the same limit"


@dataclass(frozen=True)
class EnvEntry:
    """An entry of `env` that sets the variable."""

    container: PodContainer
    env: YamlPath
    item: YamlPath
    name: YamlPath


@dataclass(frozen=True)
class Plan:
    """The change to one pod template."""

    template: PodTemplate
    annotations: YamlPath
    request: YamlPath
    #: None if an earlier migration removed the variable, and only the form changes.
    env_entry: EnvEntry | None
    #: The annotation that holds the limit, where none has to be added.
    limit_annotation: YamlPath
    #: None where that annotation is already as it should be, or is not needed.
    new_limit: tuple[str, str] | None
    new_request: tuple[str, str] | None
    summary: str
    warnings: list[str]

    @property
    def removed(self) -> YamlPath | None:
        """The variable's entry, or all of `env` if it holds nothing else."""
        if self.env_entry is None:
            return None
        alone = len(self.env_entry.env.node.entries or ()) == 1
        return self.env_entry.env if alone else self.env_entry.item

    @property
    def aliased(self) -> bool:
        """Whether a YAML alias refers to anything that this plan changes."""
        paths = [self.annotations, self.request]
        if self.env_entry:
            paths += self.env_entry.item, *self.env_entry.item.find("*")
        return any(path.node.shared for path in paths)


def env_entries(template: PodTemplate) -> list[EnvEntry]:
    return [
        EnvEntry(container, env, item, name)
        for container in template.containers
        if container.path.node.mentions and (env := container.path.get("env"))
        if env.node.keys is None
        for item in env.find("*")
        if item.node.mentions and (name := item.get("name")) and name.node.text == VARIABLE
    ]


def in_guide_form(template: PodTemplate) -> bool:
    """Whether an earlier migration left `gpu-memory` beside an absolute limit."""
    keys = (template.annotations.node.keys if template.annotations else None) or {}
    return MEMORY in keys and any(map(rules.MEMORY_LIMIT_KEY.fullmatch, keys))


def first_request(template: PodTemplate) -> YamlPath | None:
    """The first annotation, with a value, that requests a fraction or limits one."""
    if template.annotations is None:
        return None
    for path in template.annotations.find("*"):
        key = str(path.keys[-1])
        if path.node.text and (key in (FRACTION, MEMORY) or rules.NEW_KEY.fullmatch(key)):
            return path
    return None


def plan(template: PodTemplate, found: list[EnvEntry], form: Form) -> Plan:
    """Plan the change to a template that has the env entries `found`, or the guide's form."""
    _check_not_owned(template)
    _check_not_deleted(found)
    annotations, key, request = _find_request(template)
    container, name = _fractional_container(template)
    _check_no_whole_gpu(template, key)
    if found:
        limit = _limit_from_env(template, found, container, name)
    elif written := annotations.get(rules.MEMORY_LIMIT.format(name)):
        limit = require_literal("the limit", written.node.text)
    else:
        raise NeedsPerson(
            f"the limit annotation must name container '{name}', which has the fraction"
        )
    new = rules.translate(form, name, key, require_literal(key, request.node.text), limit)
    owner = template.owner
    if found and not new.bursts and owner.kind == "Pod" and owner.path.text("metadata.uid"):
        raise NeedsPerson(
            "this pod was exported from a cluster, where Run:ai sets the variable to the request; "
            "change the manifest that it was made from, if that sets a limit"
        )
    if key == MEMORY:
        _check_not_init(container)
    _check_no_conflict(annotations, new.limit)
    existing = annotations.get(new.limit[0]) if new.limit else None
    written_out = (f'{key}: "{value}"' for key, value in filter(None, (new.request, new.limit)))
    return Plan(
        template=template,
        annotations=annotations,
        request=request,
        env_entry=found[0] if found else None,
        limit_annotation=existing or request,
        new_limit=None if existing else new.limit,
        new_request=new.request,
        summary=", ".join(written_out) or _ONLY_REMOVED,
        warnings=[*new.warnings, *_cautions(template, container, limited=bool(new.limit))],
    )


def review(template: PodTemplate) -> list[str]:
    """The warnings for a template that sets no variable. Raises if KAI would refuse it as is."""
    entries = (template.annotations.node.keys if template.annotations else None) or {}
    values = {key: entry.value.text for key, entry in entries.items() if entry.value.text}
    requests = [key for key in (FRACTION, MEMORY) if key in values]
    _check_one_request(requests)
    _check_no_whole_gpu(template, requests[0] if requests else "a fraction")
    values = {key: value for key, value in values.items() if not rules.is_templated(value)}
    request = next((key for key in requests if key in values), None)
    if request:
        rules.check_request(request, values[request])
    warnings = []
    for key, value in values.items():
        if not (named := rules.CONTAINER_KEY.fullmatch(key)):
            continue
        containers = [found for found in template.containers if found.name == named[1]]
        complete = all(found.name and found.path.get("image") for found in template.containers)
        if template.containers and complete and not containers:
            raise NeedsPerson(f"{key} names a container that the pod does not have; correct it")
        if containers and key.startswith("nvidia.com/"):
            _check_not_init(containers[0])
        if request and key.endswith(".limit"):
            new = rules.translate("guide", named[1], request, values[request], value)
            if new.limit is None:
                raise NeedsPerson(
                    f"KAI refuses a portion limit equal to the request {rules.VALIDATOR}; "
                    f"delete {key}, since the request alone sets the same limit"
                )
            if new.limit[0] != key:
                raise NeedsPerson(
                    f"{key} is the wrong limit for {request}; rename it to {new.limit[0]}"
                )
            warnings += new.warnings
    _check_sizes(values)
    # KAI refuses that pair whatever a template fills it in with.
    return warnings or ([rules.PAIR_REFUSED] if in_guide_form(template) else [])


def _check_sizes(annotations: Mapping[str, str]) -> None:
    """Check that the annotations name one container, and no limit is below its request."""
    names = {found[1] for found in map(rules.CONTAINER_KEY.fullmatch, annotations) if found}
    if names and CONTAINER_NAME in annotations:
        names.add(annotations[CONTAINER_NAME])
    if len(names) > 1:
        raise NeedsPerson(
            f"KAI takes a fraction for one container only {rules.VALIDATOR}, and the annotations "
            f"name {' and '.join(sorted(names))}; keep one"
        )
    for name in names:
        request, limit = (
            annotations.get(key.format(name), "")
            for key in (rules.MEMORY_REQUEST, rules.MEMORY_LIMIT)
        )
        asked, most = rules.size_in_bytes(request), rules.size_in_bytes(limit)
        if asked is not None and most is not None and most < asked:
            raise NeedsPerson(
                f"the limit {limit} is below the request {request}; raise or remove it"
            )


def _cautions(template: PodTemplate, container: PodContainer, limited: bool) -> Iterator[str]:
    if limited and template.layout.caution:
        yield template.layout.caution
    if container.path.get("image"):
        return
    patch = f"container '{container.name}' has no image; if this is a patch, check that"
    if not limited:
        yield f"{patch} its base sets no limit, which this variable no longer overrides"
    elif not (template.annotation(CONTAINER_NAME) or template.layout.main):
        yield f"{patch} it is also the first container of the patched pod"


def _check_not_deleted(found: list[EnvEntry]) -> None:
    if any(env_entry.item.text("$patch") == "delete" for env_entry in found):
        raise NeedsPerson(
            "this patch deletes the variable, but a migrated base has its limit in an annotation; "
            "set that annotation to null here instead"
        )


def _check_not_init(container: PodContainer) -> None:
    if container.init:
        raise NeedsPerson(
            f"KAI refuses a size for init container '{container.name}' {rules.VALIDATOR}; "
            "move the work to a regular container"
        )


def _check_one_request(found: Sized) -> None:
    if len(found) > 1:
        raise NeedsPerson(f"{FRACTION} and {MEMORY} are mutually exclusive; keep one")


def _check_not_owned(template: PodTemplate) -> None:
    if references := template.owner.path.find("metadata.ownerReferences.*"):
        owner = references[0]
        raise NeedsPerson(
            "this was exported from a cluster, where Run:ai may have set the variable itself; "
            f"change the manifest of its owner, {owner.text('kind')} '{owner.text('name')}'"
        )


def _find_request(template: PodTemplate) -> tuple[YamlPath, str, YamlPath]:
    found = [(key, path) for key in (FRACTION, MEMORY) if (path := template.annotation(key))]
    _check_one_request(found)
    if found and template.annotations:
        return template.annotations, *found[0]
    for key in (FRACTION, MEMORY):
        if template.owner.path.find(f"metadata.annotations.{key}"):
            raise NeedsPerson(f"{key} annotates the workload, not its pod template; move it there")
    raise NeedsPerson(
        f"the pod has no {FRACTION} or {MEMORY} annotation to go with the limit; add the request "
        "here and run again, which keeps the limit. In a Kustomize patch or base, copy the request "
        f"from the file that has it, with any {CONTAINER_NAME}"
    )


def _fractional_container(template: PodTemplate) -> tuple[PodContainer, str]:
    layout, containers = template.layout, template.containers
    unnamed = [container for container in containers if container.name is None]
    if annotation := template.annotation(CONTAINER_NAME):
        name = require_literal(CONTAINER_NAME, annotation.node.text)
        named = [container for container in containers if container.name == name]
        named = named or (unnamed if layout.operator_names else [])
        if len(named) != 1:
            names = ", ".join(other.name for other in containers if other.name) or "none named"
            problem = "is ambiguous" if named else "is missing"
            raise NeedsPerson(
                f"container '{name}', which {CONTAINER_NAME} names, {problem}; the pod has: {names}"
            )
        return named[0], name
    regular = [container for container in containers if not container.init]
    if layout.main:
        regular = [container for container in regular if container.name == layout.main]
    if regular and regular[0].name is not None:
        return regular[0], require_literal("the container's name", regular[0].name)
    if layout.operator_names:
        raise NeedsPerson(
            "the operator names the container, and the annotation needs that name; read it from "
            f"a running pod, set {CONTAINER_NAME} to it, and run again"
        )
    wanted = f"container '{layout.main}'" if layout.main else "named first container"
    raise NeedsPerson(f"the pod has no {wanted}; name the one that has the fraction")


def _check_no_whole_gpu(template: PodTemplate, key: str) -> None:
    for container in template.containers:
        for amounts in container.path.find("resources.*"):
            if (gpus := amounts.get("nvidia.com/gpu")) and gpus.node.text != "0":
                raise NeedsPerson(f"{key} and nvidia.com/gpu are mutually exclusive; keep one")


def _limit_from_env(
    template: PodTemplate, found: list[EnvEntry], container: PodContainer, name: str
) -> str:
    if others := [entry.container for entry in found if entry.container is not container]:
        other = f"container '{others[0].name}'" if others[0].name else "another container"
        raise NeedsPerson(
            f"the variable is set on {other}, but the fraction belongs to '{name}'; "
            f"set {CONTAINER_NAME}, or move the variable. In a Kustomize patch, copy that "
            "annotation from the base"
        )
    if len(found) > 1:
        raise NeedsPerson("the variable is set more than once; keep one")
    item = found[0].item
    if item.get("valueFrom"):
        raise NeedsPerson("the limit comes from valueFrom; write its value here, and run again")
    if extra := sorted(set(item.node.keys or ()) - {"name", "value"}):
        raise NeedsPerson(f"the variable's entry has the unknown key '{extra[0]}'; remove that key")
    if sum(container.path.node.mentions for container in template.containers) > 1:
        raise NeedsPerson(
            f"the pod also uses the variable elsewhere, or {PORTION_VARIABLE}; "
            "remove that use first"
        )
    return require_literal("the limit", item.text("value"))


def _check_no_conflict(annotations: YamlPath, limit: tuple[str, str] | None) -> None:
    wanted = f"{limit[0]}: {limit[1]!r}" if limit else "the variable, whose limit is the request"
    for key, entry in (annotations.node.keys or {}).items():
        if rules.NEW_KEY.fullmatch(key) and (key, entry.value.text) != limit:
            raise NeedsPerson(
                f"the pod already has {key}: {entry.value.text!r}, which conflicts with "
                f"{wanted}; keep one"
            )
